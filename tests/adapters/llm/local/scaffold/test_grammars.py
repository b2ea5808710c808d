"""The engine silently ignores a grammar that it cannot compile, so each is compiled here."""

import pandas
import pytest
from llguidance import LLMatcher, LLTokenizer

import paladin_nb as pal
from paladin_nb.adapters.llm.local.scaffold import grammars, steps
from tests.support.llm import described, python_tool, user_message

PYTHON = python_tool()
HANDOFF = pal.Armament(
    name="handoff_to_clerk",
    parameters={"type": "object", "properties": {"task": {"type": "string"}}, "required": ["task"]},
    source=PYTHON.source,
)


def handing_off(task):
    return steps.first_step(
        pal.LlmRequest("Route.", (user_message(task),), tools=(HANDOFF,))
    ).grammar


GRAMMARS = {
    **{f"{count} sentences": grammars.answer(count) for count in (1, 2, 3)},
    "code or words": grammars.code(or_words=True),
    "code on tables": grammars.code(or_words=False, tables=["größe", "b"]),
    "code with fields": grammars.code(or_words=False, tables=["a"], fields=['x "y"'], tries=1),
    "call or not": grammars.call_or_not(),
    "one print": grammars.one_print(),
    "first try at fields": grammars.code(or_words=False, fields=["x"]),
    "typed": grammars.typed({"type": "object", "properties": {"ok": {"type": "boolean"}}}),
    "calls or python": grammars.calls([HANDOFF], or_python=True),
    "handoff": handing_off('Say "hi"\\\n/ in `df`'),
}


@pytest.mark.parametrize("name", GRAMMARS)
def test_it_compiles(name):
    assert LLMatcher.validate_grammar(GRAMMARS[name]) == ""


def test_only_a_short_task_is_handed_on_word_for_word():
    assert '["Count them."]' in handing_off("Count them.")
    assert "Count them." not in handing_off("Count them." * 50)


@pytest.mark.parametrize(("failed", "kind"), [(False, "words"), (True, "calls")])
def test_once_a_specialist_has_answered_no_other_is_asked(failed, kind):
    turn = (
        user_message("Count them."),
        pal.Message(role="assistant", calls=[pal.ToolCall(id="1", name=HANDOFF.name)]),
        pal.Message(role="tool", content="7", call_id="1", tool_name=HANDOFF.name, failed=failed),
    )
    assert steps.first_step(pal.LlmRequest("Route.", turn, tools=(HANDOFF,))).kind == kind


def may_write(line, task, schema=None):
    shop = pandas.DataFrame(columns=["kg", 'a/b ("net")', "größe", 7])
    message = user_message(task).attach(described({"shop": shop}, samples=False))
    request = pal.LlmRequest("", (message,), tools=(PYTHON,), output_schema=schema)
    grammar = steps.first_step(request).grammar
    assert LLMatcher.validate_grammar(grammar) == ""
    tokenizer = LLTokenizer("byte")
    tokens = tokenizer.tokenize_str(f"```python\n{line}\nprint('mean:', mean)\n```")
    return LLMatcher(tokenizer, grammar).validate_tokens(tokens) == len(tokens)


@pytest.mark.parametrize(
    "line",
    [
        "shop['kg'] = shop['kg'].clip(0, 10)",
        '  shop["größe"] //= 2',
        """shop['a/b ("net")']=0""",
        "shop.dropna(inplace=True)",
    ],
)
@pytest.mark.parametrize("schema", [None, {"properties": {"mean": {"type": "number"}}}])
def test_a_mere_question_may_not_change_the_table(line, schema):
    assert not may_write(line, "What is the mean?", schema)
    assert may_write(line, "Fill the gaps. What is the mean then?", schema)
    assert may_write(line, "Clean the table up.")


@pytest.mark.parametrize(
    "line", ["shop['half'] = shop['kg'] / 2", "shop['kg'].plot()", "rows.dropna(inplace=True)"]
)
def test_a_question_may_add_a_column_and_change_its_own_variables(line):
    assert may_write(line, "What is the mean?")


@pytest.mark.parametrize(
    ("answer", "is_allowed"), [("The sum in due.csv is 1.5.", True), ("One. Two.", False)]
)
def test_a_file_s_name_does_not_end_a_sentence(answer, is_allowed):
    tokenizer = LLTokenizer("byte")
    tokens = tokenizer.tokenize_str(answer)
    allowed = LLMatcher(tokenizer, grammars.answer(1)).validate_tokens(tokens)
    assert (allowed == len(tokens)) == is_allowed
