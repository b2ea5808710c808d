import pytest

import paladin_nb as pal
from paladin_nb.adapters.llm.local import grammars, prompts, schemas
from tests.support.local import allows, python, sql


@pytest.mark.parametrize(
    ("answer", "is_allowed"), [("The sum in due.csv is 1.5.", True), ("One. Two.", False)]
)
def test_a_file_s_name_does_not_end_a_sentence(answer, is_allowed):
    assert allows(grammars.answer(1), answer) == is_allowed


@pytest.mark.parametrize(
    ("reply", "is_allowed"),
    [
        (sql("SELECT größe\nFROM t"), True),
        (sql("DROP TABLE t"), False),
        (sql("SELECT 1; SELECT 2"), False),
        (sql("SELECT 1 -- one"), False),
        (python("a = 1\nif a:\n    b = 2", "Chart"), True),
        (python("# First", "Chart"), False),
        ("Chat", True),
        ("It is 7.", False),
    ],
)
def test_a_program_is_one_query_or_a_few_lines_with_no_comments(reply, is_allowed):
    grammar = grammars.program({"Query": "SQL", "Chart": "pandas"}, [prompts.CHAT])
    assert allows(grammar, reply) == is_allowed


def test_a_call_or_a_refusal_may_open_a_reply():
    assert allows(grammars.call_or_not(), "<tool_call>")
    assert not allows(grammars.call_or_not(), "Sure")


def test_a_call_may_take_the_arguments_of_any_of_its_schema_s_alternatives():
    forms = [{"properties": {n: {"type": "integer"}}, "required": [n]} for n in ("id", "row")]
    tool = pal.Armament(name="get", description="Gets.", parameters={"anyOf": forms})
    grammar = grammars.calls([tool], or_python=False)
    calls = [f'[{{"name": "get", "arguments": {{"{n}": 1}}}}]' for n in ("id", "row", "other")]
    assert [allows(grammar, call) for call in calls] == [True, True, False]


def test_a_schema_that_refers_to_itself_has_a_finite_sketch():
    node = {"properties": {"mood": {"enum": ["up", "down"]}, "next": {"$ref": "#/$defs/Node"}}}
    sketch = schemas.sketch({"$defs": {"Node": node}, "$ref": "#/$defs/Node"})
    assert sketch.startswith('{"mood": "up" or "down", "next": {"mood"')
