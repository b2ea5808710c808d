"""The edges of a Campaign, and their conditions."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from paladin_nb.core.errors import ExecutionError


@dataclass(frozen=True, slots=True)
class Not:
    """Passes when `condition` does not."""

    condition: "Condition"


# Text that the output holds in any letter case, a pattern found in it, or a function of it.
Condition = str | re.Pattern[str] | Callable[[str], object] | Not


class Edge(NamedTuple):
    """From one member's name to another's. With no condition it always passes."""

    source: str
    target: str
    when: Condition | None = None

    def passes(self, output: str) -> bool:
        try:
            return self.when is None or _holds(self.when, output)
        except Exception as error:
            raise ExecutionError(
                f"The condition on {self.source} -> {self.target} raised {error!r}."
            ) from error

    @property
    def caption(self) -> str:
        return "" if self.when is None else f"if {_spelled(self.when)}"


def _holds(condition: Condition, output: str) -> bool:
    if isinstance(condition, str):
        return condition.casefold() in output.casefold()
    if isinstance(condition, re.Pattern):
        return condition.search(output) is not None
    if isinstance(condition, Not):
        return not _holds(condition.condition, output)
    return bool(condition(output))


def _spelled(condition: Condition) -> str:
    if isinstance(condition, str):
        return f'"{condition}"'
    if isinstance(condition, re.Pattern):
        return f"/{condition.pattern}/"
    if isinstance(condition, Not):
        return f"not {_spelled(condition.condition)}"
    name = getattr(condition, "__name__", "")
    return f"{name if name.isidentifier() else 'function'}()"
