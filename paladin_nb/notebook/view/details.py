"""The pieces that cards share: tool calls, progress bars and footers."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from pydantic_core import from_json

from paladin_nb.adapters.noise import without_addresses
from paladin_nb.core import tools
from paladin_nb.core.citations import DOCUMENTS, Passage, passages_in
from paladin_nb.core.events import Progress
from paladin_nb.core.llm import NO_USAGE, Reply, Usage
from paladin_nb.core.messages import Image
from paladin_nb.core.tools import PYTHON_TOOL, ArmamentResult, output_text, shorten
from paladin_nb.core.trace import RunTrace
from paladin_nb.notebook.view.elements import (
    OUTPUT,
    Box,
    Element,
    Fold,
    Markup,
    Text,
    banner,
    box,
    count,
    line,
    text,
)
from paladin_nb.notebook.view.html import div, escape, one_line, tagged
from paladin_nb.notebook.view.styles import STYLES

WRITING = ("busy", "writing…")
RUNNING = ("busy", "running…")
QUEUED = ("faint", "queued")
ASKING = ("waiting", "waiting for approval")
NOT_RUN = ("faint", "not run")
STOPPED = ("waiting", "■ stopped while running")
STOPPED_RUN = ("waiting", "■ stopped")
ASKING_YOU = ("waiting", "waiting for you")
FAILED = ("bad", "✗ failed")
REFUSED = ("waiting", "⊘ refused")

# Their errors are worded for the model. For the reader, the state says it all.
_CUT_SHORT = {tools.NOT_RUN: NOT_RUN, tools.STOPPED: STOPPED, tools.REFUSED: REFUSED}
_LONGEST_RESULT = 20_000
_LONGEST_ONE_LINE = 80
_LATEST_LINES = 20
_DIFF = "\n--- recorded\n"


def outcome(result: ArmamentResult) -> tuple[str, str]:
    return _CUT_SHORT.get(result.fault) or (("good", "✓ done") if result.success else FAILED)


def state_of(run: RunTrace) -> tuple[str, str]:
    """For a run that is under way."""
    open_calls = [call for call in run.all_calls() if not call.result]
    if any(call.needs_approval for call in open_calls):
        return ASKING
    return ASKING_YOU if any(call.is_question for call in open_calls) else RUNNING


def call_box(name: str, state: tuple[str, str], *parts: Element | None, remark: str = "") -> Box:
    return Box("call", [line("call-heading", ("strong", name), state, ("faint", remark)), *parts])


def code_box(name: str, arguments: str, *, partial: bool = False) -> Box | None:
    return box("call-code", arguments_text(name, arguments, partial=partial))


def recorded(result: ArmamentResult | None) -> str:
    if result is None or result.recording is None:
        return ""
    when = moment(result.recording.recorded_at)
    is_refusal = result.fault == tools.REFUSED
    return f"refusal recorded {when}; --fresh lifts it" if is_refusal else f"result recorded {when}"


def note(remark: str, *, is_lasting: bool = True) -> Element:
    """A remark, and under it any difference between a record and now that it ends in."""
    said, heading, diff = remark.partition(_DIFF)
    if not heading:
        return banner("warning", "Note:", said) if is_lasting else line("note", said)
    parts: list[Element] = [
        banner("group", "Note:" * is_lasting, said),
        Text(heading[1:] + diff, "diff"),
    ]
    return Box("warning" if is_lasting else "note", parts)


def arguments_text(name: str, arguments: str, *, partial: bool = False) -> Text | None:
    """The `python` tool's code, or any other tool's JSON. `partial` JSON is still arriving."""
    if partial and name != PYTHON_TOOL:
        return text(arguments, "json")
    try:
        value = from_json(arguments, allow_partial="trailing-strings" if partial else False)
    except (ValueError, TypeError):
        return text(arguments)
    if name == PYTHON_TOOL and isinstance(value, dict) and isinstance(value.get("code"), str):
        return text(value["code"].strip("\n"), "python")
    if partial or value == {}:
        return None
    short = json.dumps(value, ensure_ascii=False)
    if len(short) <= _LONGEST_ONE_LINE:
        return Text(short, "json")
    return Text(json.dumps(value, ensure_ascii=False, indent=2), "json")


def result_box(result: ArmamentResult, *, said: str = "") -> Box | None:
    """What the tool printed, returned or raised. `said` is on show already, so is not repeated."""
    returned = output_text(result)
    error = "" if result.fault in _CUT_SHORT else _bounded(result.error or "")
    return box(
        "call-result",
        _output(result.printed),
        _passages(result) or (None if returned == said else _output(returned)),
        Markup(tagged("pre", "error", escape(error)), error) if error else None,
        banner("group", "Reason:", result.reason) if result.reason else None,
        *(line("note", without_addresses(hint)) for hint in result.hints),
    )


def _passages(result: ArmamentResult) -> Box | None:
    """What a search returned: a line for each passage, which opens to all of it."""
    found = passages_in(result.output) if result.facts.get(DOCUMENTS) else []
    folds = (
        Fold(f"{each.place} · {one_line(each.text, _LONGEST_ONE_LINE)}", [_passage(each)])
        for each in found
    )
    return box("group", *folds)


def _passage(passage: Passage) -> Markup:
    """The plain form leaves out a fold's summary, so it has the place here."""
    return Markup(
        div("passage", escape(passage.text)),
        f"[{passage.place}] {one_line(passage.text, _LONGEST_ONE_LINE)}",
    )


def printing_box(printed: str) -> Box | None:
    """The latest lines of a call that is still running."""
    latest = "\n".join(printed.rstrip("\n").rsplit("\n", _LATEST_LINES)[-_LATEST_LINES:])
    return box("call-result", _output(latest))


def picture(image: Image) -> Markup:
    source = escape(f"data:{image.media_type};base64,{image.data}")
    return Markup(f'<img alt="Figure" src="{source}" style="{STYLES["figure"]}">')


def progress_bar(progress: Progress | None) -> Markup | None:
    if progress is None:
        return None
    value, label = "", progress.label
    if progress.done is not None and progress.total:
        share = min(max(progress.done / progress.total, 0), 1)
        value, label = f' value="{share:.2f}"', f"{label} · {share:.0%}"
    bar = f'<progress{value} style="{STYLES["progress"]}"></progress>'
    return Markup(div("heading", bar + escape(label)), label)


def footer(run: RunTrace) -> Markup | None:
    replies = list(run.replies())
    if not replies:
        return None
    usage = total_usage(replies)
    models = ", ".join(sorted({reply.model for reply in replies if reply.model}))
    times = [reply.recording.recorded_at for reply in replies if reply.recording]
    loops = count(len(replies), "loop")
    return line("footer", models, loops, tokens(usage), cost(usage), recorded_between(times))


def run_status(run: RunTrace, seconds: float) -> Markup:
    """The footer of a run that is under way."""
    steps = [step for each in run.walk() for step in each.steps]
    models = {step.reply.model if step.reply else step.asked.model for step in steps[-1:]}
    usage = total_usage(run.replies())
    return line(
        "footer",
        *models,
        f"loop {len(steps)}" if steps else "starting",
        tokens(usage) if usage.tokens else "",
        f"{int(seconds)} s",
    )


def total_usage(replies: Iterable[Reply]) -> Usage:
    # Sorted, because a sum of floats depends on their order.
    usages = sorted((reply.usage for reply in replies), key=lambda usage: usage.dollars or 0)
    return sum(usages, NO_USAGE)


def tokens(usage: Usage) -> str:
    return count(usage.tokens, "token") + (" (estimated)" if usage.estimated else "")


def cost(usage: Usage) -> str:
    if usage.dollars is None:
        return "cost unknown"
    if usage.dollars == 0:
        return "free"
    if usage.dollars < 0.0001:
        return "under $0.0001"
    return f"${usage.dollars:,.{2 if usage.dollars >= 1 else 4}f}"


def moment(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def recorded_between(times: Sequence[datetime]) -> str:
    if not times:
        return ""
    first, last = min(times), max(times)
    # An old reply must not pass for a new one because a later step was asked again.
    since = f"{moment(first)} to " if (last - first).total_seconds() > 3600 else ""
    return f"recorded {since}{moment(last)}"


def _output(content: str) -> Text | None:
    # One line is a sentence or a value, which may wrap. Several are often a table, which may not.
    content = _bounded(content).strip("\n")
    return text(content, OUTPUT if "\n" in content else "")


def _bounded(content: str) -> str:
    return shorten(without_addresses(content), _LONGEST_RESULT)
