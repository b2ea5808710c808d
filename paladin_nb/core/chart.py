"""The shape of a team or a plan, and the state of each part while it runs."""

from dataclasses import dataclass
from typing import Literal

# "stopped" is a node that had begun when its run was ended.
NodeState = Literal["waiting", "running", "done", "failed", "skipped", "stopped"]


@dataclass(frozen=True, slots=True)
class Node:
    """`label` is that of the node's run. `detail` is a remark about it, such as "lead"."""

    label: str
    title: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Arrow:
    """From one node's label to another's. `caption` is its condition, if it has one."""

    source: str
    target: str
    caption: str = ""


@dataclass(frozen=True, slots=True)
class Chart:
    """Every node comes after those that point to it. `kind` is "Plan" or a team's pattern."""

    kind: str
    nodes: tuple[Node, ...]
    arrows: tuple[Arrow, ...] = ()
    remark: str = ""

    @property
    def is_plan(self) -> bool:
        return self.kind == "Plan"


def attempt_label(label: str, attempt: int) -> str:
    """The label of a node's run, counting attempts from 0. It is part of the record format."""
    return f"{label} (try {attempt + 1})" if attempt else label
