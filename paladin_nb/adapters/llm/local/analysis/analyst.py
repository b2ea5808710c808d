"""The next step of a task that may use the `python` tool: more programs, or the answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from paladin_nb.adapters.llm.local import calls, prompts
from paladin_nb.adapters.llm.local.analysis import answers, changes
from paladin_nb.adapters.llm.local.analysis.author import Author
from paladin_nb.adapters.llm.local.analysis.checks import Attempt, slips
from paladin_nb.adapters.llm.local.analysis.evidence import Evidence
from paladin_nb.adapters.llm.local.analysis.fields import typed
from paladin_nb.adapters.llm.local.analysis.imports import own_names
from paladin_nb.adapters.llm.local.analysis.linking import Scene, scene_for
from paladin_nb.adapters.llm.local.analysis.one_program import run_once, running
from paladin_nb.adapters.llm.local.analysis.programs import Program, read_program
from paladin_nb.adapters.llm.local.analysis.results import Result
from paladin_nb.adapters.llm.local.analysis.scripts import overview, script
from paladin_nb.adapters.llm.local.analysis.steps import Step, by_name
from paladin_nb.adapters.llm.local.analysis.tables import Table, TooLong, sources_in
from paladin_nb.adapters.llm.local.look import Look
from paladin_nb.adapters.llm.local.prompts import BOTH, CHANGE, CHART, CHAT, OVERVIEW, QUERY
from paladin_nb.adapters.llm.local.writer import Writer
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.messages import Message
from paladin_nb.core.prompts import CANNOT_TELL
from paladin_nb.core.tools import PYTHON_TOOL, REFUSED

Round = tuple[Step, Message]

_MOST_ROUNDS = 3
# The values of a longer result would be taken for conditions.
_LONGEST_FOUND = 200
_OF_A_FIGURE = re.compile(r"\b(chart|plot|figure|graph|picture|image)", re.IGNORECASE)
_KEPT = "I left `{}` as it is. To have it changed, name it in the task."
_GUESSED = "The task names no table, so I took {} and not {}. Name the one you mean in backticks."
_NO_FIGURE = "No figure came of the code."


async def analyse(writer: Writer, request: LlmRequest, look: Look) -> Message:
    results = [each for each in request.turn if each.tool_name == PYTHON_TOOL]
    if results and calls.is_refused(results[-1]):
        return calls.give_up(writer, request, "You refused the code.")
    asked = [each for each in request.turn if any(c.name == PYTHON_TOOL for c in each.calls)]
    steps = [*map(Step.of, asked)]
    reasons = [calls.facts_of(each).get("reason") for each in results]
    question = "\n".join([_question(request.turn[0]), *filter(None, reasons)])
    if not all(steps):
        return await run_once(writer, request, question, look)
    rounds: list[Round] = []
    for step, result in zip(filter(None, steps), results, strict=True):
        is_refused = calls.facts_of(result).get("raised") == REFUSED
        rounds = [] if is_refused else [*rounds, (step, result)]
    taken = rounds[0][0].tables if rounds else ()
    if (scene := await look(lambda *given: _scene(request, question, taken, *given))) is None:
        return await run_once(writer, request, question, look)
    return await Analyst(writer, request, scene, rounds, look).next()


def _question(task: Message) -> str:
    """Of a subtask, only its step and the results that it needs. Shown more, it would do more."""
    if not (facts := calls.subtask_of(task)):
        return task.own_text
    known = []
    for heading, answer in facts["answers"]:
        found = answer.partition("\n\n")[0].strip("*")
        found = found if len(found) <= _LONGEST_FOUND else "a table"
        known.append(prompts.FOUND.format(step=heading.partition(" ")[2], result=found))
    return "\n".join([*known, facts["step"]])


def _scene(
    request: LlmRequest,
    question: str,
    taken: Sequence[str],
    variables: Mapping[str, Any],
    has_values: bool,
) -> Scene | None:
    """None if there is no table, or the task names something else that a program may need.

    Once programs have run, it keeps to the tables that were `taken` for them.
    """
    tasks = [turn[0] for turn in (*request.history, request.turn)]
    sources = sources_in(variables, [each for task in tasks for each in task.attachments])
    known = {name for each in sources for name in (each.title, each.variable)}
    if not sources or any(each.name not in known for each in tasks[-1].attachments):
        return None
    sources = [each for each in sources if each.title in taken] or sources
    earlier = [step.tables for turn in request.history if (step := Step.of(turn[-1]))]
    named = [each.name for task in tasks for each in task.attachments if each.name in task.own_text]
    try:
        scene = scene_for(question, sources, variables, [named[-1:], *earlier][-1], has_values)
    except TooLong:
        return None
    return replace(scene, step=calls.subtask_of(tasks[-1]).get("step", ""))


class Analyst:
    """`rounds` are the calls so far, each with its result."""

    def __init__(
        self, writer: Writer, request: LlmRequest, scene: Scene, rounds: Sequence[Round], look: Look
    ) -> None:
        self._writer, self._request, self._scene, self._rounds = writer, request, scene, rounds
        self._look = look
        self._author = Author(writer, request, scene, len(rounds))
        self._author.doubts += rounds[-1][0].doubts if rounds else ()
        self._attempts = [each for step, result in rounds for each in step.attempts(result, scene)]
        self._evidence = Evidence(self._attempts, scene, request.output_schema)

    async def next(self) -> Message:
        if not self._rounds:
            return await self._begin()
        route, (step, result) = self._rounds[0][0].route, self._rounds[-1]
        if route == CHANGE:
            return await self._after_change(step, result)
        programs, drawing = [], None
        if len(self._rounds) < _MOST_ROUNDS:
            if route in (QUERY, BOTH) and not self._evidence.is_settled():
                programs = await self._further_programs()
            if step.drawing and result.failed:
                failed = read_program("pandas", step.drawing, self._scene)
                drawing = await self._author.again(CHART, failed, calls.why_failed(result))
        return await self._run(route, programs, drawing)

    async def _begin(self) -> Message:
        """A subject is missing only if it is missing from each table that might be meant."""
        analyst, searched, subject = self, [], ""
        while True:
            route, first = await analyst._author.first()
            if not route.startswith(prompts.MISSING):
                return await analyst._take(route, first)
            searched += analyst._scene.tables
            subject = subject or route.split()[-1]
            if not analyst._scene.rivals:
                return self._cannot(f"I found nothing on “{subject}” in {_titles(searched, 'and')}")
            scene = analyst._scene.with_next_rival()
            analyst = Analyst(self._writer, self._request, scene, [], self._look)

    async def _take(self, route: str, first: Program | None) -> Message:
        scene = self._scene
        if scene.is_guess and route != CHAT:
            guess = _GUESSED.format(_titles(scene.tables, "and"), _titles(scene.rivals, "or"))
            self._author.doubts.append(guess)
        if route == CHANGE and first and (kept := changes.replaces_unasked(first, scene)):
            self._author.doubts.append(_KEPT.format(kept[0].title))
            self._author.may_change = False
            route, first = QUERY, await self._author.query()
        if route == OVERVIEW:
            overviews = (overview(each) for each in scene.tables)
            return await self._run(route, [read_program("pandas", o, scene) for o in overviews])
        if first is None:
            return await self._chat()
        if route == CHANGE:
            return await self._change(first)
        if route == CHART:
            return await self._run(route, [], first)
        programs = [first, await self._author.second(route)]
        if self._author.may_change and changes.binds_a_name_of(programs[1], scene.question):
            return await self._change(programs[1])
        drawing = await self._author.drawing(route) if route == BOTH else None
        return await self._run(route, programs, drawing)

    async def _further_programs(self) -> list[Program]:
        """A faulty program is written again, once. After that, it takes another one."""
        known = {each.program.text for each in self._attempts}
        faulty = [*self._evidence.to_mend()]
        programs = [await self._author.again(QUERY, each.program, fault) for each, fault in faulty]
        languages = self._evidence.to_add()
        while not (new := [p for p in programs if not (p.fault or p.text in known)]) and languages:
            programs = [await self._author.another(languages.pop(0))]
        return new

    async def _run(
        self, route: str, programs: list[Program], drawing: Program | None = None
    ) -> Message:
        """With nothing that can run, it is time to answer."""
        named = by_name(programs, self._attempts)
        sound = {name: each for name, each in named.items() if not each.fault}
        chart = drawing if drawing and not drawing.fault else None
        if not (sound or chart):
            self._attempts += [Attempt(each, Result(error=each.fault)) for each in programs]
            return await self._conclude(route)
        step = self._step(route, named, chart.text if chart else "")
        return step.on(running(self._writer, script(sound, chart, self._scene)))

    def _step(self, route: str, programs: Mapping[str, Program], drawing: str = "") -> Step:
        return Step(
            route=route,
            tables=tuple(each.title for each in self._scene.tables),
            programs={name: each.text for name, each in programs.items()},
            drawing=drawing,
            doubts=tuple(self._author.doubts),
        )

    async def _change(self, program: Program) -> Message:
        if program.fault:
            return self._give_up(program.fault)
        if kept := changes.replaces_unasked(program, self._scene):
            return self._give_up(_KEPT.format(kept[0].title))
        if not all(each.source.is_pandas for each in changes.writes_to(program, self._scene)):
            return await run_once(self._writer, self._request, self._scene.question, self._look)
        code = changes.change_script(program, self._scene, await self._look(own_names))
        return self._step(CHANGE, {"pandas": program}).on(running(self._writer, code))

    async def _after_change(self, step: Step, result: Message) -> Message:
        program = self._attempts[-1].program
        if not result.failed:
            text, doubts = changes.what_exists(calls.facts_of(result).get("printed", ""))
            self._remark(program, *doubts, *slips(program, self._scene))
            return step.on(self._writer.say(text))
        # Another try would repeat what the lines before the failure did to a table.
        may_repeat = "\n" not in program.text or not changes.writes_to(program, self._scene)
        if not may_repeat or len(self._rounds) >= _MOST_ROUNDS:
            return self._give_up(calls.why_failed(result))
        why = calls.why_failed(result)
        return await self._change(await self._author.again(CHANGE, program, why))

    async def _conclude(self, route: str) -> Message:
        scene, evidence, parts, programs = self._scene, self._evidence, [], []
        if route == OVERVIEW and all(not each.result.error for each in self._attempts):
            for table, each in zip(scene.tables, self._attempts, strict=True):
                self._remark(each.program)
                parts += [answers.size(table), answers.stated(each.result, scene)]
        elif route != CHART:
            if empty := evidence.found_nothing():
                self._remark(empty.program, *evidence.doubts_of_nothing(empty))
                return self._cannot(answers.nothing_found(empty, scene))
            best, other = evidence.best()
            if best.result.error or best.finds_nothing:
                return self._give_up(next(evidence.faults(best)))
            programs = [each.program for each in (best, other) if each]
            self._remark(best.program, *evidence.doubts())
            check = "SQL and pandas agree." if other else "No second program confirms it."
            parts += [answers.headline(best, scene), f"{answers.method(best, scene)} {check}"]
            if self._request.output_schema:
                return await self._typed(best, "\n\n".join(parts))
        return self._with_figure(route, parts, programs)

    def _with_figure(self, route: str, parts: list[str], programs: list[Program]) -> Message:
        drawn = [step.drawing for step, result in self._rounds if _has_figure(result)]
        if drawing := drawn[-1] if drawn else "":
            chart = read_program("pandas", drawing, self._scene)
            self._remark(chart, *slips(chart, self._scene))
            sources = answers.sources(chart, self._scene)
            parts.append(f"I drew a figure from {sources}. I cannot see it, and nothing checks it.")
        elif route == CHART:
            return self._give_up(_NO_FIGURE)
        elif route == BOTH:
            self._writer.doubts.append(_NO_FIGURE)
        step = self._step(route, by_name(programs), drawing)
        return step.on(self._writer.say("\n\n".join(parts)))

    async def _typed(self, best: Attempt, said: str) -> Message:
        if text := typed(best.result, self._request.output_schema or {}, self._scene):
            return self._writer.say(text)
        self._writer.doubts.append("The model, not the code, put the result into the output type.")
        task, *_, call, result = self._request.turn
        turn = (task, call, result.model_copy(update={"content": said}))
        return await calls.answer(self._writer, replace(self._request, turn=turn, history=()))

    async def _chat(self) -> Message:
        request = self._request
        last = Step.of(request.history[-1][-1]) if request.history else None
        if last and last.drawing and _OF_A_FIGURE.search(self._scene.question):
            return self._give_up(prompts.UNSEEN)
        if self._scene.is_about_tables():
            self._writer.doubts.append("No code ran, so this was not computed from the tables.")
        return await calls.answer(self._writer, request)

    def _cannot(self, why: str) -> Message:
        text = f"{CANNOT_TELL}: {why}."
        if self._request.output_schema:
            return self._give_up(text)
        return self._step(prompts.MISSING, {}).on(self._writer.say(text))

    def _give_up(self, why: str) -> Message:
        return calls.give_up(self._writer, self._request, why)

    def _remark(self, program: Program, *doubts: str) -> None:
        notes, misread = answers.remarks(program, self._scene)
        self._writer.notes += notes
        self._writer.doubts += [*doubts, *misread, *self._author.doubts]


def _titles(tables: Sequence[Table], joint: str) -> str:
    return f" {joint} ".join(answers.code(each.title) for each in tables)


def _has_figure(result: Message) -> bool:
    return not result.failed and bool(calls.facts_of(result).get("figures"))
