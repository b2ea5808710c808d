"""The last cells that ran, and the last one that failed, for a task to refer to."""

import linecache
import re
import sys
import traceback
from asyncio import CancelledError
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from IPython.core.error import UsageError

from paladin_nb.adapters.arsenal.code_hints import hints_for
from paladin_nb.adapters.tracebacks import traceback_text
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.notebook.cell_output import CellOutput
from paladin_nb.runtime.ran_cells import MOST_CELLS, Failure, RanCell

_OUR_LINES = ("%paladin", "%load_ext paladin_nb", "%reload_ext paladin_nb")
_MISTYPED = re.compile(r"`%%?pal", re.IGNORECASE)
_NUMBER = re.compile("[0-9a-f]+")
_NO_FAILURE = "No cell has failed in this kernel, so there is nothing to fix."


@dataclass(eq=False)
class _Entry:
    """One run of a cell. `id` is the front end's, if it gives one, and `number` is In's."""

    cell: RanCell
    number: int
    id: str | None = None
    # Held only where IPython keeps no history, as under nbval.
    value: Any = None

    def is_same_cell(self, other: "_Entry") -> bool:
        if self.id and other.id:
            return self.id == other.id
        return self.cell.source == other.cell.source


class CellLog:
    """Running a cell again replaces its entry. `variables` gives the user's variables."""

    def __init__(self, shell: Any, variables: Callable[[], Mapping[str, Any]]) -> None:
        self._shell, self._variables = shell, variables
        self._entries: deque[_Entry] = deque(maxlen=2 * MOST_CELLS)
        self._failed: _Entry | None = None
        self._why_none = _NO_FAILURE
        self._running: _Running | None = None
        self._count = 0
        if loading := shell.displayhook.exec_result:
            self._recall()
            self.begin(loading.info, loading.info.cell_id, (), is_under_way=True)

    @property
    def source(self) -> str:
        """Of the cell that is running. It is empty for a magic that an agent's code calls."""
        running = self._running
        return running.entry.cell.source if running and running.magics <= 1 else ""

    def begin(
        self, info: Any, id: str | None, deleted: Iterable[str], *, is_under_way: bool = False
    ) -> None:
        """A cell that `is_under_way` is in the shell's history already."""
        # Magics such as `%%capture` run a cell in a cell, and front ends run code of their own.
        if self._running or (self._has_history() and not info.store_history):
            return
        # The shell's own count goes up before a cell in some versions, and after it in others.
        stored = len(self._shell.history_manager.input_hist_raw)
        self._count = stored - is_under_way if info.store_history else self._count + 1
        entry = _Entry(RanCell(info.raw_cell), self._count, id)
        gone = {*deleted, id} - {None}
        for each in [each for each in self._entries if each.id in gone]:
            self._entries.remove(each)
        self._running = _Running(entry, CellOutput(self._shell), _last_error())

    def end(self, result: Any) -> None:
        """`result` is None for a cell that was interrupted while it awaited."""
        running = self._running
        if running is None or (result and result.info.raw_cell != self.source):
            return
        self._running, entry = None, running.entry
        error = (
            (result.error_before_exec or result.error_in_exec) if result else KeyboardInterrupt()
        )
        # Some magics show an error and go on.
        if error is None and _last_error() is not running.earlier_error:
            error = _last_error()
        failure = None if error is None else self._failure(error, entry.cell.source)
        entry.cell = running.output.close(entry.cell.source, failure)
        if result and not result.info.store_history:
            entry.value = result.result
        if not running.is_passing:
            self._add(entry, error, is_ours=error is running.own_error)

    @contextmanager
    def in_magic(self) -> Iterator[None]:
        """What our magics show has dates and ids in it, and what they raise is not to be fixed."""
        running = self._running
        if running is None:
            yield
            return
        running.magics += 1
        try:
            with running.output.ignoring():
                yield
        except BaseException as error:
            running.own_error = error
            raise
        finally:
            running.magics -= 1

    def add_answer(self, text: str) -> None:
        """Gives the running cell an output in place of its card."""
        if self._running:
            self._running.output.add(text)

    def leave_out(self) -> None:
        """For a cell whose text is to be replaced, which a later run of the notebook will lack."""
        if self._running:
            self._running.is_passing = True

    def recent(self, count: int) -> list[RanCell]:
        if not (entries := self._earlier()):
            raise ConfigurationError("No cell has run before this one, so there is none to send.")
        return [each.cell for each in entries[-count:]]

    def failed(self) -> RanCell:
        if self._failed is None:
            raise ConfigurationError(self._why_none)
        return self._failed.cell

    def look_up(self, name: str, number: int) -> Any:
        """The source for "In", or the value for "Out". -1 is the cell that ran before this one."""
        field, earlier = f"{{{name}[{number}]}}", self._earlier()
        if number < 0:
            if -number > len(earlier):
                raise ConfigurationError(f"{field} is too far back. Earlier cells: {len(earlier)}.")
            number = earlier[number].number
        if self._has_history():
            sources = dict(enumerate(self._shell.history_manager.input_hist_raw))
            values = self._shell.history_manager.output_hist
        else:
            sources = {each.number: each.cell.source for each in earlier}
            values = {each.number: each.value for each in earlier}
        if not (0 < number < self._count and number in sources):
            raise ConfigurationError(
                f"{field} names no cell that has run: this one is number {self._count}. "
                f"{{{name}[-1]}} is the one before it, and double braces send the text as it is."
            )
        if name == "In":
            return sources[number].strip("\n")
        if values.get(number) is None:
            raise ConfigurationError(
                f"{field} has no value, since cell {number} did not end in one. "
                "To send what cells printed, use --cells N."
            )
        return values[number]

    def _earlier(self) -> list[_Entry]:
        running = self._running
        return [e for e in self._entries if not (running and e.is_same_cell(running.entry))]

    def _add(self, entry: _Entry, error: BaseException | None, *, is_ours: bool = False) -> None:
        is_mistyped = isinstance(error, UsageError) and _MISTYPED.search(str(error))
        lines = (line.strip() for line in entry.cell.source.split("\n"))
        code = [line for line in lines if line and not line.startswith("#")]
        if is_mistyped or all(line.startswith(_OUR_LINES) for line in code):
            return
        self._entries.append(entry)
        if error is None:
            if self._failed and self._failed.is_same_cell(entry):
                self._failed = None
                self._why_none = "The last cell that failed has since run with no error."
        elif isinstance(error, KeyboardInterrupt | CancelledError):
            self._why_none = (
                "A cell was interrupted, and none has failed. Ask about it with %%paladin --cells 1"
            )
        elif is_ours:
            self._why_none = "Only %%paladin has failed, and its own error says what to do."
        else:
            self._failed = entry

    def _failure(self, error: BaseException, source: str) -> Failure:
        """As text, which keeps none of the error's variables alive."""
        hints: list[str] = []
        with suppress(Exception):  # A lazy frame may fail to give its columns.
            hints = hints_for(error, source, dict(self._variables()))
        return Failure(
            with_values=traceback_text(error, self._is_cell, values=True),
            without_values=traceback_text(error, self._is_cell, values=False),
            hints=tuple(hints),
        )

    def _recall(self) -> None:
        """Takes in the cells that ran before the extension was loaded, and their last error."""
        error, files = _last_error(), []
        if error is not None:
            files = [each.f_code.co_filename for each, _ in traceback.walk_tb(error.__traceback__)]
            files.append(str(getattr(error, "filename", "")))
        failed, history = self._code_of(files)[:1], self._shell.history_manager
        codes = history.input_hist_parsed[1:] or self._code_of(linecache.cache.copy())
        last = max((n for n, code in enumerate(codes, 1) if code.strip() in failed), default=0)
        for number, source in enumerate((history.input_hist_raw[1:] or codes)[:-1], 1):
            self._count = number
            own = error if number == last else None
            failure = None if own is None else self._failure(own, source)
            self._add(_Entry(RanCell(source, failure=failure), number), own)

    def _code_of(self, files: Iterable[str]) -> list[str]:
        """The code of those that are cells, as it was compiled."""
        return ["".join(linecache.getlines(file)).strip() for file in files if self._is_cell(file)]

    def _is_cell(self, file: str) -> bool:
        """Each host names a cell's file in its own way, and the names differ only in numbers."""
        sample = self._shell.compile.get_code_name("", "", 0)
        return _NUMBER.sub("", file) == _NUMBER.sub("", sample)

    def _has_history(self) -> bool:
        return len(self._shell.history_manager.input_hist_raw) > 1


@dataclass
class _Running:
    entry: _Entry
    output: CellOutput
    # The last error that the shell had shown when the cell began.
    earlier_error: BaseException | None
    own_error: BaseException | None = None
    # How many of our magics are under way, one inside another.
    magics: int = 0
    is_passing: bool = False


def _last_error() -> BaseException | None:
    return getattr(sys, "last_value", None)
