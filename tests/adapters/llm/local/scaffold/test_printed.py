"""A typed answer is read from the output of the model's code."""

import json
from dataclasses import replace
from uuid import uuid4

import numpy
import pandas
import pytest

import paladin_nb as pal
from paladin_nb.adapters.llm.local.scaffold import printed, steps
from tests.support.llm import image, python_tool, result_message, user_message

PYTHON = python_tool()
CALL = pal.ToolCall(id="1", name="python", arguments='{"code": "attempt()"}')


def after(output, hints=(), images=(), **fields):
    kinds = {
        name: {"type": kind} if isinstance(kind, str) else kind for name, kind in fields.items()
    }
    result = pal.ArmamentResult(
        call_id=uuid4(), success=True, printed=output, hints=hints, images=images
    )
    turn = (
        user_message("How many?"),
        pal.Message(role="assistant", calls=(CALL,)),
        result_message(CALL, result),
    )
    schema = {"type": "object", "properties": kinds}
    return pal.LlmRequest("", turn, tools=(PYTHON,), output_schema=schema)


def test_each_field_takes_its_type():
    output = "n: 3.0\nshare: 1.5e-05\nname: a: b\nok: Yes\n"
    request = after(output, n="integer", share="number", name="string", ok="boolean")
    assert printed.answer(request) == '{"n": 3, "share": 1.5e-05, "name": "a: b", "ok": true}'


def test_a_number_keeps_every_digit_and_a_note_is_no_part_of_it():
    request = after("x: 0.12345678901234567\n", ["Note: this replaced `x`."], x="number")
    assert json.loads(printed.answer(request)) == {"x": 0.12345678901234567}


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("x: 1e999", "number"),
        ("x: 2.5", "integer"),
        ("x: perhaps", "boolean"),
        ("y: 2", "number"),
        ("x: two\nlines", "string"),
        ("x: up", {"type": "string", "enum": ["UP", "DOWN"]}),
    ],
)
def test_what_does_not_fit_is_left_to_the_model(output, kind):
    request = printed.checked(after(output, x=kind))
    assert printed.answer(request) == ""
    assert steps.first_step(request).kind == "json"


@pytest.mark.parametrize(
    "text", ["0    1\nName: a, dtype: int64", "<bound method Series.mean>", "nan", "TtestResult(1)"]
)
def test_what_is_no_value_for_a_field_leads_to_new_code(text):
    step = steps.first_step(printed.checked(after(f"x: {text}", x="number")))
    assert (step.kind, step.tries) == ("code", 1)


@pytest.mark.parametrize("count", [1, 2])
def test_a_figure_is_no_part_of_the_answer(count):
    figures = (image(""),) * count
    assert printed.answer(after("x: 2.5\n", images=figures, x="number")) == '{"x": 2.5}'


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (["Oslo", "Lima"], "Oslo, Lima"),
        ([numpy.int64(3), 4.5], "3, 4.5"),
        ([], ""),
        (pandas.Series(["Oslo", "Lima"], dtype="string").unique(), "Oslo, Lima"),
        (pandas.Index([4, 7], name="row"), "4, 7"),
        (numpy.array(["Oslo", "Lima"]), "['Oslo' 'Lima']"),
        ([[1], [2]], "[[1], [2]]"),
        ("[draft] one", "[draft] one"),
    ],
)
def test_a_list_for_a_text_field_is_written_as_text(value, text):
    request = printed.checked(after(f"x: {value}\n", x="string"))
    assert json.loads(printed.answer(request)) == {"x": text}


@pytest.mark.parametrize(("kind", "expected"), [("string", '{"x": "nan"}'), ("number", "")])
def test_a_nan_that_keeps_coming_is_taken_as_text_and_never_as_a_number(kind, expected):
    once = after("x: nan\n", x=kind)
    thrice = printed.checked(replace(once, turn=once.turn + once.turn[1:] * 2))
    assert [each.failed for each in thrice.turn[2::2]] == [True, True, not expected]
    assert printed.answer(thrice) == expected
