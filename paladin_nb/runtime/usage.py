"""`pal.usage`: tokens and cost by agent and model."""

from dataclasses import dataclass

from paladin_nb.core.llm import NO_USAGE, Usage
from paladin_nb.runtime.ledger import UsageRow

_HEADINGS = ("agent", "model", "calls", "tokens", "cost", "replayed", "tokens saved", "cost saved")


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
