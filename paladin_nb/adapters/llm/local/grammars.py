"""Grammars that bind a reply, in the Lark dialect of llguidance, which llama.cpp includes."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from paladin_nb.adapters.llm.local.prompts import block
from paladin_nb.adapters.llm.local.schemas import for_grammar
from paladin_nb.adapters.llm.schemas import tool_parameters
from paladin_nb.core.tools import Armament

_CLOSE = "\n```"
CALLS_TAG = "<tool_call>"
DECLINING = ("The", "I")
MOST_CALLS = 8
_PLAN = r"/# [^\n]{10,120}\n/ "
_MOST_LINES = 25
_MOST_ITEMS = 20


def program(openings: Mapping[str, str], words: Sequence[str] = (), *, plan: bool = False) -> str:
    """One of the `openings` and a block in its language, or one of the `words`.

    Comments take as long to write as code, so the only one is a `plan` at the start of Python.
    """
    choices = [
        f"{_text(opening + block(language, '').removesuffix(_CLOSE))} "
        f"{'SQL' if language == 'SQL' else 'PYTHON'} {_text(_CLOSE)}"
        for opening, language in openings.items()
    ]
    choices += map(_text, words)
    return _grammar(
        "start: REPLY",
        f"REPLY: {' | '.join(f'({each})' for each in choices)}",
        r"SQL: /(SELECT|WITH) [^`;]+/ & ~/(.|\n)*(--|\n\n)(.|\n)*/",
        f"PYTHON: {_PLAN * plan}LINE (/\\n\\n?/ LINE){{0,{_MOST_LINES - 1}}}",
        r"LINE: / *[^ #`\n][^\n]*/",
    )


def answer(sentences: int) -> str:
    """At most so many sentences, or a list. Given room, a small model repeats itself for ever."""
    earlier = '(SENTENCE " ")? ' * (sentences - 1)
    return _grammar(
        "start: ANSWER",
        f"ANSWER: /[^`\\s]/ ({earlier}(SENTENCE | WORDS) | LIST) END",
        # Refused the new paragraph that it wants, the model would find another way to go on.
        r"END: /\n{0,2}/",
        "SENTENCE: WORDS /[.!?]/",
        rf'LIST: WORDS ":" /(\n\n?([-*]|\d+\.) [^\n]+){{1,{_MOST_ITEMS}}}/',
        r"WORDS: /([^\n.!?]|\.[0-9a-z])+/",  # As in 2.5 and due.csv.
    )


def typed(schema: Mapping[str, Any]) -> str:
    return _grammar(f"start: %json {json.dumps(for_grammar(schema))}")


def calls(functions: Sequence[Armament], *, or_python: bool) -> str:
    """A list of calls, which may be empty; or the start of a call to python; or a first word."""
    one = " | ".join(f"call_{number}" for number in range(len(functions)))
    python = _text('{"name": "python"')
    rules = [
        f'start: {_text(CALLS_TAG)}? "[" opened | /[A-Z][a-z]{{0,12}}/',
        f'opened: (call (", " call){{0,{MOST_CALLS - 1}}})? "]"' + f" | {python}" * or_python,
        f"call: {one}",
    ]
    for number, tool in enumerate(functions):
        head = _text(f'{{"name": {_text(tool.name)}, "arguments":')
        schema = for_grammar(tool_parameters(tool))
        rules.append(f'call_{number}: {head} " " arguments_{number} "}}"')
        rules.append(f"arguments_{number}: %json {json.dumps(schema)}")
    return _grammar(*rules)


def call_or_not() -> str:
    """The start of a call, or of a refusal."""
    return one_of(CALLS_TAG, "[{", *DECLINING)


def one_of(*words: str) -> str:
    return _grammar(f"start: {' | '.join(map(_text, words))}")


def _text(literal: str) -> str:
    return json.dumps(literal, ensure_ascii=False)


def _grammar(*rules: str) -> str:
    return "\n".join(["%llguidance {}", *rules, ""])
