"""What a map came to. It is made from the outcomes alone, so a replay gives the same one."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

from paladin_nb.core.llm import Usage
from paladin_nb.runtime.mapping.outcome import Outcome

if TYPE_CHECKING:
    from paladin_nb.runtime.mapping.tally import Tally

_STATUS = re.compile(r"\(HTTP \d{3}")
_NUMBER = re.compile(r"(?<!HTTP )\b\d[\d,.]*")


@dataclass
class Cause:
    """`message` is the error of the first of the `rows`, which are positions."""

    message: str
    rows: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Summary:
    """`usage` counts equal prompts once. `rest` is an estimate for the rows that a limit left."""

    answered: int
    causes: list[Cause]
    not_run: int
    first_rows: list[tuple[int, str, Outcome]]
    usage: Usage
    rest: Usage | None
    models: list[str]
    recorded: tuple[datetime, datetime] | None

    @property
    def failed(self) -> int:
        return sum(len(cause.rows) for cause in self.causes)


def summarise(tally: "Tally") -> Summary:
    rows, distinct = tally.in_order(), [*tally.outcomes.copy().values()]
    answered = [each for each in rows if each and each.error is None]
    times = [each.recorded_at for each in distinct if each.recorded_at]
    shown = enumerate(zip(tally.excerpts, rows, strict=False))
    return Summary(
        answered=len(answered),
        causes=_causes(rows),
        not_run=sum(each is None for each in rows),
        first_rows=[(position, excerpt, each) for position, (excerpt, each) in shown if each],
        usage=_total(distinct),
        rest=_scaled(_total(answered), tally.left_out / len(answered))
        if tally.left_out and answered
        else None,
        models=sorted({model for each in distinct for model in each.models}),
        recorded=(min(times), max(times)) if times else None,
    )


def cause_of(error: str) -> str:
    """Without a server's own words and any numbers, which differ from row to row."""
    status, end = _STATUS.search(error), error.rfind(")") + 1
    parts = (error[: status.end()], error[end:]) if status and status.end() < end else (error,)
    return "".join(_NUMBER.sub("", part) for part in parts)


def _causes(rows: Sequence[Outcome | None]) -> list[Cause]:
    causes: dict[str, Cause] = {}
    for position, outcome in enumerate(rows):
        if outcome and outcome.error:
            causes.setdefault(cause_of(outcome.error), Cause(outcome.error)).rows.append(position)
    return sorted(causes.values(), key=lambda cause: -len(cause.rows))


def _total(outcomes: Sequence[Outcome]) -> Usage:
    usages = [each.usage for each in outcomes]
    prices = [usage.dollars for usage in usages if usage.dollars is not None]
    return Usage(
        sum(usage.prompt_tokens for usage in usages),
        sum(usage.completion_tokens for usage in usages),
        # Unlike `sum`, it does not depend on the order in which the rows ended.
        dollars=math.fsum(prices) if len(prices) == len(usages) else None,
        estimated=any(usage.estimated for usage in usages),
    )


def _scaled(usage: Usage, factor: float) -> Usage:
    return replace(
        usage,
        prompt_tokens=round(usage.prompt_tokens * factor),
        completion_tokens=round(usage.completion_tokens * factor),
        dollars=usage.dollars and usage.dollars * factor,
        estimated=False,
    )
