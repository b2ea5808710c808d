"""Grammars that bind a reply, in the Lark dialect of llguidance, which llama.cpp includes."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from paladin_nb.adapters.llm.local.scaffold.schemas import for_grammar
from paladin_nb.core.tools import Armament

FENCE = "```python\n"
CALLS_START, CALLS_END = "<tool_call>[", "]</tool_call>"
DECLINING = "The"
MOST_LINES = 40
MOST_CALLS = 8
_MOST_ITEMS = 20
# Given room before the lines that print a typed answer, a model cleans every column it sees.
# So it gets this many lines at first, or one for each field, or two more than its `example` takes.
# A retry gets twice as many.
_LINES_BEFORE_FIELDS = 4
# No line of a first attempt starts so. The customary imports are added for it, and a loop would
# not fit in its lines.
_ONLY_ON_A_RETRY = "import|from|for|while|def"


def code(
    *,
    or_words: bool,
    tables: Sequence[str] = (),
    kept: Mapping[str, Sequence[str]] | None = None,
    fields: Sequence[str] = (),
    example: str = "",
    tries: int = 0,
) -> str:
    """One block of Python with no comments, which ends by printing each of `fields`.

    No line may rebind one of `tables`: small models like to load a file that does not exist, or
    to make the data up. Nor may it overwrite the columns that `kept` lists for a table, or change
    that table in place: they also like to clean data that they were only asked about.
    """
    line = r"/ *[^ #`\n][^\n]*\n/"
    if tables:
        names = "|".join(name for name in tables if re.fullmatch(r"\w+", name)) or "df"
        line += rf" & ~/({names}) +=(.|\n)*/ & ~/(df|data) = (pd|pandas|pl|sns|\{{|\[)(.|\n)*/"
    for table, columns in (kept or {}).items():
        # Stopped at the start of the line, it goes on to name a variable of its own.
        line += f" & ~{_changing(table, columns, any_column=bool(fields))}"
    if fields:
        prints = " ".join(f"{_text(f'print({name + chr(58)!r},')} REST" for name in fields)
        shown = example.count("\n") - example.count("\nprint") - 1
        lines = max(_LINES_BEFORE_FIELDS, len(fields), shown + 2) * (2 if tries else 1)
        body = f"LINE{{0,{lines}}} {prints}"
        line += rf" & ~/({'print' if tries else 'print|' + _ONLY_ON_A_RETRY})(.|\n)*/"
    else:
        body = f'LINE (LINE | "\\n" LINE){{0,{MOST_LINES - 1}}}'
    return _grammar(
        "start: CODE | WORDS" if or_words else "start: CODE",
        f'CODE: {_text(FENCE)} {body} "```"',
        f"LINE: {line}",
        r"REST: / [^\n]+\)\n/",
        r"WORDS: /[^`\s](.|\n)*/",
    )


def _changing(table: str, columns: Sequence[str], *, any_column: bool) -> str:
    """Matches a line that works on the table in place, or that may assign to one of the columns.

    Only a method may follow a column. Refused `=`, the model would write `//=` instead.
    """
    ways = [r"/[.\[].*inplace *= *T/"]
    if any_column:
        ways.append('"["')
    elif columns:
        ways.append(rf"/\[[\x22\x27]/ ({' | '.join(map(_text, columns))}) /[\x22\x27]\][^.]/")
    return rf"(/ */ {_text(table)} ({' | '.join(ways)}) /(.|\n)*/)"


def one_print() -> str:
    """It may not start with a quote, or the model would print a guess."""
    return _grammar(
        "start: CODE",
        f'CODE: {_text(FENCE + "print(")} VALUE "```"',
        r"VALUE: /[a-zA-Z_(][^\n]*\)\n/ & ~/f[\x22\x27](.|\n)*/",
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
        f"start: {_text(CALLS_START)} opened | /[A-Z][a-z]*/",
        f'opened: (call (", " call){{0,{MOST_CALLS - 1}}})? "]"' + f" | {python}" * or_python,
        f"call: {one}",
    ]
    for number, tool in enumerate(functions):
        head = _text(f'{{"name": {_text(tool.name)}, "arguments":')
        schema = for_grammar({"type": "object", "properties": {}, **tool.parameters})
        rules.append(f'call_{number}: {head} " " arguments_{number} "}}"')
        rules.append(f"arguments_{number}: %json {json.dumps(schema)}")
    return _grammar(*rules)


def call_or_not() -> str:
    """The first token of a call, or of a refusal."""
    return _grammar(f"start: {_text(CALLS_START[0])} | {_text(DECLINING)}")


def _text(literal: str) -> str:
    return json.dumps(literal, ensure_ascii=False)


def _grammar(*rules: str) -> str:
    return "\n".join(["%llguidance {}", *rules, ""])
