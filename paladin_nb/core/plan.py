"""A plan and its subtasks."""

from pydantic import BaseModel, Field

from paladin_nb.core.errors import ExecutionError
from paladin_nb.core.frozen import is_empty


class Subtask(BaseModel, defer_build=True):
    """One step of a plan. `error` says why it failed, or why it was not run."""

    id: str
    description: str
    expected_output: str = ""
    result: str | None = None
    completed: bool = False
    error: str | None = Field(default=None, exclude_if=is_empty)


class TaskPlan(BaseModel, defer_build=True):
    """Subtasks, and for each id the ids that must finish before it."""

    original_task: str
    subtasks: list[Subtask] = Field(default_factory=list)
    dependencies: dict[str, list[str]] = Field(default_factory=dict)
    max_subtasks: int = 10

    def add_subtask(self, subtask: Subtask) -> None:
        """Appends a subtask, or raises `ExecutionError` if the plan is full."""
        if len(self.subtasks) >= self.max_subtasks:
            raise ExecutionError(f"A plan may have at most {self.max_subtasks} subtasks.")
        self.subtasks.append(subtask)

    def subtask_count(self) -> int:
        return len(self.subtasks)
