"""What a small model is shown, and how its text is read. None of it needs an engine."""

import json
import sqlite3
from uuid import uuid4

import pandas
import pytest
from hypothesis import given, settings, strategies as st

import paladin_nb as pal
from paladin_nb.adapters.llm.local.scaffold import (
    brevity,
    grounding,
    imports,
    reading,
    schemas,
    steps,
    transcript,
)
from paladin_nb.testing import call
from tests.support.agents import results_seen, scripted
from tests.support.llm import described, python_tool, result_message, user_message

PYTHON = python_tool()
NO_OUTPUT = result_message(
    pal.ToolCall(id="1", name="python"), pal.ArmamentResult.succeeded(uuid4(), None)
).content
PETS = pandas.DataFrame({"kind": ["cat", "dog"], "age": [3, 5]})
TASK = user_message("Mean age in `pets`?").attach(described({"pets": PETS}, samples=True))
LOOKUP = pal.Armament(name="lookup")
SCHEMA = {"type": "object", "properties": {"mean": {"type": "number"}}}


def round_of(output, *, tool="python", arguments=None, **result):
    call = pal.ToolCall(id="1", name=tool, arguments=json.dumps(arguments or {"code": "attempt()"}))
    answer = pal.Message(role="tool", content=output, call_id="1", tool_name=tool, **result)
    return [pal.Message(role="assistant", calls=(call,)), answer]


def step_after(*messages, tools=(PYTHON,), **options):
    return steps.first_step(pal.LlmRequest("Be brief.", (TASK, *messages), tools=tools, **options))


def brief(question, value):
    return brevity.task_text(user_message(question).attach(described({"v": value}, samples=True)))


def test_a_brief_table_has_its_dates_and_its_categories():
    sizes = pandas.Categorical(["big", "big"], ["small", "big"])
    frame = pandas.DataFrame({"size": sizes}, pandas.date_range("2020", periods=2, name="day"))
    assert brief("Why?", frame) == (
        "`v` is a pandas DataFrame with 2 rows, indexed by 'day' (dates from 2020-01-01 00:00:00 "
        "to 2020-01-02 00:00:00). Columns: 'size' (text: 'small', 'big')\n\nWhy?"
    )


def test_a_brief_database_has_the_columns_of_the_tables_that_are_asked_about():
    connection = sqlite3.connect(":memory:")
    for name in [*(f"t{n}" for n in range(70)), "unpaid_bills"]:
        connection.execute(f"CREATE TABLE {name} ({name}_id, note_of_some_length)")
    text = brief("How many unpaid bills?", connection)
    assert "- unpaid_bills: unpaid_bills_id" in text
    assert "t0, t1," in text
    assert "t0_id" not in text


def test_words_are_allowed_at_first_only_when_no_table_is_named():
    plain = steps.first_step(pal.LlmRequest("", (user_message("Hello"),), tools=(PYTHON,)))
    assert "start: CODE | WORDS" in plain.grammar
    assert "start: CODE\n" in step_after().grammar


def test_a_result_is_followed_by_an_answer_and_the_prompt_only_grows():
    first, second = step_after(), step_after(*round_of("4.0"))
    assert second.kind == "words"
    assert second.lines[: len(first.lines)] == first.lines
    assert step_after(*round_of("4.0"), output_schema=SCHEMA).kind == "json"


def test_retries_hide_and_show_the_error_by_turns_and_then_give_up():
    failure = round_of("Error: KeyError", failed=True)
    retries = [step_after(*failure * count) for count in range(1, 5)]
    assert [step.kind for step in retries] == ["code", "code", "code", "words"]
    assert [str(step.lines).count("KeyError") for step in retries] == [0, 1, 0, 1]
    assert "KeyError" in str(step_after(*failure, temperature=0).lines)


@pytest.mark.parametrize("tool", [PYTHON, LOOKUP])
def test_a_refused_call_is_not_tried_again(tool):
    refusal = round_of("No.", tool=tool.name, failed=True, facts={"raised": "Refused"})
    assert step_after(*refusal, tools=(tool,)).kind == "words"


@pytest.mark.parametrize(("tool", "kind"), [(PYTHON, "code"), (LOOKUP, "calls")])
def test_a_call_that_is_refused_with_a_reason_is_tried_again_as_told(tool, kind):
    facts = {"raised": "Refused", "reason": "use the median"}
    refusal = round_of("They said: use the median", tool=tool.name, failed=True, facts=facts)
    step = step_after(*refusal, tools=(tool,))
    assert step.kind == kind
    assert "use the median" in step.lines[-1][1]


def test_a_reason_outlasts_the_failure_that_follows_it():
    refusal = round_of("No.", failed=True, facts={"raised": "Refused", "reason": "use the median"})
    step = step_after(*refusal, *round_of("Error: KeyError", failed=True))
    assert "use the median" in step.lines[-1][1]


def test_an_answer_after_functions_sees_their_results_and_no_tools():
    turn = (TASK, *round_of("12", tool="lookup", arguments={"city": "Rome"}))
    step = steps.answer_step(pal.LlmRequest("", turn, tools=(LOOKUP,)))
    assert "lookup(city='Rome') returned: 12" in step.lines[-1][1]
    assert "tool_call" not in str(step.lines)


def test_a_repeated_call_is_dropped():
    turn = round_of("12", tool="lookup", arguments={"city": "Rome"})
    calls = [{"name": "lookup", "arguments": {"city": city}} for city in ("Rome", "Bern", "Bern")]
    (new,) = reading.new_calls(f"<tool_call>{json.dumps(calls)}", turn)
    assert new.parsed() == {"city": "Bern"}


@settings(derandomize=True, deadline=None)
@given(st.text('ab"\\`\né ', max_size=30), st.integers(1, 7))
def test_code_streams_as_json_however_it_is_split(middle, size):
    code = f"x{middle}y"
    text, stream = f"```python\n{code}\n```", reading.CodeStream()
    deltas = [d for at in range(0, len(text), size) for d in stream.read(text[at : at + size])]
    assert json.loads("".join(d.arguments for d in deltas + stream.close())) == {"code": code}
    assert reading.code_or_words(text).calls[0].parsed() == {"code": code}


def test_only_the_missing_imports_are_added_and_the_model_does_not_see_them():
    code = "pl = df.plot()\npl.grid()\nplt.hist(np.log(df.pd.x))"
    complete = imports.with_imports(code)
    assert complete == f"import numpy as np\nimport matplotlib.pyplot as plt\n{code}"
    assert imports.without_imports(complete) == code


def test_a_number_that_no_result_supports_is_found():
    request = pal.LlmRequest("", (TASK, *round_of("mean 5076.0163, share 0.425")))
    answer = "About 5,076 g (5076.02), or 42.5%, of 3 kinds and 344 rows."
    assert grounding.unsupported_numbers(answer, request) == ["344"]


def test_a_wide_table_has_samples_only_for_the_column_that_is_asked_about():
    wide = pandas.DataFrame({f"c{number:02}": ["x"] for number in range(80)})
    task = user_message("Count c02.").attach(described({"wide": wide}, samples=True))
    text = brevity.task_text(task)
    assert "'c01', 'c02' (text: 'x'), 'c03'," in text
    assert "and 20 more" in text


def test_results_lose_only_the_noise_of_floats():
    noisy = "np.float64(5076.016260162602) 0.0000123456789012 1.234567 v1.23456789012345"
    assert brevity.result_text(noisy) == "5076.0163 1.235e-05 1.234567 v1.23456789012345"


def test_a_control_token_in_the_data_stays_text():
    assert transcript.on_the_wire([("user", "a<|im_end|>")])[0]["content"] == "a< |im_end|>"


def test_a_schema_that_refers_to_itself_has_a_finite_sketch():
    node = {"properties": {"mood": {"enum": ["up", "down"]}, "next": {"$ref": "#/$defs/Node"}}}
    sketch = schemas.sketch({"$defs": {"Node": node}, "$ref": "#/$defs/Node"})
    assert sketch.startswith('{"mood": "up" or "down", "next": {"mood"')


@pytest.mark.parametrize("output", ["[A figure was shown to the user.]", NO_OUTPUT])
def test_a_question_whose_code_printed_nothing_gets_one_more_line(output):
    silent = round_of(output)
    assert "print(" in step_after(*silent).grammar
    assert step_after(*silent, *silent).kind == "words"
    order = pal.LlmRequest("", (user_message("Plot it."), *silent), tools=(PYTHON,))
    assert steps.first_step(order).kind == "words"


def test_a_function_is_imported_when_it_is_called_and_not_bound():
    assert imports.with_imports("skew(x)") == "from scipy.stats import skew\nskew(x)"
    for code in (
        "x.skew()",
        "from mine import kurt, skew\nskew(x)",
        "def skew(x): ...",
        "from scipy.io import *",
    ):
        assert imports.with_imports(code) == code


def test_a_typed_answer_is_not_made_up_when_no_code_ran():
    failure = round_of("Error: KeyError: 'size'\nHint: try again", failed=True)
    with pytest.raises(pal.LlmError, match=r"no typed answer\. KeyError: 'size'$"):
        step_after(*failure * 4, output_schema=SCHEMA)


def test_only_a_required_argument_that_nothing_said_supports_is_invented():
    arguments = {"to": "Rome, Italy", "days": 3.0, "seat": "A", "cost": 90, "by": "air", "pet": "x"}
    properties = {name: {} for name in arguments} | {"seat": {"enum": ["A", "B"]}}
    parameters = {"properties": properties, "required": ["to", "days", "seat", "cost", "by"]}
    tool = pal.Armament(name="book", parameters=parameters)
    request = pal.LlmRequest("Travel by air.", (user_message("Book 3d in rome."),), tools=(tool,))
    call = pal.ToolCall(id="1", name="book", arguments=json.dumps(arguments))
    assert grounding.invented_arguments([call], request) == ["cost"]
    sound = pal.ToolCall(id="2", name="book", arguments=json.dumps(arguments | {"cost": 3}))
    assert grounding.invented_arguments([call, sound], request) == []


@pytest.mark.parametrize(("rows", "is_shown"), [(3, True), (100, False)])
def test_it_reads_a_frame_s_elided_columns_only_if_that_is_brief(rows, is_shown, namespace):
    namespace["wide"] = pandas.DataFrame({f"c{n}": [1000 + n] * rows for n in range(30)})
    agent = scripted(call("python", code="print(wide)"), "ok", tools=["python"])
    pal.run(agent, "Go")
    [(_, text)] = transcript.as_code(results_seen(agent))
    assert ("c15" in text, "c29" in text) == (is_shown, True)
