"""Shorter forms of tasks and results, for a model that reads a few dozen tokens a second."""

import re
from typing import Any

from paladin_nb.adapters.description_text import tables_text
from paladin_nb.adapters.llm.local.scaffold import prompts
from paladin_nb.core.messages import Attachment, Message

# Of a wider table, only the columns that the question names keep their types and samples.
_NARROW = 12
_SAMPLES = 3
# Of a database with more, only the tables that the question names keep their columns.
_FEW_TABLES = 4
_DATABASE_BUDGET = 1000
_LONGEST_SAMPLE = 24
_UNROUNDED = re.compile(r"(?<![\w.])\d+\.\d{11,}(?![\w.])")
_NUMPY_SCALAR = re.compile(r"np\.(?:float|int)\d+\(([^()]*)\)")
_PANDAS_ARRAY = re.compile(r"<\w+Array>\n(\[[^\[\]]*\])\nLength: \d+, dtype: .*")
_PANDAS_INDEX = re.compile(r"\bIndex\((\[[^\[\]]*\]),\s+dtype='\w+'(?:, name='[^']*')?\)")


def task_text(task: Message) -> str:
    """The task, with each table described on one line."""
    question = task.own_text
    return "\n\n".join([*(_brief(each, question) for each in task.attachments), question])


def is_table(attachment: Attachment) -> bool:
    return "columns" in attachment.all_facts


def columns_of(table: Attachment) -> list[str]:
    """The names that are text, of the columns that were described."""
    return [name for name, _ in table.all_facts["columns"] if isinstance(name, str)]


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)


def is_named(column: Any, question: str) -> bool:
    """Whether the question has the words of the column's name, whatever their case or joints."""
    words = words_of(str(column))
    pattern = r"(?<![^\W_])" + r"[\W_]*".join(words) + r"s?(?![^\W_])"
    return bool(words and re.search(pattern, question, re.IGNORECASE))


def result_text(content: str) -> str:
    """The result without the wrappers of NumPy and pandas, or the noise at the end of a float."""
    for wrapper in (_NUMPY_SCALAR, _PANDAS_ARRAY, _PANDAS_INDEX):
        content = wrapper.sub(r"\1", content)
    return _UNROUNDED.sub(_rounded, content)


def _rounded(match: re.Match[str]) -> str:
    number = float(match[0])
    return str(round(number, 4)) if number >= 1 else f"{number:.4g}"


def _brief(attachment: Attachment, question: str) -> str:
    if is_table(attachment):
        return _table(attachment, question)
    tables = attachment.all_facts.get("tables", ())
    if len(tables) <= _FEW_TABLES:
        return attachment.text
    named = [each for each in tables if is_named(each["name"].rpartition(".")[2], question)]
    first = named or tables[:_FEW_TABLES]
    ordered = [*first, *({"name": each["name"]} for each in tables if each not in first)]
    lines = tables_text(ordered, attachment.all_facts["count"], _DATABASE_BUDGET)
    head, *_, how_to_query = attachment.text.split("\n")
    return "\n".join([head, lines, how_to_query])


def _table(attachment: Attachment, question: str) -> str:
    facts = attachment.all_facts
    columns, samples = facts["columns"], dict(enumerate(facts.get("samples", ())))
    for each in facts.get("categories", ()):
        samples[each["column"]] = each["values"]
    rows, width = (*facts["shape"], 1)[:2]
    parts = [
        _column(name, dtype, samples.get(number, []))
        if width <= _NARROW or is_named(name, question)
        else repr(name)
        for number, (name, dtype) in enumerate(columns)
    ]
    if width > len(columns):
        parts.append(prompts.MORE_COLUMNS.format(count=width - len(columns)))
    size = "" if rows is None else f" with {rows} rows"
    if "samples" in facts and "levels" in facts:
        size += f", indexed by {', '.join(map(_level, facts['levels']))}"
    elif "index" in facts:
        size += f", indexed by {', '.join(map(repr, facts['index']))}"
    return prompts.TABLE.format(
        name=attachment.name, kind=facts["kind"], rows=size, columns=", ".join(parts)
    )


def _level(level: dict[str, Any]) -> str:
    name = "labels" if level["name"] is None else level["name"]
    if "range" in level and "rows" not in level:
        return f"{name!r} (dates from {' to '.join(level['range'])})"
    return _column(name, level["type"], level["values"])


def _column(name: Any, dtype: str, samples: list[Any]) -> str:
    if re.match(r"u?int\d|float|decimal", dtype, re.IGNORECASE):
        return f"{name!r} (number)"
    kind = "text" if re.match(r"str|object|categor|enum", dtype, re.IGNORECASE) else dtype
    values = [value for value in samples if value is not None]
    short = [repr(value) for value in values if len(str(value)) <= _LONGEST_SAMPLE][:_SAMPLES]
    shown = short or [repr(f"{str(value)[:_LONGEST_SAMPLE]}...") for value in values[:1]]
    # Or the samples would be taken for all the values.
    shown += ["..."] * (len(values) >= _SAMPLES)
    return f"{name!r} ({kind}: {', '.join(shown)})" if shown else f"{name!r} ({kind})"
