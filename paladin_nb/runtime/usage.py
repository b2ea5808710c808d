"""What this kernel has spent on models, by agent and model, and the budget that limits it."""

import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from paladin_nb.core.context import notify
from paladin_nb.core.errors import BudgetExceeded
from paladin_nb.core.llm import NO_USAGE, LlmEvent, LlmRequest, Reply, Usage
from paladin_nb.core.ports import LlmPort

_HEADINGS = ("agent", "model", "calls", "tokens", "cost", "replayed", "tokens saved", "cost saved")


@dataclass
class UsageRow:
    """One agent's use of one model. `saved` is what its replayed replies had cost."""

    agent: str
    model: str
    calls: int = 0
    spent: Usage = NO_USAGE
    replayed: int = 0
    saved: Usage = NO_USAGE


class Ledger:
    """Replayed replies are counted apart, and never against the budget."""

    def __init__(self) -> None:
        self.rows: dict[tuple[str, str], UsageRow] = {}
        self.budget_tokens = self.budget_dollars = math.inf
        self.tokens, self.dollars = 0, 0.0

    def add(self, agent: str, reply: Reply) -> None:
        row = self.rows.setdefault((agent, reply.model), UsageRow(agent, reply.model))
        if reply.recording and reply.recording.replayed:
            row.replayed, row.saved = row.replayed + 1, row.saved + reply.usage
            return
        if reply.usage.dollars is None and self.budget_dollars < math.inf:
            notify(
                f"The price of {reply.model} is unknown, so the dollar budget cannot count it. "
                "Set `%paladin budget --tokens N` too.",
                warning=self.budget_tokens == math.inf,
            )
        row.calls, row.spent = row.calls + 1, row.spent + reply.usage
        self.tokens += reply.usage.tokens
        self.dollars += reply.usage.dollars or 0

    def without_rows(self) -> "Ledger":
        """The totals and the limits alone, for a worker to count on from."""
        copy = Ledger()
        vars(copy).update(vars(self), rows={})
        return copy

    def merge(self, other: "Ledger") -> None:
        """Adds a worker's rows."""
        for key, new in other.rows.items():
            row = self.rows.setdefault(key, UsageRow(*key))
            row.calls, row.spent = row.calls + new.calls, row.spent + new.spent
            row.replayed, row.saved = row.replayed + new.replayed, row.saved + new.saved
            self.tokens += new.spent.tokens
            self.dollars += new.spent.dollars or 0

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


@dataclass
class BudgetedLlm:
    """An `LlmPort` wrapper that makes no request once the ledger's budget is spent."""

    llm: LlmPort
    ledger: Ledger

    @property
    def model_id(self) -> str:
        return self.llm.model_id

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        self.ledger.check()
        return self.llm.stream(request)


@dataclass
class CountedLlm:
    """An `LlmPort` wrapper that adds each reply to the ledger."""

    llm: LlmPort
    ledger: Ledger

    @property
    def model_id(self) -> str:
        return self.llm.model_id

    async def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        async with aclosing(self.llm.stream(request)) as events:
            async for event in events:
                if isinstance(event, Reply):
                    self.ledger.add(request.agent, event)
                yield event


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
        calls, replayed = (sum(getattr(row, n) for row in self.rows) for n in ("calls", "replayed"))
        total = UsageRow("total", "", calls, self.spent, replayed, self.saved)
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
