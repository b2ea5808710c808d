"""Lays out a run: its steps, the runs inside it, its answer and how it ended.

The saved output is the same for a live and a replayed run.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

from paladin_nb.adapters.images import SAFE_TYPES
from paladin_nb.adapters.noise import without_addresses
from paladin_nb.core.events import NodeState
from paladin_nb.core.messages import Image, Message
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.tools import PYTHON_TOOL, output_text
from paladin_nb.core.trace import CallTrace, RunTrace, StepTrace
from paladin_nb.notebook.view import details
from paladin_nb.notebook.view.elements import (
    MARKDOWN,
    Box,
    Bundle,
    Element,
    Fold,
    Settled,
    Text,
    aside,
    banner,
    box,
    count,
    line,
    text,
)
from paladin_nb.notebook.view.outputs import Output, outputs_of, without_stand_ins
from paladin_nb.notebook.view.team_card import TeamLayout

# With more calls or characters of code, the work is folded away so that the answer is in sight.
_MOST_CALLS_SHOWN = 4
_MOST_CODE_SHOWN = 1000
_THOUGHT_SHOWN = 160
_LIMITS = {
    "MaxLoops": (
        "Loop limit reached.",
        "The run ended before it had an answer. To allow more, raise max_loops.",
    ),
    "Timeout": (
        "Time limit reached.",
        "The run ended before it finished. To allow longer, raise timeout.",
    ),
}
_NO_AGREEMENT = "Round limit reached.", "No draft was accepted. To allow more, raise rounds."


def run_card(run: RunTrace) -> Box:
    """The card that is saved. `outputs_of` the run follow it."""
    return Layout(below=outputs_of(run)).card(run, details.footer(run))


def run_metadata(run: RunTrace) -> Bundle:
    """What may differ between runs. `replayed` is true if every reply came from a record."""
    replies = list(run.replies())
    return {
        "records": sorted(run.records),
        "elapsed_ms": run.result.execution_time_ms if run.result else 0,
        "replayed": bool(replies) and all(r.is_replayed for r in replies),
    }


def result_card(result: PaladinResult) -> Element:
    run = result._trace.root if result._trace else None
    end = ending(result, cancelled=bool(run and run.cancelled))
    foot = details.footer(run) if run else None
    return Box("card", [box("answer", final_answer(result)), doubts(result), end, foot])


@dataclass(frozen=True)
class Layout:
    """`live` adds what is transient. `below` has the outputs that follow the card.

    `asking` is the run and the call that a question on the screen is about. A run that
    `is_stopped` was ended by its team, however it looks itself. `told` has the errors that are
    shown around a run, which it then does not repeat.
    """

    live: bool = False
    asking: tuple[int, str] | None = None
    below: Mapping[CallTrace, list[Output]] = field(default_factory=dict)
    told: tuple[str | None, ...] = ()
    is_stopped: bool = False

    def card(self, run: RunTrace, foot: Element | None) -> Box:
        heading = line("heading", ("agent", run.name), _pattern(run))
        return Box("card", [heading, *self._body(run, is_root=True), foot])

    def nested(self, run: RunTrace, title: str | None = "") -> Element:
        """A run inside another, under a title, or its agent's name, or with None no heading."""

        def build() -> Box:
            if title is None:
                return Box("group", [*self._body(run)])
            state = details.state_of(run) if self.live and not run.result else ""
            heading = line("heading", ("member", title or run.name), _pattern(run), state)
            return Box("nested", [heading, *self._body(run)])

        return Settled(run, build) if run.result else build()

    def _member(self, run: RunTrace, title: str | None, state: NodeState, why: str) -> Element:
        layout = replace(self._after(why), is_stopped=self.is_stopped or state == "stopped")
        return layout.nested(run, title)

    def _body(self, run: RunTrace, *, is_root: bool = False) -> Iterator[Element | None]:
        notices = [details.note(n.text, is_lasting=False) for n in run.notices if not n.warning]
        yield box("group", *notices) if self.live else None
        inner = self._after(run.result.error if run.result else None)
        yield TeamLayout(run, self.live, inner._member).element()
        yield inner._work(run)
        answer, is_team = _answer(run), _pattern(run)[1] and not is_root
        whose = line("note", f"From {run.name}:") if answer and is_team else None
        yield box("answer" if is_root else "prose", whose, answer)
        # The root has the doubts of all its runs, and no fold around it.
        yield doubts(run.result) if is_root and run.result else None
        yield details.progress_bar(run.progress) if self.live else None
        yield box("group", *map(details.note, run.warnings()))
        if run.result:
            # A cell raises the root's error, and a nested run is only stopped from outside.
            is_stopped = not is_root and (run.cancelled or self.is_stopped)
            if is_stopped and run.result.stop_reason == "Failed":
                yield line("heading", details.STOPPED_RUN)
            else:
                brief = is_root or self._has_told(run.result.error)
                yield ending(run.result, cancelled=run.cancelled, brief=brief)
        if run.steps and not self.live:
            yield aside("What was sent", *_what_was_sent(run))

    def _after(self, *errors: str | None) -> "Layout":
        return replace(self, told=(*self.told, *errors))

    def _has_told(self, error: str | None) -> bool:
        return any(error and each and error in each for each in self.told)

    def _work(self, run: RunTrace) -> Element | None:
        if run.own_call:
            return self._own_call(run, run.own_call)
        steps = [self._step(run, index) for index in range(len(run.steps))]
        made = list(run.calls())
        if self.live or not made:
            return box("group", *steps)
        ends = Counter(details.outcome(call.result) for call in made if call.result)
        undone = {"failed": ends[details.FAILED], "refused": ends[details.REFUSED]}
        tally = (f"{number} {word}" for word, number in undone.items() if number)
        summary = ", ".join([count(len(made), "tool call"), *tally])
        is_long = sum(len(each.call.arguments) for each in made) > _MOST_CODE_SHOWN
        return Fold(summary, steps, open=len(made) <= _MOST_CALLS_SHOWN and not is_long)

    def _own_call(self, run: RunTrace, call: CallTrace) -> Element | None:
        """What a function printed and drew, or what a person did. The answer follows it."""
        nested = box("inset", *map(self.nested, call.runs))
        if (result := call.result) is None:
            return box("group", nested, details.printing_box(call.printed_so_far))
        remark = details.recorded(result)
        if call.is_question and result.success:
            did = "replaced this" if output_text(result) else "passed this on as it was"
            remark = " · ".join(
                filter(None, [f"A person {did}", remark.replace("result", "answer")])
            )
        shown = self._result(call, output_text(result), hides_error=True)
        return Box("group", [line("note", remark) if remark else None, nested, shown])

    def _step(self, run: RunTrace, index: int) -> Element | None:
        step = run.steps[index]
        if step is not run.steps[-1]:
            following = run.steps[index + 1].asked.message
            return Settled(step, lambda: self._step_box(step, _said(step, following)))
        said = box("prose", text(step.text, MARKDOWN)) if step.calls or step.drafts else None
        if step.calls and run.result and run.result.stop_reason.kind == "StopWord":
            # The calls beside a stop word were never made, so they did not fail.
            return box("group", self._reasoning(step), said, *map(_not_run, step.calls))
        return self._step_box(step, said, None if run.result else self._wait(step))

    def _step_box(self, step: StepTrace, said: Element | None, wait: Element | None = None) -> Box:
        made = [self._call(call, step) for call in step.calls]
        drafts = [self._draft(name, "".join(pieces)) for name, pieces in step.drafts.values()]
        return Box("group", [self._reasoning(step), said, *made, *drafts, wait])

    def _reasoning(self, step: StepTrace) -> Element | None:
        reasoning = step.reasoning
        if not reasoning.strip():
            return None
        if self.live and not (step.reply or step.text_parts or step.drafts):
            latest = " ".join(reasoning[-_THOUGHT_SHOWN:].split())
            return line("note", ("strong", "Thinking…"), latest)
        return aside("Reasoning", Text(reasoning, MARKDOWN))

    def _wait(self, step: StepTrace) -> Element | None:
        if not self.live or step.reply or step.text_parts or step.reasoning_parts or step.drafts:
            return None
        if restart := step.restart:
            when = f" in {restart.delay:.1f} s" if restart.delay else ""
            return banner("warning", f"Trying again{when}:", restart.reason)
        return line("note", "Waiting for the model…")

    def _draft(self, name: str, arguments: str) -> Element:
        code = details.code_box(name, arguments, partial=True)
        return details.call_box(name, details.WRITING if self.live else details.NOT_RUN, code)

    def _call(self, call: CallTrace, step: StepTrace) -> Element:
        name, result = call.call.name, call.result
        state, is_asked = (
            self._call_state(call, step),
            self.asking == (step.asked.run, call.call.id),
        )
        said = call.runs[-1].result.output if call.runs and call.runs[-1].result else ""
        return details.call_box(
            name,
            state,
            # The request for approval shows it, just below.
            None if is_asked else details.code_box(name, call.call.arguments),
            box("inset", *map(self._after(result.error if result else None).nested, call.runs)),
            box("inset", details.progress_bar(call.progress)) if self.live else None,
            Settled(call, lambda: self._result(call, said)) if result else None,
            details.printing_box(call.printed_so_far) if self.live else None,
            remark=details.recorded(result),
        )

    def _call_state(self, call: CallTrace, step: StepTrace) -> tuple[str, str]:
        if call.result:
            return details.outcome(call.result)
        if not self.live:
            return details.NOT_RUN
        if call.needs_approval:
            return details.ASKING
        # Code runs one call at a time.
        pending = (each for each in step.calls if each.call.name == PYTHON_TOOL and not each.result)
        is_next = call.call.name != PYTHON_TOOL or next(pending) is call
        return details.RUNNING if is_next else details.QUEUED

    def _result(self, call: CallTrace, said: str, *, hides_error: bool = False) -> Element:
        assert call.result is not None
        result, images = call.result, _figures(call)
        result = result.model_copy(update={"error": None}) if hides_error else result
        shown: list[Element | None] = []
        if self.live:
            shown += map(details.picture, images)
        elif below := self.below.get(call):
            result = without_stand_ins(result)
            shown += (line("note", f"{each.label}, below") for each in below if each.label)
        if hidden := len(result.images) - len(images):
            shown.append(line("note", f"{count(hidden, 'image')} of a type that is not shown"))
        return Box("group", [details.result_box(result, said=said), box("inset", *shown)])


def _answer(run: RunTrace) -> Element | None:
    """The run's last word, or as much of it as there is."""
    result, last = run.result, run.steps[-1] if run.steps else None
    if result and (last is None or result.stop_reason == "Completed"):
        return final_answer(result)
    return text(last.text, MARKDOWN) if last and not (last.calls or last.drafts) else None


def _pattern(run: RunTrace) -> tuple[str, str]:
    return "faint", run.chart.kind if run.chart and not run.chart.is_plan else ""


def _not_run(call: CallTrace) -> Element:
    name = call.call.name
    return details.call_box(name, details.NOT_RUN, details.code_box(name, call.call.arguments))


def _said(step: StepTrace, following: Message) -> Element | None:
    """The text of a step that was not the last. Only a correction follows as the user's."""
    if following.role != "user":
        return box("prose", text(step.text, MARKDOWN))
    reason = line("note", without_addresses(following.content))
    return aside("Answer refused, and asked for again", Box("excerpt", [Text(step.text)]), reason)


def _what_was_sent(run: RunTrace) -> Iterator[Element]:
    first = run.steps[0].asked
    tools = dict.fromkeys(name for step in run.steps for name in step.asked.tools)
    offered = ", ".join(tools) or "none"
    yield line("note", f"Tools: {offered}", f"Earlier turns: {first.earlier_turns}")
    if first.system:
        yield from _section("System prompt", first.system)
    images = len(first.message.images)
    title = f"Task, with {count(images, 'image')}" if images else "Task"
    yield from _section(title, first.message.content)
    for earlier, step in pairwise(run.steps):
        for call in earlier.calls:
            yield from _section(f"Result of {call.call.name}", call.sent)
        if step.asked.message.role == "user":
            yield from _section("Correction", step.asked.message.content)


def _section(title: str, content: str) -> Iterator[Element]:
    yield line("note", ("strong", title))
    yield Box("excerpt", [Text(without_addresses(content))])


def _figures(call: CallTrace) -> list[Image]:
    """The images of a call that are safe to show."""
    images = call.result.images if call.result else ()
    return [image for image in images if image.media_type in SAFE_TYPES]


def final_answer(result: PaladinResult) -> Element | None:
    if result.value is not None and not isinstance(result.value, str):
        return box("block", details.arguments_text("", result.output) or text(result.output))
    if not result.output.strip() and result.stop_reason == "Completed":
        return line("note", "The answer is empty.")
    return text(result.output, MARKDOWN)


def doubts(result: PaladinResult) -> Element | None:
    return box(
        "group", *(banner("doubt", "⚠ Doubt:", without_addresses(each)) for each in result.doubts)
    )


def ending(
    result: PaladinResult, *, cancelled: bool = False, brief: bool = False
) -> Element | None:
    """Says why a run ended, unless it simply finished.

    If an error tells the cause, a `brief` mark still keeps the text from passing for an answer.
    """
    kind = result.stop_reason.kind
    if cancelled and brief:
        return line("heading", ("waiting", "■ interrupted"))
    if cancelled:
        return banner("warning", "Stopped.", "The run was interrupted before it finished.")
    if kind in _LIMITS:
        title, advice = _NO_AGREEMENT if result.rounds and kind == "MaxLoops" else _LIMITS[kind]
        return line("heading", ("waiting", title)) if brief else banner("warning", title, advice)
    if kind == "StopWord":
        return line("note", f"Ended on the stop word “{result.stop_reason.word}”.")
    if kind == "Failed" and brief:
        return line("heading", details.FAILED)
    if kind == "Failed":
        return banner("failure", "Failed:", without_addresses(result.error or ""))
    return None
