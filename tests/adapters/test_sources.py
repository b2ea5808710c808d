import json
from dataclasses import dataclass
from functools import cache

import pytest

from tests.support.descriptions import sent, text_of


@cache
def half(n):
    return 1 / n  # The culprit.


@dataclass
class Order:
    quantity: int = 3


def raised(function, *arguments):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        function(*arguments)
    return caught.value


def test_a_function_and_a_class_have_their_source():
    assert text_of(half).endswith("@cache\ndef half(n):\n    return 1 / n  # The culprit.")
    assert "quantity: int = 3" in text_of(Order)
    assert "The culprit" in sent("Why is `half(0)` wrong?", variables={"half": half}).content


def test_a_library_s_function_has_only_its_signature_and_purpose():
    text = text_of(json.loads)
    assert "from json" in text
    assert "loads(s, *," in text
    assert len(text) < 500
    assert "len(obj, /)" in text_of(len)


def test_a_function_with_no_source_says_so_and_a_schema_has_no_default():
    exec("def f(a='private'): 'Does it.'", made := {})
    assert text_of(made["f"]).endswith("not at hand. In outline:\nf(a='private')\nDoes it.")
    assert "private" not in text_of(made["f"], "schema")


def test_a_long_source_says_what_was_left_out():
    from tests.support.kernel import Kernel

    assert len(text := text_of(Kernel)) <= 2500
    assert text.endswith("more characters are left out.)")


def test_an_error_has_its_traceback_and_causes_but_no_path():
    def outer():
        try:
            half(0)
        except ZeroDivisionError as error:
            raise ValueError("pri" + "vate") from error

    text = text_of(error := raised(outer))
    assert text.index("return 1 / n") < text.index("ZeroDivisionError") < text.index(": private")
    assert ".py" not in text
    assert "return 1 / n" in (schema := text_of(error, "schema"))
    assert "private" not in schema


@pytest.mark.parametrize(
    ("error", "end"),
    [
        (ValueError("never raised"), "ValueError: never raised"),
        (raised(compile, "1 +* 2", "/far/a.py", "exec"), "invalid syntax, in line 1: 1 +* 2"),
        (ExceptionGroup("both", [KeyError(1), OSError("two")]), "KeyError: 1\n  - OSError: two"),
        (raised(json.loads, "!"), "inside json\nJSONDecodeError: Expecting value: line 1 column 1"),
    ],
)
def test_each_kind_of_error_has_its_message(error, end):
    assert end in text_of(error)


def test_an_endless_recursion_is_brief():
    def again():
        again()

    assert text_of(raised(again)).count("in again") == 1
