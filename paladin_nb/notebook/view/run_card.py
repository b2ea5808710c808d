"""Lays out a run: its steps, the runs inside it, its answer and how it ended.

The saved output is the same for a live and a replayed run. Figures are outputs of their own, since
nbval compares HTML but skips images, whose bytes differ from one machine to the next.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from paladin_nb.adapters.arsenal.values import without_addresses
from paladin_nb.core.armaments import PYTHON_TOOL
from paladin_nb.core.messages import Message
from paladin_nb.core.recording import Recording
from paladin_nb.core.results import PaladinResult
from paladin_nb.core.trace import CallTrace, RunTrace, StepTrace, Trace
from paladin_nb.core.user import Approval
from paladin_nb.notebook.view import order
from paladin_nb.notebook.view.details import (
    ASKING,
    FAILED,
    NOT_RUN,
    QUEUED,
    RUNNING,
    WRITING,
    arguments_text,
    call_box,
    footer,
    outcome,
    picture,
    progress_bar,
    recorded,
    result_box,
)
from paladin_nb.notebook.view.elements import (
    MARKDOWN,
    Box,
    Bundle,
    Element,
    Fold,
    Settled,
    Text,
    banner,
    box,
    bundle,
    count,
    line,
    text,
)
from paladin_nb.notebook.view.team_card import TeamLayout

# With more calls than this, the work is folded away so that the answer is in sight.
_MOST_CALLS_SHOWN = 4
_THOUGHT_SHOWN = 160


def result_bundle(trace: Trace) -> tuple[Bundle, Bundle]:
    """The data and the metadata of a run's static output. `figure_bundles` follow it."""
    if trace.root is None:
        return {}, {}
    card = Layout(first_figure=_number_figures(trace.root)).card(trace.root, footer(trace.root))
    return bundle(card), {"paladin": run_metadata(trace.root)}


def figure_bundles(run: RunTrace) -> list[Bundle]:
    images = (image for call in order.all_calls(run) for image in order.figures(call))
    return [
        {image.media_type: image.data, "text/plain": f"<Figure {number}>"}
        for number, image in enumerate(images, 1)
    ]


def run_metadata(run: RunTrace) -> Bundle:
    """What may differ between runs. `replayed` is true if every reply came from a record."""
    replies = list(run.replies())
    return {
        "records": list(dict.fromkeys(recording.id for recording in _recordings(run))),
        "elapsed_ms": run.result.execution_time_ms if run.result else 0,
        "replayed": bool(replies) and all(r.recording and r.recording.replayed for r in replies),
    }


def result_card(result: PaladinResult) -> Element:
    run = result._trace.root if result._trace else None
    end = ending(result, cancelled=bool(run and run.cancelled))
    return Box("card", [box("answer", final_answer(result)), end, footer(run) if run else None])


@dataclass(frozen=True)
class Layout:
    """`live` adds what is transient. `first_figure` numbers the figures that follow an output."""

    live: bool = False
    asking: Approval | None = None
    first_figure: Mapping[CallTrace, int] = field(default_factory=dict)

    def card(self, run: RunTrace, foot: Element | None) -> Box:
        heading = line("heading", ("agent", run.name), _pattern(run))
        return Box("card", [heading, *self._body(run, "answer"), foot])

    def nested(self, run: RunTrace, title: str = "") -> Element:
        """A run inside another, under a title or its own agent's name."""

        def build() -> Box:
            heading = line(
                "heading", ("member", title or run.name), _pattern(run), self._state(run)
            )
            return Box("nested", [heading, *self._body(run, "prose")])

        return Settled(run, build) if run.result else build()

    def members(self, run: RunTrace) -> Element | None:
        """The runs of a team or a plan."""
        return TeamLayout(run, self.live, self.nested, self._untitled).part()

    def _untitled(self, run: RunTrace) -> Element:
        def build() -> Box:
            return Box("group", [*self._body(run, "prose")])

        return Settled(run, build) if run.result else build()

    def _state(self, run: RunTrace) -> tuple[str, str]:
        return RUNNING if self.live and not run.result else ("faint", "")

    def _body(self, run: RunTrace, answer_look: str) -> Iterator[Element | None]:
        yield self._notices(run)
        yield self.members(run)
        yield self._work(run)
        yield box(answer_look, answer(run))
        yield progress_bar(run.progress) if self.live else None
        yield box("group", *(banner("warning", "Note:", each) for each in order.warnings(run)))
        yield ending(run.result, cancelled=run.cancelled) if run.result else None
        yield None if self.live else what_was_sent(run)

    def _notices(self, run: RunTrace) -> Element | None:
        notices = run.notices if self.live else []
        return box("group", *(line("note", each.text) for each in notices if not each.warning))

    def _work(self, run: RunTrace) -> Element | None:
        steps = [self._step(run, index) for index in range(len(run.steps))]
        made = list(run.calls())
        if self.live or not made:
            return box("group", *steps)
        failed = sum(outcome(call.result) is FAILED for call in made if call.result)
        summary = count(len(made), "tool call") + (f", {failed} failed" if failed else "")
        return Fold(summary, steps, open=len(made) <= _MOST_CALLS_SHOWN)

    def _step(self, run: RunTrace, index: int) -> Element | None:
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

    def _step_box(self, step: StepTrace, said: Element | None, wait: Element | None = None) -> Box:
        made = [self._call(call, step) for call in step.calls]
        drafts = [self._draft(name, "".join(pieces)) for name, pieces in step.drafts.values()]
        return Box("group", [self._reasoning(step), said, *made, *drafts, wait])

    def _reasoning(self, step: StepTrace) -> Element | None:
        reasoning = step.reasoning
        if not reasoning.strip():
            return None
        if self.live and not (step.reply or step.text_parts or step.drafts):
            return line(
                "note", ("strong", "Thinking…"), " ".join(reasoning[-_THOUGHT_SHOWN:].split())
            )
        return Fold("Reasoning", [Box("aside", [Text(reasoning, MARKDOWN)])], aside=True)

    def _wait(self, step: StepTrace) -> Element | None:
        if not self.live or step.reply or step.text_parts or step.reasoning_parts or step.drafts:
            return None
        if restart := step.restart:
            when = f" in {restart.delay:.1f} s" if restart.delay else ""
            return banner("warning", f"Trying again{when}:", restart.reason)
        return line("note", "Waiting for the model…")

    def _draft(self, name: str, arguments: str) -> Element:
        code = box("call-code", arguments_text(name, arguments, partial=True))
        return call_box(name, WRITING if self.live else NOT_RUN, code)

    def _call(self, call: CallTrace, step: StepTrace) -> Element:
        name, result = call.call.name, call.result
        code, state = arguments_text(name, call.call.arguments), self._call_state(call, step)
        said = call.runs[-1].result.output if call.runs and call.runs[-1].result else ""
        return call_box(
            name,
            state,
            # The request for approval shows it, just below.
            None if state is ASKING else box("call-code", code),
            box("inset", *map(self.nested, order.in_order(call.runs))),
            box("inset", progress_bar(call.progress)) if self.live else None,
            Settled(call, lambda: self._result(call, said)) if result else None,
            remark=recorded(result),
        )

    def _call_state(self, call: CallTrace, step: StepTrace) -> tuple[str, str]:
        if call.result:
            return outcome(call.result)
        if not self.live:
            return NOT_RUN
        if self.asking and _is_subject(call, self.asking):
            return ASKING
        # Code runs one call at a time.
        pending = (each for each in step.calls if each.call.name == PYTHON_TOOL and not each.result)
        is_next = call.call.name != PYTHON_TOOL or next(pending) is call
        return RUNNING if is_next else QUEUED

    def _result(self, call: CallTrace, said: str) -> Element:
        assert call.result is not None
        images = order.figures(call)
        shown: list[Element | None] = []
        if self.live:
            shown += map(picture, images)
        elif first := self.first_figure.get(call):
            shown += (line("note", f"Figure {first + n}, below") for n in range(len(images)))
        if hidden := len(call.result.images) - len(images):
            shown.append(line("note", f"{count(hidden, 'image')} of a type that is not shown"))
        return Box("group", [result_box(call.result, said=said), box("inset", *shown)])


def answer(run: RunTrace) -> Element | None:
    """The run's last word, or as much of it as there is."""
    result, last = run.result, run.steps[-1] if run.steps else None
    if result and (last is None or result.stop_reason == "Completed"):
        return final_answer(result)
    return text(last.text, MARKDOWN) if last and not (last.calls or last.drafts) else None


def final_answer(result: PaladinResult) -> Element | None:
    if result.value is not None and not isinstance(result.value, str):
        return box("block", arguments_text("", result.output) or text(result.output))
    if not result.output.strip() and result.stop_reason == "Completed":
        return line("note", "The answer is empty.")
    return text(result.output, MARKDOWN)


def ending(result: PaladinResult, *, cancelled: bool = False) -> Element | None:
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


def what_was_sent(run: RunTrace) -> Fold | None:
    if not run.steps:
        return None
    return Fold("What was sent", [Box("aside", list(_sections(run)))], aside=True)


def _number_figures(run: RunTrace) -> dict[CallTrace, int]:
    first, number = {}, 1
    for call in order.all_calls(run):
        first[call] = number
        number += len(order.figures(call))
    return first


def _recordings(run: RunTrace) -> list[Recording]:
    replies = [step.reply for each in order.all_runs(run) for step in each.steps]
    results = [call.result for call in order.all_calls(run)]
    return [each.recording for each in (*replies, *results) if each and each.recording]


def _pattern(run: RunTrace) -> tuple[str, str]:
    return "faint", run.chart.kind if run.chart and not run.chart.is_plan else ""


def _withheld(run: RunTrace) -> list[CallTrace]:
    """The calls in a reply that held a stop word. They were never made, so they did not fail."""
    is_stopped = run.steps and run.result and run.result.stop_reason.kind == "StopWord"
    return run.steps[-1].calls if is_stopped else []


def _not_run(call: CallTrace) -> Element:
    code = arguments_text(call.call.name, call.call.arguments)
    return call_box(call.call.name, NOT_RUN, box("call-code", code))


def _refused(step: StepTrace, correction: str) -> Element:
    reason = line("note", without_addresses(correction))
    said = Box("aside", [Box("excerpt", [Text(step.text)]), reason])
    return Fold("Answer refused, and asked for again", [said], aside=True)


def _is_subject(call: CallTrace, approval: Approval) -> bool:
    if call.call.name == PYTHON_TOOL:
        return call.call.parsed_or_empty().get("code") == approval.detail
    return approval.action == f"call {call.call.name}"


def _sections(run: RunTrace) -> Iterator[Element]:
    first = run.steps[0].asked
    tools = dict.fromkeys(name for step in run.steps for name in step.asked.tools)
    yield line(
        "note", f"Tools: {', '.join(tools) or 'none'}", f"Earlier turns: {first.earlier_turns}"
    )
    if first.system:
        yield from _section("System prompt", first.system)
    yield from _section(_titled("Task", first.message), first.message.content)
    for earlier, step in zip(run.steps, run.steps[1:], strict=False):
        for call in earlier.calls:
            yield from _section(f"Result of {call.call.name}", call.sent)
        if step.asked.message.role == "user":
            yield from _section("Correction", step.asked.message.content)


def _titled(title: str, message: Message) -> str:
    return f"{title}, with {count(len(message.images), 'image')}" if message.images else title


def _section(title: str, content: str) -> Iterator[Element]:
    yield line("note", ("strong", title))
    yield Box("excerpt", [Text(without_addresses(content))])
