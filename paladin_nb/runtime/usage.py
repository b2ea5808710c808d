"""What this kernel has spent on models, by agent and model, and the budget that limits it."""

from __future__ import annotations

import math
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass
from functools import partial

from paladin_nb.core.context import notify
from paladin_nb.core.errors import BudgetExceeded
from paladin_nb.core.llm import NO_USAGE, LlmEvent, LlmRequest, Reply, Usage
from paladin_nb.core.ports import LlmPort, LlmWrapper

_HEADINGS = ("agent", "model", "calls", "tokens", "cost", "replayed", "tokens saved", "cost saved")


@dataclass(frozen=True)
class UsageRow:
    """One agent's use of one model. `saved` is what its replayed replies had cost."""

    agent: str
    model: str
    calls: int = 0
    spent: Usage = NO_USAGE
    replayed: int = 0
    saved: Usage = NO_USAGE

    def __add__(self, other: UsageRow) -> UsageRow:
        calls, spent = self.calls + other.calls, self.spent + other.spent
        replayed, saved = self.replayed + other.replayed, self.saved + other.saved
        return UsageRow(self.agent, self.model, calls, spent, replayed, saved)


class Ledger:
    """Replayed replies are counted apart, and never against the budget."""

    def __init__(self) -> None:
        self.rows: dict[tuple[str, str], UsageRow] = {}
        self.budget_tokens = self.budget_dollars = math.inf
        self.tokens, self.dollars = 0, 0.0

    def add(self, agent: str, reply: Reply) -> Reply:
        if reply.is_replayed:
            self.merge([UsageRow(agent, reply.model, replayed=1, saved=reply.usage)])
            return reply
        if reply.usage.dollars is None and self.budget_dollars < math.inf:
            notify(
                f"The price of {reply.model} is unknown, so the dollar budget cannot count it. "
                "Set `%paladin budget --tokens N` too.",
                warning=self.budget_tokens == math.inf,
            )
        self.merge([UsageRow(agent, reply.model, calls=1, spent=reply.usage)])
        return reply

    def merge(self, rows: Iterable[UsageRow]) -> None:
        for new in rows:
            key = new.agent, new.model
            self.rows[key] = self.rows[key] + new if key in self.rows else new
            self.tokens += new.spent.tokens
            self.dollars += new.spent.dollars or 0

    def without_rows(self) -> Ledger:
        """The totals and the limits alone, for a worker to count on from."""
        copy = Ledger()
        vars(copy).update(vars(self), rows={})
        return copy

    def check(self) -> None:
        """Raises `BudgetExceeded` if another call may not be made."""
        if self.tokens >= self.budget_tokens:
            spent, flag = f"{self.tokens:,} of {self.budget_tokens:,.0f} tokens", "--tokens N"
        elif self.dollars >= self.budget_dollars:
            spent, flag = f"${self.dollars:.4f} of ${self.budget_dollars:g}", "--dollars X"
        else:
            return
        raise BudgetExceeded(
            f"The budget is spent: {spent}. Raise it with `%paladin budget {flag}`."
        )


class BudgetedLlm(LlmWrapper):
    """Makes no request once the ledger's budget is spent."""

    def __init__(self, llm: LlmPort, ledger: Ledger) -> None:
        super().__init__(llm)
        self._ledger = ledger

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        self._ledger.check()
        return self._llm.stream(request)


class CountedLlm(LlmWrapper):
    """Adds each reply to the ledger, a replayed one too."""

    def __init__(self, llm: LlmPort, ledger: Ledger) -> None:
        super().__init__(llm)
        self._ledger = ledger

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        return self._forward(request, partial(self._ledger.add, request.agent))


@dataclass(frozen=True, repr=False)
class UsageReport:
    """`spent` is what live calls took, and `saved` what replayed ones would have."""

    rows: tuple[UsageRow, ...]

    @property
    def spent(self) -> Usage:
        return sum((row.spent for row in self.rows), NO_USAGE)

    @property
    def saved(self) -> Usage:
        return sum((row.saved for row in self.rows), NO_USAGE)

    def __repr__(self) -> str:
        if not self.rows:
            return "No model has been asked yet."
        total = sum(self.rows, UsageRow("total", ""))
        table = [_HEADINGS, *map(_cells, (*self.rows, total))]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join(
            "  ".join(f"{cell:{'<' if i < 2 else '>'}{widths[i]}}" for i, cell in enumerate(line))
            for line in table
        )


def _cells(row: UsageRow) -> tuple[str, ...]:
    spent, saved = _amounts(row.spent), _amounts(row.saved)
    return (row.agent, row.model, f"{row.calls:,}", *spent, f"{row.replayed:,}", *saved)


def _amounts(usage: Usage) -> tuple[str, str]:
    tokens = f"{usage.tokens:,}{' (estimated)' if usage.estimated else ''}"
    return tokens, "unknown" if usage.dollars is None else f"${usage.dollars:.4f}"
