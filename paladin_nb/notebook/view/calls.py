"""The parts of a tool call: its code or arguments, and what came of it."""

import json

from pydantic_core import from_json

from paladin_nb.adapters.variables import without_addresses
from paladin_nb.core import tools
from paladin_nb.core.events import Progress
from paladin_nb.core.messages import Image
from paladin_nb.core.tools import PYTHON_TOOL, ArmamentResult, output_text, shorten
from paladin_nb.notebook.view.footer import moment
from paladin_nb.notebook.view.markup import element, escape
from paladin_nb.notebook.view.parts import OUTPUT, Box, Markup, Part, Text, box, line, text
from paladin_nb.notebook.view.styles import LOOKS

WRITING = ("busy", "writing…")
RUNNING = ("busy", "running…")
QUEUED = ("faint", "queued")
ASKING = ("waiting", "waiting for approval")
NOT_RUN = ("faint", "not run")
STOPPED = ("waiting", "■ stopped while running")
FAILED = ("bad", "✗ failed")

_CUT_SHORT = {tools.NOT_RUN: NOT_RUN, tools.STOPPED: STOPPED}
_LONGEST_RESULT = 20_000
_LONGEST_ONE_LINE = 80


def outcome(result: ArmamentResult) -> tuple[str, str]:
    return _CUT_SHORT.get(result.fault) or (("good", "✓ done") if result.success else FAILED)


def call_box(name: str, state: tuple[str, str], *parts: Part | None, remark: str = "") -> Box:
    return Box("call", [line("call-heading", ("strong", name), state, ("faint", remark)), *parts])


def recorded(result: ArmamentResult | None) -> str:
    recording = result and result.recording
    return f"result recorded {moment(recording.recorded_at)}" if recording else ""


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
        None if returned == said else _output(returned),
        Markup(element("pre", "error", escape(error)), error) if error else None,
        *(line("note", without_addresses(hint)) for hint in result.hints),
    )


def picture(image: Image) -> Markup:
    source = escape(f"data:{image.media_type};base64,{image.data}")
    return Markup(f'<img alt="Figure" src="{source}" style="{LOOKS["figure"]}">')


def progress_bar(progress: Progress | None) -> Markup | None:
    if progress is None:
        return None
    value, label = "", progress.label
    if progress.done is not None and progress.total:
        share = min(max(progress.done / progress.total, 0), 1)
        value, label = f' value="{share:.2f}"', f"{label} · {share:.0%}"
    bar = f'<progress{value} style="{LOOKS["progress"]}"></progress>'
    return Markup(element("div", "heading", bar + escape(label)), label)


def _output(content: str) -> Text | None:
    # One line is a sentence or a value, which may wrap. Several are often a table, which may not.
    content = _bounded(content).strip("\n")
    return text(content, OUTPUT if "\n" in content else "")


def _bounded(content: str) -> str:
    return shorten(without_addresses(content), _LONGEST_RESULT)
