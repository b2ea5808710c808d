"""A plan as a model writes it, and the checks that it must pass."""

from functools import cache
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, create_model, model_validator

from paladin_nb.core import prompts
from paladin_nb.core.graph import find_cycle
from paladin_nb.core.plan import Subtask, TaskPlan


# These have no docstrings, which would be sent as part of the schema.
class Step(BaseModel, defer_build=True):
    id: int
    description: str = Field(min_length=1, max_length=2000)
    # Given free text, a small model writes a made-up result here.
    expected_output: Literal["a number", "a list", "a table", "a figure", "text"]
    needs: list[int]


class Steps(BaseModel, defer_build=True):
    steps: list[Step]

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        ids = [step.id for step in self.steps]
        for step in self.steps:
            if ids.count(step.id) > 1:
                raise ValueError(prompts.REPEATED_STEP.format(id=step.id))
            # Small models write 0 for a step that needs only the task.
            step.needs = [need for need in step.needs if need or 0 in ids]
            if unknown := [need for need in step.needs if need not in ids]:
                raise ValueError(prompts.UNKNOWN_STEP.format(id=step.id, need=unknown[0]))
        if cycle := find_cycle(self._dependencies()):
            raise ValueError(prompts.CYCLE.format(path=" -> ".join(cycle)))
        return self

    def _dependencies(self) -> dict[str, list[str]]:
        return {str(s.id): [*map(str, dict.fromkeys(s.needs))] for s in self.steps if s.needs}

    def to_plan(self, task: str, limit: int) -> TaskPlan:
        plan = TaskPlan(original_task=task, dependencies=self._dependencies(), max_subtasks=limit)
        for step in self.steps:
            fields = step.model_dump(include={"description", "expected_output"})
            plan.add_subtask(Subtask(id=str(step.id), **fields))
        return plan


@cache
def plan_type(limit: int) -> type[Steps]:
    """The type of a plan of at most `limit` steps."""
    steps = Annotated[list[Step], Field(min_length=1, max_length=limit)]
    return create_model("Plan", __base__=Steps, steps=(steps, ...))
