"""Lays a run out as parts: its steps, the runs inside it, its answer and how it ended."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from paladin_nb.adapters.variables import without_addresses
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.tools import PYTHON_TOOL, Approval
from paladin_nb.core.trace import CallTrace, RunTrace, StepTrace
from paladin_nb.notebook.view import calls, order
from paladin_nb.notebook.view.markup import count
from paladin_nb.notebook.view.parts import (
    MARKDOWN,
    Box,
    Fold,
    Part,
    Settled,
    Text,
    banner,
    box,
    line,
    text,
)
from paladin_nb.notebook.view.sent import what_was_sent
from paladin_nb.notebook.view.teams import Inside

# With more calls than this, the work is folded away so that the answer is in sight.
_MOST_CALLS_SHOWN = 4
_THOUGHT_SHOWN = 160


@dataclass(frozen=True)
class Layout:
    """`live` adds what is transient. `first_figure` numbers the figures that follow an output."""

    live: bool = False
    asking: Approval | None = None
    first_figure: Mapping[CallTrace, int] = field(default_factory=dict)

    def card(self, run: RunTrace, foot: Part | None) -> Box:
        heading = line("heading", ("agent", run.name), _pattern(run))
        return Box("card", [heading, *self._body(run, "answer"), foot])

    def nested(self, run: RunTrace, title: str = "") -> Part:
        """A run inside another, under a title or its own agent's name."""

        def build() -> Box:
            heading = line(
                "heading", ("member", title or run.name), _pattern(run), self._state(run)
            )
            return Box("nested", [heading, *self._body(run, "prose")])

        return Settled(run, build) if run.result else build()

    def members(self, run: RunTrace) -> Part | None:
        """The runs of a team or a plan."""
        return Inside(run, self.live, self.nested, self._untitled).part()

    def _untitled(self, run: RunTrace) -> Part:
        def build() -> Box:
            return Box("group", [*self._body(run, "prose")])

        return Settled(run, build) if run.result else build()

    def _state(self, run: RunTrace) -> tuple[str, str]:
        return calls.RUNNING if self.live and not run.result else ("faint", "")

    def _body(self, run: RunTrace, answer_look: str) -> Iterator[Part | None]:
        yield self._notices(run)
        yield self.members(run)
        yield self._work(run)
        yield box(answer_look, answer(run))
        yield calls.progress_bar(run.progress) if self.live else None
        yield box("group", *(banner("warning", "Note:", each) for each in order.warnings(run)))
        yield ending(run.result, cancelled=run.cancelled) if run.result else None
        yield None if self.live else what_was_sent(run)

    def _notices(self, run: RunTrace) -> Part | None:
        notices = run.notices if self.live else []
        return box("group", *(line("note", each.text) for each in notices if not each.warning))

    def _work(self, run: RunTrace) -> Part | None:
        steps = [self._step(run, index) for index in range(len(run.steps))]
        made = list(run.calls())
        if self.live or not made:
            return box("group", *steps)
        failed = sum(calls.outcome(call.result) is calls.FAILED for call in made if call.result)
        summary = count(len(made), "tool call") + (f", {failed} failed" if failed else "")
        return Fold(summary, steps, open=len(made) <= _MOST_CALLS_SHOWN)

    def _step(self, run: RunTrace, index: int) -> Part | None:
        step = run.steps[index]
        if step is run.steps[-1]:
            said = text(step.text, MARKDOWN) if step.calls or step.drafts else None
            if withheld := _withheld(run):
                shown = map(_not_run, withheld)
                return box("group", self._reasoning(step), box("prose", said), *shown)
            wait = None if run.result else self._wait(step)
            return self._step_box(step, box("prose", said), wait)
        following = run.steps[index + 1].asked.message
        if following.role == "user":
            return Settled(step, lambda: self._step_box(step, _refused(step, following.content)))
        return Settled(step, lambda: self._step_box(step, box("prose", text(step.text, MARKDOWN))))

    def _step_box(self, step: StepTrace, said: Part | None, wait: Part | None = None) -> Box:
        made = [self._call(call, step) for call in step.calls]
        drafts = [self._draft(name, "".join(pieces)) for name, pieces in step.drafts.values()]
        return Box("group", [self._reasoning(step), said, *made, *drafts, wait])

    def _reasoning(self, step: StepTrace) -> Part | None:
        reasoning = step.reasoning
        if not reasoning.strip():
            return None
        if self.live and not (step.reply or step.text_parts or step.drafts):
            return line(
                "note", ("strong", "Thinking…"), " ".join(reasoning[-_THOUGHT_SHOWN:].split())
            )
        return Fold("Reasoning", [Box("aside", [Text(reasoning, MARKDOWN)])], aside=True)

    def _wait(self, step: StepTrace) -> Part | None:
        if not self.live or step.reply or step.text_parts or step.reasoning_parts or step.drafts:
            return None
        if restart := step.restart:
            when = f" in {restart.delay:.1f} s" if restart.delay else ""
            return banner("warning", f"Trying again{when}:", restart.reason)
        return line("note", "Waiting for the model…")

    def _draft(self, name: str, arguments: str) -> Part:
        code = box("call-code", calls.arguments_text(name, arguments, partial=True))
        return calls.call_box(name, calls.WRITING if self.live else calls.NOT_RUN, code)

    def _call(self, call: CallTrace, step: StepTrace) -> Part:
        name, result = call.call.name, call.result
        code, state = calls.arguments_text(name, call.call.arguments), self._call_state(call, step)
        said = call.runs[-1].result.output if call.runs and call.runs[-1].result else ""
        return calls.call_box(
            name,
            state,
            # The request for approval shows it, just below.
            None if state is calls.ASKING else box("call-code", code),
            box("inset", *map(self.nested, call.runs)),
            box("inset", calls.progress_bar(call.progress)) if self.live else None,
            Settled(call, lambda: self._result(call, said)) if result else None,
            remark=calls.recorded(result),
        )

    def _call_state(self, call: CallTrace, step: StepTrace) -> tuple[str, str]:
        if call.result:
            return calls.outcome(call.result)
        if not self.live:
            return calls.NOT_RUN
        if self.asking and self.asking.call == (step.asked.run, call.call.id):
            return calls.ASKING
        # Code runs one call at a time.
        pending = (each for each in step.calls if each.call.name == PYTHON_TOOL and not each.result)
        is_next = call.call.name != PYTHON_TOOL or next(pending) is call
        return calls.RUNNING if is_next else calls.QUEUED

    def _result(self, call: CallTrace, said: str) -> Part:
        assert call.result is not None
        images = order.figures(call)
        shown: list[Part | None] = []
        if self.live:
            shown += map(calls.picture, images)
        elif first := self.first_figure.get(call):
            shown += (line("note", f"Figure {first + n}, below") for n in range(len(images)))
        if hidden := len(call.result.images) - len(images):
            shown.append(line("note", f"{count(hidden, 'image')} of a type that is not shown"))
        return Box("group", [calls.result_box(call.result, said=said), box("inset", *shown)])


def answer(run: RunTrace) -> Part | None:
    """The run's last word, or as much of it as there is."""
    result, last = run.result, run.steps[-1] if run.steps else None
    if result and (last is None or result.stop_reason == "Completed"):
        return final_answer(result)
    return text(last.text, MARKDOWN) if last and not (last.calls or last.drafts) else None


def final_answer(result: PaladinResult) -> Part | None:
    if result.value is not None and not isinstance(result.value, str):
        return box("block", calls.arguments_text("", result.output) or text(result.output))
    if not result.output.strip() and result.stop_reason == "Completed":
        return line("note", "The answer is empty.")
    return text(result.output, MARKDOWN)


def ending(result: PaladinResult, *, cancelled: bool = False) -> Part | None:
    """Says why a run ended, unless it simply finished."""
    if cancelled:
        return banner("warning", "Stopped.", "The run was interrupted before it finished.")
    match result.stop_reason.kind:
        case "MaxLoops":
            advice = "The run ended before it had an answer. To allow more, raise max_loops."
            return banner("warning", "Loop limit reached.", advice)
        case "Timeout":
            advice = "The run ended before it finished. To allow longer, raise timeout."
            return banner("warning", "Time limit reached.", advice)
        case "StopWord":
            return line("note", f"Ended on the stop word “{result.stop_reason.word}”.")
        case "Failed":
            return banner("failure", "Failed:", without_addresses(result.error or ""))
    return None


def _pattern(run: RunTrace) -> tuple[str, str]:
    return "faint", run.chart.kind if run.chart and not run.chart.is_plan else ""


def _withheld(run: RunTrace) -> list[CallTrace]:
    """The calls in a reply that held a stop word. They were never made, so they did not fail."""
    is_stopped = run.steps and run.result and run.result.stop_reason.kind == "StopWord"
    return run.steps[-1].calls if is_stopped else []


def _not_run(call: CallTrace) -> Part:
    code = calls.arguments_text(call.call.name, call.call.arguments)
    return calls.call_box(call.call.name, calls.NOT_RUN, box("call-code", code))


def _refused(step: StepTrace, correction: str) -> Part:
    reason = line("note", without_addresses(correction))
    said = Box("aside", [Box("excerpt", [Text(step.text)]), reason])
    return Fold("Answer refused, and asked for again", [said], aside=True)
