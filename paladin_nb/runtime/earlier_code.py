"""Finds the statements of earlier runs that a run's code needs, and where they fall short."""

import ast
import warnings
from collections.abc import Iterator, Sequence
from functools import cache

from paladin_nb.adapters.arsenal.code_log import RanCode, Statement


class EarlierCode:
    """For the `calls` of one run. `needed` is in the order in which it ran."""

    def __init__(self, calls: Sequence[RanCode]) -> None:
        self.own = [statement for call in calls for statement in call.statements]
        self.start = min((each.number for each in self.own), default=0)
        self._known = {**(calls[0].earlier if calls else {}), **{s.number: s for s in self.own}}
        self._rebound = calls[-1].rebound if calls else {}
        self._altered = calls[-1].altered if calls else {}
        self._parse = cache(_parse)
        self._in_execution = cache(self._ran_in)
        self._forgotten: set[str] = set()
        self._passed_over: set[tuple[Statement, str]] = set()
        self._all = sorted(self._with_needs(), key=lambda each: each.number)
        self.needed = sorted({*self._all} - {*self.own}, key=lambda each: each.number)
        self.unsure = self._after_cuts()

    def node(self, statement: Statement) -> ast.stmt:
        return self._parse(statement.origin.code)[statement.index]

    def set_aside(self) -> dict[str, int]:
        """The user's variables that the needed code would overwrite, and when each was bound."""
        return {
            name: when
            for statement in self.needed
            for name in sorted(statement.binds)
            if statement.number < (when := self._rebound.get(name, 0)) < self.start
        }

    def inputs_written(self) -> set[str]:
        """The user's variables that the code both reads and writes, so that it cannot run twice."""
        inputs = {name for each in self._all for name in self._inputs(each)}
        return variables(inputs & {name for each in self._all for name in each.writes})

    def gaps(self) -> Iterator[tuple[set[str], str]]:
        """Variables that an export cannot make as they were, and why."""
        aside, outside = self.set_aside(), set()
        for each in self._all:
            for name in each.reads | each.binds:
                is_input = name in each.reads and name not in each.after
                rebound = self._rebound.get(name, -1)
                if is_input and rebound == 0 and each.number < self.start:
                    outside.add(name)
                if rebound > each.number and (is_input or rebound > self.start):
                    outside.add(name)
                if self._altered.get(name, 0) > each.number and name not in aside:
                    outside.add(name)
        yield outside, "Code that is not here changed {} between these steps"
        repeated = {name for each, name in self._passed_over if each not in self._all}
        yield repeated, "A cell that was run again had changed {} before. That is left out"
        yield self._forgotten, "The oldest code that wrote to {} is no longer kept"
        yield self._crossed(), "Runs that went on side by side each had their own {}"

    def _crossed(self) -> set[str]:
        """What a statement would get from one that comes before it here, but did not then."""
        latest: dict[str, int] = {}
        crossed = set()
        for each in self.own:
            crossed |= {n for n in each.reads if each.after.get(n, 0) != latest.get(n, 0) > 0}
            latest |= dict.fromkeys(each.writes, each.number)
        return variables(crossed - self._rebound.keys())

    def _inputs(self, statement: Statement) -> set[str]:
        return {name for name in statement.reads if self._writer(statement, name) is None}

    def _with_needs(self) -> set[Statement]:
        found = {each for each in self.own if each.writes or each.is_cut_off or not each.error}
        waiting = [(each, name) for each in found for name in each.reads]
        seen = {*waiting}
        while waiting:
            reader, name = waiting.pop()
            if writer := self._writer(reader, name):
                found.add(writer)
                more = {(writer, each) for each in writer.reads | (writer.changes & {name})} - seen
                seen |= more
                waiting += more
        return found

    def _writer(self, reader: Statement, name: str) -> Statement | None:
        """The statement that left the variable as the reader is to find it."""
        replaced = []
        writer = self._before(reader, name)
        while writer and self._is_replaced(writer, reader, name):
            replaced.append(writer)
            writer = self._before(writer, name)
        if replaced and writer and _was_run_again(writer, reader) and name in writer.binds:
            return replaced[0]  # The cell builds on what it made before, and so needs all of it.
        self._passed_over |= {(each, name) for each in replaced}
        return writer

    def _before(self, statement: Statement, name: str) -> Statement | None:
        number = statement.after.get(name)
        if number and number not in self._known:
            self._forgotten.add(name)
        return self._known.get(number or 0)

    def _is_replaced(self, old: Statement, reader: Statement, name: str) -> bool:
        """Whether it changed the variable, and its cell has now done so again.

        What added a column or a key stays, unless the very same statement ran again.
        """
        if not _was_run_again(old, reader) or name in old.binds - old.reads:
            return False
        again = [
            each for each in self._in_execution(reader.origin.execution) if name in each.writes
        ]
        if name in old.widens:
            return ast.dump(self.node(old)) in map(ast.dump, map(self.node, again))
        return bool(again)

    def _ran_in(self, execution: int) -> list[Statement]:
        return [each for each in self._known.values() if each.origin.execution == execution]

    def _after_cuts(self) -> dict[Statement, set[str]]:
        """For a statement that reads what one that was cut off was changing: those variables."""
        unsure: dict[Statement, set[str]] = {}
        touched: set[str] = set()
        for each in self._all:
            if names := variables(each.reads & touched):
                unsure[each] = names
            touched = touched | each.writes if names or each.is_cut_off else touched - each.binds
        return unsure


def variables(names: set[str]) -> set[str]:
    """Without those that stand for the state of a library."""
    return {name for name in names if name.isidentifier()}


def _was_run_again(old: Statement, new: Statement) -> bool:
    then, now = old.origin, new.origin
    return bool(then.cell) and then.cell == now.cell and then.execution != now.execution


def _parse(code: str) -> list[ast.stmt]:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(code).body
