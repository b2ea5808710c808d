"""Weighs the attempts at one question: which is the answer, and whether another confirms it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations
from typing import Any

from paladin_nb.adapters.llm.local.analysis import answers
from paladin_nb.adapters.llm.local.analysis.checks import (
    Attempt,
    confirms,
    faults,
    join_faults,
    slips,
)
from paladin_nb.adapters.llm.local.analysis.fields import in_fields, typed
from paladin_nb.adapters.llm.local.analysis.linking import Scene
from paladin_nb.adapters.llm.local.analysis.programs import LANGUAGES, Language
from paladin_nb.adapters.llm.local.analysis.results import agree

_ALONE = "Only {} gave a result, so nothing confirms it."


@dataclass(frozen=True, slots=True)
class Evidence:
    attempts: list[Attempt]
    scene: Scene
    schema: Mapping[str, Any] | None

    def faults(self, attempt: Attempt) -> Iterator[str]:
        yield from faults(attempt, self.scene)
        if self._fields and not typed(attempt.result, self.schema or {}, self.scene):
            yield f"The result needs one value for each of {', '.join(self._fields)}, by that name."

    @property
    def _fields(self) -> list[str]:
        return [*(self.schema or {}).get("properties", ())]

    def _confirms(self, one: Attempt, other: Attempt) -> bool:
        """Of a typed answer, every field must be confirmed."""
        if not (fields := self._fields):
            return confirms(one.result, other.result, self.scene.question)
        results = [in_fields(each.result, fields) or each.result for each in (one, other)]
        return agree(*results) and all(len(each.cells) >= len(fields) for each in results)

    def to_mend(self) -> Iterator[tuple[Attempt, str]]:
        """The first attempt in each language, if it ran and has a fault that only then showed."""
        for language in LANGUAGES:
            match [each for each in self.attempts if each.program.language == language]:
                case [only] if not only.program.fault:
                    known = [*slips(only.program, self.scene)]
                    if faults := [each for each in self.faults(only) if each not in known]:
                        yield only, faults[0]

    def to_add(self) -> list[Language]:
        """Those that lack a sound result, or else both: the one with fewer attempts first."""
        languages = [each.program.language for each in self.attempts]
        sound = {each.program.language for each in self.attempts if not any(self.faults(each))}
        lacking = [each for each in LANGUAGES if each not in sound]
        return lacking or sorted(LANGUAGES, key=lambda each: (languages.count(each), each == "SQL"))

    def is_settled(self) -> bool:
        """Whether another program could add nothing, or is not worth the wait."""
        sound = [each for each in self.attempts if not any(self.faults(each))]
        errors = sum(bool(each.result.error) for each in self.attempts)
        has_failed = errors > 1 and len({each.program.language for each in sound}) == 1
        if sound and (has_failed or any(each.program.is_long for each in self.attempts)):
            return True
        is_long = all(each.result.length > len(each.result.rows) for each in self.attempts)
        return is_long or bool(self.agreed() or self.found_nothing())

    def agreed(self) -> tuple[Attempt, Attempt] | None:
        """The answer and what confirms it. Two programs in one language share their mistakes."""
        pairs = [
            (one, other)
            for one, other in permutations(self.attempts, 2)
            if self._confirms(one, other) and not one.finds_nothing
            if one.program.language != other.program.language
        ]
        return min(pairs, key=lambda pair: self._rank(pair[0]), default=None)

    def best(self) -> tuple[Attempt, Attempt | None]:
        return self.agreed() or (min(self.attempts, key=self._rank_alone), None)

    def _rank_alone(self, attempt: Attempt) -> tuple[Any, ...]:
        """Among equals, a result that came twice in one language is the likelier."""
        is_void, flaws, *rest = self._rank(attempt)
        repeats = sum(agree(attempt.result, each.result) for each in self.attempts)
        return is_void, flaws, -max(repeats, 1), *rest

    def _rank(self, attempt: Attempt) -> tuple[Any, ...]:
        """The best is first: one that ran, with few faults, in SQL unless that is long."""
        is_void = bool(attempt.result.error) or attempt.finds_nothing
        flaws = len([*self.faults(attempt)]) + bool(attempt.ties and attempt.ties.length > 9)
        is_sql = attempt.program.language == "SQL"
        return is_void, flaws, is_sql and attempt.program.is_long, not is_sql

    def found_nothing(self) -> Attempt | None:
        """One that found no row, if nothing else found one. A retry would only drop a filter."""
        ran, scene = [each for each in self.attempts if not each.result.error], self.scene
        is_void = all(each.finds_nothing or each.result.cells == [0] for each in ran)
        empty = [e for e in ran if e.finds_nothing and is_void and not any(join_faults(e, scene))]
        return next((e for e in empty if e.program.language == "SQL" or e.program.absent), None)

    def doubts_of_nothing(self, empty: Attempt) -> Iterator[str]:
        """That a value is in no row is known. That no row fits a query is only its word."""
        languages = {each.program.language for each in self.attempts if not each.result.error}
        if len(languages) == 1 and not empty.program.absent:
            yield _ALONE.format(empty.program.language)

    def doubts(self) -> Iterator[str]:
        best, other = self.best()
        yield from faults(best, self.scene)
        for attempt in filter(None, (best, other)):
            yield from join_faults(attempt, self.scene)
            if attempt.ties:
                yield f"There is a tie: {answers.brief(attempt.ties, self.scene)}."
        if other:
            return
        ran = [each for each in self.attempts if not (each.result.error or each.result.is_empty)]
        said = (f"{e.program.language} gave {answers.brief(e.result, self.scene)}" for e in ran)
        if best.result.length > len(best.result.rows):
            yield "The result is too long to compare with a second computation."
        elif len({each.program.language for each in ran}) > 1:
            first, *others = dict.fromkeys(said)
            yield f"The computations disagree: {first}, but {', and '.join(others)}."
        else:
            yield _ALONE.format(best.program.language)
