"""Corrects the column names in a small model's code, once an error has shown them to be wrong.

Told that a table has 'Net Sales ', such a model still writes 'net sales' on every retry.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from paladin_nb.adapters.llm.local.scaffold.brevity import columns_of, words_of
from paladin_nb.core.messages import Attachment, Message
from paladin_nb.core.tools import PYTHON_TOOL

_NO_SUCH_COLUMN = ("KeyError: ", "ColumnNotFoundError: ")
# Every quoted name in the code is sought in the error, which names the column near its start.
_ERROR_READ = 5000
# Only a name that means the same between any quotes, those of an f-string too, is put into code.
_PLAIN = r"[^'\"\\{}\n]+"
_QUOTED = re.compile(rf"(?=(['\"])({_PLAIN})\1)")


def corrections(turn: Sequence[Message], tables: Sequence[Attachment]) -> dict[str, str]:
    """Each name that the turn's code has failed on, with the one column that it can mean."""
    columns = [name for table in tables for name in columns_of(table)]
    return {
        name: column
        for code, error in _failures(turn)
        for _, name in dict.fromkeys(_QUOTED.findall(code))
        if name not in columns and re.search(rf"['\" ]{re.escape(name)}(['\"]|$)", error)
        if (column := _meant(name, columns))
    }


def corrected(code: str, name: str, column: str) -> str:
    """Leaves alone a value that is compared with, and a column that the code itself creates."""
    quoted = rf"(['\"]){re.escape(name)}\1"
    creation = re.search(rf"\[{quoted}\] *=(?!=).*", code)
    end = creation.end() if creation else len(code)
    read = rf"(?<![=!]= ){quoted}(?!\] *=[^=])"
    return re.sub(read, rf"\g<1>{column}\g<1>", code[:end]) + code[end:]


def last_attempt(turn: Sequence[Message]) -> str:
    """The code that the turn ends on, if it failed for want of a column."""
    return next((code for code, _ in _failures(turn[-2:])), "")


def _failures(turn: Sequence[Message]) -> Iterator[tuple[str, str]]:
    for asked, result in pairwise(turn):
        error = str(result.facts.get("raised")) if isinstance(result.facts, dict) else ""
        if result.tool_name == PYTHON_TOOL and asked.calls and error.startswith(_NO_SUCH_COLUMN):
            yield str(asked.calls[0].parsed_or_empty().get("code")), error[:_ERROR_READ]


def _meant(name: str, columns: list[str]) -> str:
    """The only column with the same letters and digits, or else the only one with these words."""
    words = words_of(name.lower())
    spelled = {column: words_of(column.lower()) for column in columns}
    same = [column for column, its in spelled.items() if "".join(its) == "".join(words)]
    found = same or [column for column, its in spelled.items() if set(words) <= set(its)]
    is_plain = len(found) == 1 and re.fullmatch(_PLAIN, found[0]) and found[0].isprintable()
    return found[0] if words and is_plain else ""
