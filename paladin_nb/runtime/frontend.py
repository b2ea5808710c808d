"""Where runs happen and what shows them: a script here, a notebook once the extension is loaded."""

from __future__ import annotations

import builtins
import getpass
import inspect
import sys
from collections.abc import Callable, Mapping
from os.path import commonprefix
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from paladin_nb.adapters.arsenal.python_tool import CodeRunner
from paladin_nb.adapters.console import say
from paladin_nb.core.trace import CallTrace, RunTrace, Trace

if TYPE_CHECKING:
    from paladin_nb.runtime.mapping.progress import MapProgress


class Question(NamedTuple):
    """`detail` is shown whole under the `title`, and `prompt` beside where the answer is typed.

    `call` is the id of the run and the id of the tool call that it is about. `link` is a web
    address to open. An answer that `is_private` is not shown as it is typed.
    """

    title: str
    detail: str
    prompt: str
    language: str = ""
    call: tuple[int, str] | None = None
    link: str = ""
    is_private: bool = False

    @property
    def text(self) -> str:
        link = f"{self.link}\n\n" if self.link else ""
        return visible(f"{self.title}\n\n{self.detail}\n\n{link}")

    @property
    def reader(self) -> Callable[[str], str]:
        return getpass.getpass if self.is_private else input


class View(Protocol):
    """Shows one run or one map while it lasts. All of it is called on the caller's thread.

    A map's view reads the `MapProgress` that it was opened with, and its trace stays empty.
    """

    @property
    def can_ask(self) -> bool: ...

    def refresh(self, trace: Trace) -> None:
        """Called after new events, and about twenty times a second without them."""

    def ask(self, question: Question, trace: Trace) -> str | None:
        """What is typed, or None if no one is there.

        Unless it holds the trace's lock, the view is refreshed meanwhile from another thread.
        """

    def ask_secret(self, prompt: str) -> str | None:
        """Asks without echo. Returns None if no one can be asked."""

    def close(self, trace: Trace) -> None:
        """Called once, however the run ended. `trace.root` is None if it never started."""


class Workspace:
    """A plain script. The notebook layer overrides each of these."""

    is_interactive = False
    # The folder at load time, if replies are recorded without being asked for.
    home: Path | None = None
    # The folder that the kernel started in, which it may have left before loading.
    start: Path | None = None
    # The path of the notebook, or of its folder if the front end does not say.
    notebook = ""
    code_runner = CodeRunner()

    @property
    def namespace(self) -> dict[str, Any]:
        """Where the `python` tool runs."""
        return vars(sys.modules["__main__"])

    @property
    def variables(self) -> Mapping[str, Any]:
        """The part of the namespace that the user defined."""
        return {name: value for name, value in self.namespace.copy().items() if name[:2] != "__"}

    def open_view(self, progress: MapProgress | None = None, *, owns_cell: bool = False) -> View:
        """The view of a run, or of the map that `progress` counts.

        A magic `owns_cell` and may clear its output. A Python call such as `pal.run` does not.
        """
        return ScriptView(progress)


class ScriptView:
    """Implements `View`: remarks on stderr, and questions if there is a keyboard.

    The answer is the caller's to print.
    """

    def __init__(self, progress: MapProgress | None = None, *, can_ask: bool = True) -> None:
        self.progress, self._may_ask = progress, can_ask
        self._notices_shown = self._calls_shown = 0
        self._prints_shown: dict[CallTrace, str] = {}

    @property
    def can_ask(self) -> bool:
        # A kernel has no terminal, but it replaces `input` with one that asks its front end.
        has_keyboard = not inspect.isbuiltin(builtins.input) or (sys.stdin and sys.stdin.isatty())
        return self._may_ask and bool(has_keyboard)

    def refresh(self, trace: Trace) -> None:
        for notice in (self.progress or trace).notices[self._notices_shown :]:
            self._notices_shown += 1
            say(visible(notice.text) if self.progress else notice.text, stderr=True)
        for call in trace.ended_calls[self._calls_shown :]:
            self._calls_shown += 1
            say(self._unshown(call, call.result.printed) if call.result else "", end="")
        for call in trace.printing:
            self._show_new_prints(call)

    def ask(self, question: Question, trace: Trace) -> str | None:
        with trace.lock:  # Or the work of others would be printed into the prompt.
            return self._ask(question.reader, question.text + question.prompt)

    def ask_secret(self, prompt: str) -> str | None:
        return self._ask(getpass.getpass, prompt)

    def close(self, trace: Trace) -> None:
        self.refresh(trace)
        if trace.root:
            say_doubts(trace.root)
        if self.progress:
            _say_summary(self.progress)

    def _show_new_prints(self, call: CallTrace) -> None:
        """Once the middle of the output is no longer kept, the rest waits for the call's end."""
        shown, printed = self._prints_shown.get(call, ""), call.printed_so_far
        if printed != shown and printed.startswith(shown):
            say(printed[len(shown) :], end="", flush=True)
            self._prints_shown[call] = printed

    def _unshown(self, call: CallTrace, printed: str) -> str:
        """What is left to show of all that an ended call printed."""
        shown = self._prints_shown.pop(call, "")
        return printed[len(commonprefix([printed, shown])) :]  # noqa: RUF071

    def _ask(self, ask: Callable[[str], str], prompt: str) -> str | None:
        return answer_to(ask, prompt) if self.can_ask else None


def say_doubts(run: RunTrace) -> None:
    """For a run whose answer is the caller's to print."""
    for doubt in run.result.doubts if run.result else ():
        say(visible(f"{run.name}: Doubt: {doubt}"), stderr=True)


def _say_summary(progress: MapProgress) -> None:
    name, total = visible(progress.agent), f"{progress.total:,} rows"
    if progress.failed:
        say(f"{name}: {progress.failed:,} of {total} failed.", stderr=True)
    if progress.doubted:
        first = progress.summary().doubts[0]
        where = f"See the column {progress.doubts_column}. Row {first.rows[0]}: {first.message}"
        say(f"{name}: {progress.doubted:,} of {total} in doubt. {visible(where)}", stderr=True)
    if progress.left_out and (rest := progress.summary().rest):
        price = f" (${rest.dollars:,.4f})" if rest.dollars else ""
        needed = f"{rest.tokens:,} tokens{price}"
        say(f"The other {progress.left_out:,} would take about {needed}.", stderr=True)


def answer_to(ask: Callable[[str], str], prompt: str) -> str | None:
    """What is typed at `input` or `getpass`, or None if it turns out that no one is there."""
    try:
        return ask(prompt)
    except (EOFError, NotImplementedError):
        return None


def visible(text: str) -> str:
    """Spells out the characters that could hide or reorder part of what is being approved."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)
