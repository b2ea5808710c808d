"""`max_loops="auto"`: ask for a plan, run its subtasks, and write the task of the last step."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, create_model, model_validator

from paladin_nb.core import prompts
from paladin_nb.core.agent import DEFAULT_LOOPS, Paladin
from paladin_nb.core.context import Run
from paladin_nb.core.delegation import decider, summing_up, task_with_answers
from paladin_nb.core.errors import ConfigurationError, ExecutionError
from paladin_nb.core.events import Arrow, Chart, Event, Node, Replied
from paladin_nb.core.messages import Message
from paladin_nb.core.outcomes import brief
from paladin_nb.core.output_types import answer_type
from paladin_nb.core.ports import Start
from paladin_nb.core.results import StopReason, Subtask, TaskPlan
from paladin_nb.core.scheduler import Scheduler, find_cycle, in_order, visit_all

MAX_SUBTASKS = 100
PLANNER_LABEL = "(plan)"


class Planning:
    """The planned part of one turn. The plan is kept up to date in `run.draft`."""

    def __init__(self, agent: Paladin, run: Run, start: Start) -> None:
        self._agent, self._run, self._start = agent, run, start
        self._worker = agent.replace(
            max_loops=DEFAULT_LOOPS, output=None, memory=False, stop_words=()
        )

    async def prepare(self) -> Message | None:
        """Makes and runs the plan. Returns the last step's task, or None if time ran out."""
        plan = self._run.draft.plan = await self._ask_for_plan()
        if plan is None:
            return None
        await self._carry_out(plan)
        answers = {_heading(each): each.result for each in plan.subtasks}
        return summing_up(prompts.PLAN_ANSWER, self._run.task, answers)

    async def _ask_for_plan(self) -> TaskPlan | None:
        limit, task = self._agent.max_loops.limit, self._run.task
        replies: list[str] = []

        def keep(event: Event) -> None:
            if isinstance(event, Replied):
                replies.append(event.reply.message.content)

        result = await self._start(_planner(self._agent), task, label=PLANNER_LABEL, sink=keep)
        self._run.draft.loop_count += result.loop_count
        if result.stop_reason == StopReason.TIMEOUT:
            return None
        try:
            steps = result.value or answer_type(plan_type(limit)).read(replies[-1])[0]
        except ValueError as error:
            raise ExecutionError(
                f"{self._agent.name} made no usable plan in two tries: {error}. "
                "Reword the task, or give it a number for max_loops."
            ) from None
        plan: TaskPlan = steps.to_plan(task.own_text, limit)
        return plan

    async def _carry_out(self, plan: TaskPlan) -> None:
        subtasks = {each.id: each for each in plan.subtasks}
        graph = {id: plan.dependencies.get(id, []) for id in subtasks}
        nodes = tuple(Node(id, subtasks[id].description) for id in in_order(graph))
        arrows = tuple(Arrow(need, id) for id, needs in graph.items() for need in needs)
        with Scheduler(
            self._run, self._start, Chart("Plan", nodes, arrows), "continue"
        ) as scheduler:
            await visit_all(
                graph,
                lambda id: self._do(scheduler, subtasks[id], [subtasks[n] for n in graph[id]]),
            )
        if not scheduler.succeeded():
            error = scheduler.errors[first := scheduler.first_failed()]
            error.args = (f"No subtask succeeded. Subtask {first} failed: {error}",)
            raise error

    async def _do(self, scheduler: Scheduler, subtask: Subtask, needs: list[Subtask]) -> None:
        if missing := [each.id for each in needs if not each.completed]:
            subtask.error = f"Not run, because subtask {missing[0]} has no result."
            scheduler.mark(subtask.id, "skipped", subtask.error)
            what = f"subtask {subtask.id} ({brief(subtask.description)})"
            scheduler.doubt(
                f"{self._run.name} skipped {what}, as subtask {missing[0]} has no result.",
                subtask.id,
            )
            return
        answers = {_heading(each): each.result for each in needs}
        task = task_with_answers(
            prompts.SUBTASK,
            self._run.task,
            answers,
            step=subtask.description,
            expected=subtask.expected_output,
        )
        if result := await scheduler.run(subtask.id, self._worker, task):
            subtask.result, subtask.completed = result.output, True
        elif isinstance(error := scheduler.errors[subtask.id], ConfigurationError):
            raise error
        else:
            subtask.error = str(error)


def _planner(agent: Paladin) -> Paladin:
    limit = agent.max_loops.limit
    helpers = [_name(each) for each in (*agent.tools, *agent.handoffs)]
    prompt = prompts.PLAN.format(limit=limit)
    if helpers:
        prompt += prompts.PLAN_TOOLS.format(names=", ".join(helpers))
    return decider(agent, "planner", prompt, plan_type(limit), limit=limit, tools=[*helpers])


def _name(tool: Any) -> str:
    if isinstance(tool, str):
        return tool
    return str(getattr(tool, "__name__", None) or getattr(tool, "name", type(tool).__name__))


def _heading(subtask: Subtask) -> str:
    # Records match on this, so it holds no words of ours.
    return f"{subtask.id}. {subtask.description}"


# A plan as a model writes it. These have no docstrings, which would go into the schema.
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


def sound_by_construction(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """A plan's schema, narrowed so that step n has the id n and can need only those before it.

    It is for a grammar, since few services take `prefixItems`. Any other schema stays as it is.
    """
    limit = schema.get("properties", {}).get("steps", {}).get("maxItems")
    if limit not in range(1, MAX_SUBTASKS + 1) or schema != answer_type(plan_type(limit)).schema:
        return schema
    step = Step.model_json_schema()

    def numbered(id: int) -> dict[str, Any]:
        needs = {"type": "array", "items": {"enum": [*range(1, id)] or [0]}, "maxItems": id - 1}
        return step | {"properties": step["properties"] | {"id": {"const": id}, "needs": needs}}

    steps = {"prefixItems": [*map(numbered, range(1, limit + 1))], "maxItems": limit}
    return {**schema, "properties": {"steps": {"type": "array", "minItems": 1, **steps}}}
