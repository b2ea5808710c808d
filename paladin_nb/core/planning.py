"""`max_loops="auto"`: ask for a plan, run its subtasks, and brief the step that answers."""

from typing import Any

from paladin_nb.core import prompts
from paladin_nb.core.agent import DEFAULT_LOOPS, Paladin
from paladin_nb.core.briefs import brief
from paladin_nb.core.chart import Arrow, Chart, Node
from paladin_nb.core.context import Run
from paladin_nb.core.crew import Crew
from paladin_nb.core.errors import ConfigurationError, ExecutionError
from paladin_nb.core.events import Event, Replied
from paladin_nb.core.graph import in_order, visit_all
from paladin_nb.core.messages import Message
from paladin_nb.core.plan import Subtask, TaskPlan
from paladin_nb.core.plan_schema import plan_type
from paladin_nb.core.ports import Start
from paladin_nb.core.results import StopReason
from paladin_nb.core.roles import decider
from paladin_nb.core.typed import answer_type

MAX_SUBTASKS = 100
PLANNER_LABEL = "(plan)"


class Planning:
    """The planned part of one turn. The plan is kept up to date in `scope.draft`."""

    def __init__(self, agent: Paladin, scope: Run, start: Start) -> None:
        self._agent, self._scope, self._start = agent, scope, start
        self._worker = agent.replace(
            max_loops=DEFAULT_LOOPS, output=None, memory=False, stop_words=()
        )

    async def prepare(self) -> Message | None:
        """Makes and runs the plan. Returns the last step's task, or None if time ran out."""
        plan = self._scope.draft.plan = await self._ask_for_plan()
        if plan is None:
            return None
        await self._carry_out(plan)
        answers = {_heading(each): each.result for each in plan.subtasks}
        return brief(prompts.PLAN_ANSWER, self._scope.task, answers)

    async def _ask_for_plan(self) -> TaskPlan | None:
        limit, task = self._agent.max_loops.limit, self._scope.task
        replies: list[str] = []

        def keep(event: Event) -> None:
            if isinstance(event, Replied):
                replies.append(event.reply.message.content)

        result = await self._start(_planner(self._agent), task, label=PLANNER_LABEL, sink=keep)
        self._scope.draft.loop_count += result.loop_count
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
        with Crew(self._scope, self._start, Chart("Plan", nodes, arrows), "continue") as crew:
            await visit_all(
                graph, lambda id: self._do(crew, subtasks[id], [subtasks[n] for n in graph[id]])
            )
        if not crew.succeeded():
            error = crew.errors[first := crew.first_failed()]
            error.args = (f"No subtask succeeded. Subtask {first} failed: {error}",)
            raise error

    async def _do(self, crew: Crew, subtask: Subtask, needs: list[Subtask]) -> None:
        if missing := [each.id for each in needs if not each.completed]:
            subtask.error = f"Not run, because subtask {missing[0]} has no result."
            crew.mark(subtask.id, "skipped", subtask.error)
            return
        answers = {_heading(each): each.result for each in needs}
        task = brief(
            prompts.SUBTASK,
            self._scope.task,
            answers,
            step=subtask.description,
            expected=subtask.expected_output,
        )
        if result := await crew.run(subtask.id, self._worker, task):
            subtask.result, subtask.completed = result.output, True
        elif isinstance(error := crew.errors[subtask.id], ConfigurationError):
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
