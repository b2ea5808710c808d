"""The words for the facts about a variable or a file, within a budget of characters."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from paladin_nb.core.errors import clipped, counted

Facts = Mapping[str, Any]

# Why a file was not read.
_UNREAD = {
    "outside": "it is outside the working folder",
    "hidden": "it is hidden",
    "private": "its name suggests that it holds secrets",
    "not data": "it is not a known kind of data file or document",
    "folder": "it is a folder, which only pal.documents reads",
    "not allowed": "this run does not read the files that its task names",
    "no reader": "no library that reads it is installed",
    "no permission": "permission to read it was denied",
    "damaged": "it is damaged, or not what its suffix says",
    "too large": "it is too large to look into quickly",
    "too many": "the task names too many files",
    "output": "the task seems to say to write it",
}
_STATES = {
    "closed": "which is closed",
    "missing": "whose database file does not exist",
    "fitted": "which is fitted",
    "not fitted": "which is not fitted",
    "no results": "which is not fitted itself: its fit() returns the results",
}
# Kept free for the line that says what was left out.
_MARGIN = 50


def text_of(name: str, facts: Facts, budget: int) -> str:
    """The description, and for a database or a table on disk, the call that reads it."""
    reading = _reading(name, facts)
    return _described(name, facts, budget - len(reading)) + reading


def why_unread(facts: Facts) -> str:
    return str(facts.get("cause") or _UNREAD[facts["unread"]])


def _reading(name: str, facts: Facts) -> str:
    """Without this, a small model invents methods, or takes a header for data."""
    if facts.get("count") and "tables" in facts:
        name += facts.get("by", "")
        is_duckdb = facts["kind"].startswith("DuckDB")
        call = (
            f'{name}.sql("SELECT ...").df()' if is_duckdb else f'pd.read_sql("SELECT ...", {name})'
        )
        return f"\nQuery it with {call}"
    if facts.get("format") == "CSV" and facts["has_header"]:
        path = repr(name) if facts["kind"] == "file" else name
        return f"\nLoad it with pd.read_csv({', '.join([path, *csv_options(facts)])})"
    return ""


def csv_options(facts: Mapping[str, Any]) -> list[str]:
    """The arguments that `pd.read_csv` needs for a file with these facts."""
    given = {
        "sep": facts["delimiter"],
        "skiprows": facts["skipped"],
        "encoding": facts.get("encoding"),
    }
    return [f"{key}={value!r}" for key, value in given.items() if value and value != ","]


def _described(name: str, facts: Facts, budget: int) -> str:
    head = f"`{name}` is a {'Path' if 'path' in facts else facts['kind']}"
    if "state" in facts:
        head += f", {_STATES[facts['state']]}"
    if "error" in facts:
        return _with_text(f"{head}. Looking at it raised an error:", facts["error"], budget)
    if facts.get("is_missing"):
        return f"`{name}` names a file that does not exist."
    for keys, word in (
        (["columns"], _table),
        (["tables"], _database),
        (["format", "unread"], _file),
        (["source", "outline"], _code),
        (["traceback"], _traceback),
        (["details"], _model),
    ):
        if not facts.keys().isdisjoint(keys):
            return word(head, facts, budget)
    return _other(head, facts, budget)


def _table(head: str, facts: Facts, budget: int) -> str:
    """The fullest form that fits: with categories, with samples, or with types alone."""
    rows, width = (*facts["shape"], 1)[:2]
    size = "not yet computed, with" if rows is None else f"with {rows} rows and"
    head += f" {size} {counted(width, 'column')}"
    if "index" in facts:
        head += f", indexed by {_listed(facts['index'])}"
    categories = {each["column"]: each for each in facts.get("categories", ())}
    plain = [
        f"- {label!r} ({'enum' if dtype.startswith('enum(') else dtype})"
        for label, dtype in facts["columns"]
    ]
    samples = facts.get("samples", [])
    sampled = [f"{line}: {_listed(values)}" for line, values in zip(plain, samples, strict=False)]
    for most in (30, 5, 0):
        index = "".join(f"\n{_level(each, most or 2)}" for each in facts.get("levels", ()))
        lines = [
            f"{plain[n]}: {_categories(categories[n], most)}" if most and n in categories else line
            for n, line in enumerate(sampled or plain)
        ]
        if len(head) + len("\n".join(lines)) + len(index) + 2 * _MARGIN <= budget:
            head += ". Columns, with sample values:" if sampled else ":"
            return _fitted(head, lines, width, "columns", budget) + index
    index = index if len(index) <= budget // 3 else ""
    head += " (no room for samples):" if sampled else ":"
    return _fitted(head, plain, width, "columns", budget - len(index)) + index


def _categories(facts: Facts, most: int) -> str:
    order = ", in order" if facts.get("is_ordered") else ""
    where = f" in the first {facts['rows']} rows" if "rows" in facts else ""
    count = f"{facts['count']} categor{'y' if facts['count'] == 1 else 'ies'}"
    return f"{count}{where}{order}: {_some(facts['values'][:most], facts['count'])}"


def _level(level: Facts, most: int) -> str:
    name = "" if level["name"] is None else f" {level['name']!r}"
    text = f"Index{name} ({level['type']})"
    if "values" not in level:
        return text
    parts = [f"in the first {level['rows']} rows"] if "rows" in level else []
    if "range" in level:
        parts.append(f"from {' to '.join(level['range'])}")
    if "frequency" in level:
        parts.append(f"frequency {level['frequency']}")
    if "count" in level:
        values = _some(level["values"][:most], level["count"])
        parts.append(f"{counted(level['count'], 'distinct value')}: {values}")
    last = f". In the last row: {level['last']!r}" if "last" in level else ""
    return f"{text}: {', '.join(parts)}{last}"


def _database(head: str, facts: Facts, budget: int) -> str:
    count = facts["count"]
    head += f" with {count or 'no'} {'table or view' if count == 1 else 'tables or views'}"
    if facts.get("lacks_temporary"):
        head += ", besides any that are temporary, registered or not yet committed"
    if not count:
        return f"{head}."
    return f"{head}:\n{tables_text(facts['tables'], count, budget - len(head) - 2)}"


def tables_text(tables: Sequence[Facts], count: int, budget: int) -> str:
    """A line for each table that fits, then the names of others, then how many are left out."""
    names = [table["name"] for table in tables]
    # Up to a third of the room is kept for the names.
    room = budget - 2 * _MARGIN
    lines: list[str] = []
    rest: list[str] = []
    for number, table in enumerate(tables):
        line = _table_line(table, room // 2)
        kept = min(len(", ".join(rest + names[number + 1 :])), budget // 3)
        if line and len(line) + kept < room:
            lines.append(line)
            room -= len(line) + 1
        else:
            rest.append(table["name"])
    if rest := _within(rest, room, gap=2):
        lines.append(f"Columns are left out for: {', '.join(rest)}")
    if left := count - len(lines) - len(rest) + bool(rest):
        lines.append(f"({left} more tables are left out.)")
    return "\n".join(lines)


def _table_line(table: Facts, room: int) -> str:
    name = f"- {table['name']}{' (view)' * table.get('is_view', False)}"
    if table.get("is_broken"):
        return f"{name}: its columns cannot be read"
    columns = [f"{column} {kind}".strip() for column, kind in table.get("columns", ())]
    kept = _within(columns, max(room, 200), gap=2)
    return f"{name}: {_joined(kept, table['width'])}" if kept else ""


def _file(head: str, facts: Facts, budget: int) -> str:
    if "path" in facts:
        head += f" to the file {facts['path']!r}" if facts["path"] else " to a file"
    if "unread" in facts:
        return f"{head}. It was not read, because {why_unread(facts)}. Do not guess its content."
    form = [facts["format"]]
    if "delimiter" in facts:
        form.append(f"delimiter {facts['delimiter']!r}")
    if "encoding" in facts:
        form.append(f"encoding {'probably ' * facts['is_guess']}{facts['encoding']}")
    form += filter(None, [facts.get("gap")])
    head += f" ({', '.join(form)})" + ", which is not loaded, so code may read it" * (
        "gap" not in facts
    )
    if "sheets" in facts:
        head += f", with {counted(facts['count'], 'sheet')}:"
        room = max((budget - len(head) - _MARGIN) // max(len(facts["sheets"]), 1), 300)
        sheets = [_sheet(each, room) for each in facts["sheets"]]
        return _fitted(head, sheets, facts["count"], "sheets", budget)
    if "fields" in facts:
        fields = [f"- {name!r} ({kind})" for name, kind in facts["fields"]]
        head += f", with {counted(facts['width'], 'column')}:"
        return _fitted(head, fields, facts["width"], "columns", budget)
    head += ". It is empty." if facts.get("is_empty") else "."
    room = (budget - len(head)) // 2
    if "keys" in facts:
        head += f" The keys of its first record: {_some(facts['keys'], facts['width'], room)}."
    elif "width" in facts:
        head += f" It has {_first_row(facts, room)}."
    if "text" not in facts:
        return head
    is_whole = not facts["is_cut"] and len(head) + len(facts["text"]) + 2 * _MARGIN <= budget
    text = facts["text"][: max(budget - len(head) - _MARGIN, 0)]
    return f"{head} {'All of it' if is_whole else 'Only its start'}:\n{_ended(text, is_whole)}"


def _ended(text: str, is_whole: bool) -> str:
    """So that a number which was cut is not taken for a smaller one."""
    return text if is_whole else f"{text}…"


def _first_row(facts: Facts, room: int) -> str:
    text = counted(facts["width"], "column")
    if facts["skipped"]:
        text += f", after {counted(facts['skipped'], 'line')} to skip"
    if facts.get("header"):
        text += f", and its first row is {_some(facts['header'], facts['width'], room)}"
    return text


def _sheet(sheet: Facts, room: int) -> str:
    line = f"- {sheet['name']!r} has {_first_row(sheet, room - 2 * _MARGIN)}"
    rows = _within([f"({_listed(row)})" for row in sheet.get("rows", ())], room - len(line) - 20)
    return f"{line}. Sample rows: {' '.join(rows)}" if rows else line


def _code(head: str, facts: Facts, budget: int) -> str:
    if "source" in facts:
        return _with_text(f"{head}. Its source:", facts["source"], budget)
    head += f" from {facts['library']}" if "library" in facts else ", whose source is not at hand"
    return _with_text(f"{head}. In outline:", facts["outline"], budget)


def _traceback(head: str, facts: Facts, budget: int) -> str:
    """The end is kept, since that is where the error is."""
    text = "\nThat led to:\n".join(facts["traceback"])
    room = max(budget - len(head) - 2 * _MARGIN, 1)
    if len(text) > room:
        return f"{head}. The end of its traceback:\n…{text[-room:]}"
    return f"{head}. Its traceback, with the latest call last:\n{text}"


def _model(head: str, facts: Facts, budget: int) -> str:
    if "summary" in facts:
        return _with_text(f"{head}. Its summary:", facts["summary"], budget)
    lines = [f"- {name}: {value}" for name, value in facts["details"].items()]
    room = budget - len(head) - 2 * _MARGIN
    short = [clipped(line, room // 2) for line in lines]
    return _fitted(f"{head}{':' if lines else '.'}", short, len(lines), "details", budget)


def _other(head: str, facts: Facts, budget: int) -> str:
    if "shape" in facts:
        head += f" of shape {tuple(facts['shape'])} and type {facts['dtype']}"
    if "length" in facts:
        head += f" of length {facts['length']}"
    if "values" in facts:
        return f"{head}. A sample, its first values: {_listed(facts['values'])}"
    if "value" not in facts:
        return f"{head}."
    value = facts["value"][: budget - len(head) - _MARGIN]
    is_whole = value == facts["value"] and not facts.get("is_cut")
    return f"{head}{'' if is_whole else ', shown in part'}: {value}"


def _with_text(head: str, text: str, budget: int) -> str:
    room = max(budget - len(head) - _MARGIN, 0)
    if len(text) <= room:
        return f"{head}\n{text}"
    return f"{head}\n{text[:room]}…\n({len(text) - room} more characters are left out.)"


def _fitted(head: str, lines: list[str], count: int, noun: str, budget: int) -> str:
    kept = _within(lines, budget - len(head) - _MARGIN)
    if len(kept) < count:
        kept.append(f"({count - len(kept)} more {noun} are left out.)")
    return "\n".join([head, *kept])


def _within(parts: list[str], room: int, gap: int = 1) -> list[str]:
    """As many as fit, from the first."""
    ends = accumulate(len(part) + gap for part in parts)
    return [part for part, end in zip(parts, ends, strict=True) if end <= room]


def _some(values: list[Any], count: int, room: int = 1000) -> str:
    return _joined(_within([*map(repr, values)], room, gap=2), count)


def _joined(parts: list[str], count: int) -> str:
    return ", ".join(parts + [f"and {count - len(parts)} more"] * (count > len(parts))) or "none"


def _listed(values: list[Any]) -> str:
    return ", ".join(map(repr, values)) or "no values in the first rows"
