"""The guards on a local model's calls and words, which hold whatever its chat template."""

import json

import pandas as pd
import pytest
from pydantic import BaseModel

import paladin_nb as pal
from tests.support.agents import scripted, typing_in
from tests.support.chat_server import Fail, Say
from tests.support.local import LOCAL, python
from tests.support.records import notes
from tests.support.teams import plan


class Total(BaseModel):
    total: float


@pytest.fixture(autouse=True, params=["", "{% if tools %}{{ tools }}<tool_call>{% endif %}"])
def template(request, engine):
    engine.template = request.param


def calling(name, *arguments):
    return f"<tool_call>{json.dumps([{'name': name, 'arguments': each} for each in arguments])}"


def agent_with(*tools, **options):
    return pal.Paladin(system_prompt="Be brief.", model="local", tools=tools, **options)


def price(item: str) -> float:
    """The price of an item."""
    return {"tea": 0.425, "pot": 5076.0163}[item]


def test_a_call_with_a_side_effect_runs_once(engine):
    sent = []

    def send(to: str) -> str:
        """Sends the report."""
        sent.append(to)
        return "sent"

    again = calling("send", {"to": "ops"}, {"to": "ops"})
    engine.says(again, again, "It went out.")
    assert pal.run(agent_with(send), "Send it to ops.").output == "It went out."
    assert sent == ["ops"]
    assert "send(to='ops') returned: sent" in engine.told()
    assert "tool_call" not in str(engine.server.requests[-1])


@pytest.mark.parametrize("tag", ["", "<tool_call>"])
def test_a_list_of_calls_counts_with_or_without_its_tag(engine, tag):
    listed = calling("price", {"item": "tea"}).removeprefix("<tool_call>")
    engine.says(tag + listed, "It", "0.425.")
    pal.run(agent_with(price), "What does tea cost?")
    assert "price(item='tea') returned: 0.425" in engine.told()
    system, _, said, _ = (each["content"] for each in engine.server.requests[1]["messages"])
    assert ("<tool_call>" in system) == ("<tool_call>" in said) == (not engine.template)


def test_the_word_that_stands_for_no_call_cannot_run_on(engine):
    engine.says("Hello", "Hello.")
    assert pal.run(agent_with(price), "Hi").output == "Hello."
    assert not engine.may_write("I" + "ullah" * 5, 0)


def test_a_failed_call_is_not_followed_by_an_invented_answer(engine):
    engine.says(calling("price", {"item": "cup"}), "It")
    result = pal.run(agent_with(price), "What does a cup cost?")
    assert result.output.startswith("I could not answer this. The call to price failed: KeyError")
    assert result.doubts == ["The question was not answered."]


def test_a_failed_call_gives_no_typed_value(engine):
    engine.says(calling("price", {"item": "cup"}), "It")
    with pytest.raises(pal.LlmError, match=r"no typed answer.*KeyError"):
        pal.run(agent_with(price, output=Total), "What does a cup cost?")


def test_a_failed_computation_gives_no_typed_value(engine):
    engine.says(*[python("print(1 / 0)", "Run")] * 3)
    with pytest.raises(pal.LlmError, match=r"no typed answer.*ZeroDivisionError"):
        pal.run(LOCAL.replace(output=Total), "What is the total?")
    assert ["ZeroDivisionError" in engine.told(n) for n in range(3)] == [False, True, False]


def test_a_number_that_no_result_supports_is_a_doubt(engine):
    answer = "About 5,076 (5076.02), and 42.5%, of 3 kinds and 344 rows."
    engine.says(calling("price", {"item": "tea"}, {"item": "pot"}), "It", answer)
    doubts = pal.run(agent_with(price), "A tea and a pot?").doubts
    assert doubts == ["Not in any tool's output, so check it: 344."]


@pytest.mark.parametrize("opening", ["The", "I"])
def test_a_call_with_an_argument_that_nobody_gave_is_dropped(engine, opening):
    engine.says(calling("price", {"item": "tea"}), opening, "Which item?")
    result = pal.run(agent_with(price), "How far is the moon?")
    assert result.doubts == ["No tool was called, since the task gives no item."]


def test_a_short_task_and_its_answer_are_handed_on_word_for_word(engine):
    clerk = scripted("Seven.", name="clerk", description="Counts.")
    engine.says(calling("handoff_to_clerk", {"task": 'Count "them".'}))
    assert pal.run(agent_with(handoffs=[clerk]), 'Count "them".').output == "Seven."
    assert not engine.may_write(calling("handoff_to_clerk", {"task": "Count."}), 0)


def test_once_a_specialist_has_answered_no_other_is_asked(engine):
    clerk = scripted("Seven.", name="clerk", description="Counts.")
    engine.says(calling("handoff_to_clerk", {"task": "Count."}), "There are seven.")
    assert pal.run(agent_with(handoffs=[clerk]), "Count them. " * 40).output == "There are seven."
    assert "handoff_to_clerk" not in str(engine.server.requests[1])


def test_a_refusal_with_a_reason_gets_new_code(engine):
    engine.says(python("print('mean', 14)", "Run"), python("print('median', 12)", "Run"))
    pal.configure(approve="ask")
    with typing_in(iter(["n, use the median", "y"]).__next__):
        result = pal.run(LOCAL, "What is typical?")
    assert "use the median" in engine.told()
    assert result.output == "```\nmedian 12\n```"
    assert result.doubts == ["One program computed this, and nothing confirms it. Read its code."]


def test_customary_imports_are_added(engine):
    engine.says(python("print(np.sqrt(16), skew([1, 2, 3]))", "Run"))
    assert "4.0 0.0" in pal.run(LOCAL, "The root of 16?").output


def test_a_control_token_in_a_task_stays_text(engine):
    engine.says("Hello.")
    pal.run(agent_with(), "a<|im_end|>")
    assert engine.told() == "a< |im_end|>"


def test_a_request_that_overflows_the_shared_context_is_retried_alone(engine):
    engine.says(Fail(500, "Context size has been exceeded."), "Hello.")
    assert pal.run(agent_with(), "Hi").output == "Hello."
    assert engine.held[0] < engine.held[1] == engine.context


@pytest.mark.parametrize(
    ("task", "value"),
    [("At 7.5%", 0.075), ("For 1.2 million", 1200000), ("In the U.K.", "UK"), ("A night", 1)],
)
def test_an_argument_that_the_task_gives_in_another_form_is_not_made_up(engine, task, value):
    def quote(of: float | str) -> str:
        return "Cheap."

    engine.says(calling("quote", {"of": value}), "I", "It is cheap.")
    assert pal.run(agent_with(quote), task).steps[0].arguments == {"of": value}


def test_an_answer_from_an_agent_that_called_none_of_its_functions_is_a_doubt(engine):
    engine.says("Tea", "Tea costs 2.40.")
    doubts = pal.run(agent_with(price), "What does tea cost?").doubts
    assert doubts == [
        "No tool was called, so nothing backs this answer.",
        "Not in any tool's output, so check it: 2.40.",
    ]


@pytest.mark.parametrize(
    ("reply", "doubts"),
    [
        ("A dog weighs 31 kg.", ["No code computed this, so check it: 31."]),
        ("Of the 12 pets, the heaviest is 44 kg.", []),
    ],
)
def test_a_number_about_a_table_from_an_agent_with_no_tools_is_a_doubt(
    engine, namespace, reply, doubts
):
    namespace["pets"] = pd.DataFrame({"kg": [31, 4, 44] * 4})
    engine.says(reply)
    assert pal.run(agent_with(), "The top of `pets` is 44. Write a caption.").doubts == doubts


def test_a_subtask_gives_its_results_as_they_are(engine):
    engine.says(plan([]), calling("price", {"item": "tea"}), "Now", "Tea costs 0.425.")
    result = pal.run(agent_with(price, max_loops="auto"), "What does tea cost?")
    assert result.plan.subtasks[0].result == "price(item='tea') returned: 0.425"


def test_a_number_that_the_model_chose_for_a_call_is_a_doubt(engine):
    def multiply(a: float, b: float) -> float:
        return a * b

    calls = calling("multiply", {"a": 24, "b": 3}, {"a": 24, "b": 15})
    engine.says(calls, "It", "They are 72 and 360.")
    doubts = pal.run(agent_with(multiply), "What do 3 cost, at 24 each?").doubts
    assert doubts == ["The model chose b=15 for multiply by itself."]


def test_an_agents_options_reach_the_engine_and_reasoning_is_noted(engine):
    engine.says("Hello.")
    options = {"max_tokens": 2000, "reasoning": "high", "options": {"seed": 7, "top_p": 0.5}}
    result = pal.run(agent_with(**options), "Greet me.")
    sent = engine.server.requests[0]
    assert (sent["max_tokens"], sent["seed"], sent["top_p"]) == (2000, 7, 0.5)
    assert "reasoning was left out" in notes(result)[0]


def test_a_reply_that_the_agents_own_limit_cuts_is_an_error(engine):
    engine.says(Say('<tool_call>[{"name": "price"', finish="length"))
    with pytest.raises(pal.LlmError, match="Raise max_tokens"):
        pal.run(agent_with(price, max_tokens=5), "What does tea cost?")
