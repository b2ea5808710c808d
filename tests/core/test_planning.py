import asyncio
import json

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.teams import Gated, member, plan, task_in, tasks_of


def planner(*steps, **options):
    return member("p", *steps, **{"max_loops": "auto", **options})


def test_subtasks_get_their_prerequisites_results_and_a_last_step_answers():
    agent = planner(plan([], [], [2]), "one", "two", "three", "Done.")
    result = pal.run(agent, "Go.")
    assert result.output == "Done."
    assert [(s.id, s.result, s.completed) for s in result.plan.subtasks] == [
        ("1", "one", True),
        ("2", "two", True),
        ("3", "three", True),
    ]
    assert (result.plan.original_task, result.plan.dependencies) == ("Go.", {"3": ["2"]})
    third, last = tasks_of(agent)[3:]
    assert "two" in third
    assert "one" not in third
    assert all(word in last for word in ("one", "two", "three", "Go."))
    assert result.loop_count == 5


def test_independent_subtasks_run_together():
    both, asked = asyncio.Barrier(2), []

    async def gate():
        asked.append(1)
        if len(asked) in (2, 3):
            await both.wait()

    assert pal.run(planner(plan([], []), gate=gate, timeout=30), "Go.").stop_reason == "Completed"


def test_only_subtasks_have_the_tools_and_only_the_answer_has_the_output_type():
    def double(n: int):
        return n * 2

    steps = plan([]), call("double", n=4), "8", '{"value": 8}'
    agent = planner(*steps, tools=[double], output=int)
    assert pal.run(agent, "Go.").value == 8
    assert [bool(request.tools) for request in agent.model.requests] == [False, True, True, False]
    assert agent.model.requests[1].output_schema is None


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (plan([2], [1]), "cycle"),
        (plan([1]), "cycle"),
        (plan([7]), "step 7"),
        (plan([], [], []), "at most 2"),
        (plan(), "at least 1"),
        (json.dumps({"steps": json.loads(plan([]))["steps"] * 2}), "two steps have the id 1"),
        ("First I will think.", "Invalid JSON"),
    ],
)
def test_a_bad_plan_goes_back_once_with_the_reason(bad, reason):
    agent = planner(bad, plan([]), max_loops=pal.MaxLoops.auto(2))
    assert pal.run(agent, "Go.").plan.subtask_count() == 1
    assert reason in agent.model.requests[1].turn[-1].content

    agent = planner(bad, bad, max_loops=pal.MaxLoops.auto(2))
    with pytest.raises(pal.ExecutionError, match=reason):
        pal.run(agent, "Go.")
    assert len(agent.model.requests) == 2


def test_a_step_that_needs_step_zero_needs_only_the_task():
    assert pal.run(planner(plan([0], [0, 1])), "Go.").plan.dependencies == {"2": ["1"]}


def test_what_depends_on_a_failed_subtask_does_not_run():
    agent = planner(plan([], [], [1], [3]), pal.LlmError("Down."), "two", "Partly done.")
    result = pal.run(agent, "Go.")
    assert [s.completed for s in result.plan.subtasks] == [False, True, False, False]
    assert result.plan.subtasks[0].error == "Down."
    assert "subtask 1" in result.plan.subtasks[2].error
    assert result.output == "Partly done."
    assert tasks_of(agent)[-1].count("no result") == 3


def test_no_answer_is_written_when_every_subtask_fails():
    with pytest.raises(pal.LlmError, match="No subtask succeeded") as raised:
        pal.run(planner(plan([]), pal.LlmError("Down.")), "Go.")
    assert raised.value.result.plan.subtasks[0].error == "Down."


def test_a_timeout_keeps_the_plan_so_far():
    async def gate():
        await asyncio.sleep(60 * (len(model.requests) == 2))

    model = Gated(plan([], [1]), "one", gate=gate)
    agent = pal.Paladin(system_prompt="Plan.", model=model, max_loops="auto", timeout=1.5)
    result = pal.run(agent, "Go.")
    assert result.stop_reason == "Timeout"
    assert [s.result for s in result.plan.subtasks] == ["one", None]


def test_the_answer_streams_as_the_runs_own_text():
    chunks = list(pal.stream(planner(plan([]), "hidden", "All done."), "Go."))
    assert [chunk.text for chunk in chunks] == ["All ", "done.", ""]


def test_only_the_task_and_the_answer_are_remembered():
    agent = planner(plan([]), "one", "First.", plan([]), memory=True)
    pal.run(agent, "Go.")
    pal.run(agent, "Again.")
    for request in agent.model.requests[3:]:
        assert [[m.content for m in turn] for turn in request.history] == [["Go.", "First."]]


async def test_a_services_one_conversation_is_not_given_the_subtasks():
    garrison = pal.InMemoryGarrison()
    service = pal.PaladinExecutionService(ScriptedLlm(plan([]), "one", "Done."), garrison=garrison)
    await service.execute(pal.Paladin(system_prompt="Plan.", max_loops="auto"), "Go.")
    assert [e.message.content for e in await garrison.recall_recent()] == ["Go.", "Done."]


def test_subtasks_are_told_of_the_variables(namespace):
    namespace["sizes"] = [3, 4]
    agent = planner(plan([]), tools="python")
    pal.run(agent, "Sum `sizes`.")
    assert task_in(agent.model.requests[1]).count("`sizes` is") == 1


def test_a_plan_too_large_is_refused_before_any_request():
    with pytest.raises(pal.ConfigurationError, match="at most 100 subtasks"):
        pal.run(planner(max_loops=pal.MaxLoops.auto(101)), "Go.")
