import json
from uuid import UUID

import pytest

import paladin_nb as pal

CALL_ID = "0c9a4d1e-5b7f-4c2a-8e63-1f0d7a9b3c55"
PLAN = {
    "original_task": "Bake",
    "subtasks": [
        {
            "id": "a",
            "description": "Mix",
            "expected_output": "Dough",
            "result": None,
            "completed": False,
        }
    ],
    "dependencies": {"a": []},
    "max_subtasks": 1,
}
HOP = {"from_agent": "a", "to_agent": "b", "task": "Weigh", "result": None, "depth": 1}
RESULT = {"output": "Bread", "token_count": 9, "execution_time_ms": 5, "loop_count": 1}


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        *(
            (pal.PaladinResult, {**RESULT, "stop_reason": reason})
            for reason in ("Completed", {"StopWord": "END"}, "MaxLoops", "Timeout")
        ),
        (
            pal.PaladinResult,
            {**RESULT, "stop_reason": "Completed", "plan": PLAN, "handoff_history": [HOP]},
        ),
        (pal.PaladinResult, {**RESULT, "stop_reason": "Completed", "from_a_later_release": 1}),
        (pal.MaxLoops, {"Fixed": 3}),
        (pal.MaxLoops, {"Auto": {"max_subtasks": 4}}),
        (pal.PaladinStreamChunk, {"text": "Br", "is_final": False, "metadata": None}),
        (
            pal.PaladinStreamChunk,
            {"text": "", "is_final": True, "metadata": {"tokens": None, "loop_count": 2}},
        ),
        (
            pal.Armament,
            {"name": "oven", "description": "Heat", "parameters": {}, "required_params": ["c"]},
        ),
        (pal.ArmamentCall, {"tool_name": "oven", "arguments": {"c": 220}, "call_id": CALL_ID}),
        (
            pal.ArmamentResult,
            {
                "call_id": CALL_ID,
                "success": True,
                "output": {"c": 1},
                "error": None,
                "execution_time_ms": 2,
            },
        ),
    ],
)
def test_json_round_trips_unchanged(kind, data):
    assert json.loads(kind.model_validate_json(json.dumps(data)).model_dump_json()) == data


def test_a_result_defaults_to_empty_and_completed():
    result = pal.PaladinResult()
    assert (result.output, result.token_count, result.stop_reason) == ("", 0, "Completed")
    assert (result.has_plan(), result.has_handoffs(), result.handoff_count()) == (False, False, 0)


def test_stop_reasons_compare_by_value_and_know_their_kind():
    word = pal.StopReason.stop_word("END")
    assert word == pal.StopReason.stop_word("END") != pal.StopReason.stop_word("FIN")
    reasons = [pal.StopReason.COMPLETED, word, pal.StopReason.MAX_LOOPS, pal.StopReason.TIMEOUT]
    assert [each.is_successful() for each in reasons] == [True, True, False, False]
    assert [each.is_limit() for each in reasons] == [False, False, True, True]


def test_an_unknown_stop_reason_is_refused():
    with pytest.raises(ValueError, match="not a stop reason"):
        pal.PaladinResult(stop_reason="Bored")


def test_max_loops_reads_a_bare_number_and_auto():
    assert pal.MaxLoops.model_validate(5).model_dump() == {"Fixed": 5}
    assert pal.MaxLoops.model_validate("auto").model_dump() == {"Auto": {"max_subtasks": 10}}


def test_a_full_plan_refuses_another_subtask():
    plan = pal.TaskPlan(**PLAN)
    with pytest.raises(pal.ExecutionError, match="at most 1"):
        plan.add_subtask(pal.Subtask(id="b", description="Knead"))
    assert plan.subtask_count() == 1


def test_a_call_gets_its_own_id_and_a_result_has_a_constructor_for_each_outcome():
    one, other = pal.ArmamentCall(tool_name="a"), pal.ArmamentCall(tool_name="a")
    assert isinstance(one.call_id, UUID)
    assert one.call_id != other.call_id
    assert pal.ArmamentResult.succeeded(one.call_id, 3).success
    assert pal.ArmamentResult.failed(one.call_id, "burnt").error == "burnt"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("system_prompt", " \n"),
        ("model", "gpt-4"),
        ("model", "openai:"),
        ("model", 3),
        ("max_loops", 0),
        ("timeout", 0),
        ("timeout", float("nan")),
        ("temperature", 2.1),
        ("temperature", -0.1),
        ("stop_words", ["END", ""]),
        ("output", "int"),
        ("output", object()),
    ],
)
def test_validate_names_the_field(field, value):
    agent = pal.Paladin(**{"system_prompt": "Bake.", field: value})
    with pytest.raises(pal.ConfigurationError, match=f"^{field}") as raised:
        pal.PaladinExecutionService(lambda agent: None).validate(agent)
    assert not raised.value.is_retryable


def test_an_unknown_option_is_refused_with_the_nearest_one():
    with pytest.raises(pal.ConfigurationError, match="Did you mean 'max_loops'"):
        pal.Paladin(system_prompt="Bake.", max_loop=3)


def test_an_agent_is_frozen_and_its_repr_hides_addresses():
    agent = pal.Paladin(system_prompt="Bake.", memory="redis://:hunter2@db/0", stop_words="END")
    with pytest.raises(ValueError, match="frozen"):
        agent.name = "other"
    assert agent.replace(name="other").stop_words == ("END",)
    assert "hunter2" not in repr(agent)
