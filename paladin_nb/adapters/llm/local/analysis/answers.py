"""Writes the answer from the result, so that its numbers are the computed ones."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from sqlglot import exp

from paladin_nb.adapters.llm.local.analysis.checks import Attempt
from paladin_nb.adapters.llm.local.analysis.linking import Scene
from paladin_nb.adapters.llm.local.analysis.programs import DIALECT, Program, parse_sql
from paladin_nb.adapters.llm.local.analysis.results import Result, is_number
from paladin_nb.adapters.llm.local.analysis.scripts import reading_select, tables_of
from paladin_nb.adapters.llm.local.analysis.tables import Table
from paladin_nb.core.errors import counted

_MOST_ROWS = 30
_LONGEST_BRIEF = 120
# Below this a number is as likely a year or a code, which takes no commas.
_COMMAS_FROM = 100_000
_SPECIAL = re.compile(r"[\\`*\[\]<>|$&~#]|(?<![^\W_])_|_(?![^\W_])")
_SHARE = re.compile(r"(?i)/|::INT|\bCAST\(|\bCASE\b|\)\.mean\(|normalize")
_MEASURES = {
    exp.Avg: "the mean of",
    exp.Sum: "the sum of",
    exp.Median: "the median of",
    exp.Min: "the lowest",
    exp.Max: "the highest",
    exp.Stddev: "the sample standard deviation of",
    exp.Count: "the count of",
}


def headline(attempt: Attempt, scene: Scene) -> str:
    """A share is also given as a percentage, or 0.31 would be read as 0.31%."""
    text, cells = stated(attempt.result, scene), attempt.result.cells
    is_fraction = len(cells) == 1 and isinstance(cells[0], float) and 0 < cells[0] < 1
    code = attempt.program.text
    is_share = bool(_SHARE.search(code)) and not re.search(r"\* ?100\b|\b100(\.0)? ?\*", code)
    if is_fraction and is_share and re.search(r"(?i)%|percent", scene.question):
        return f"{text}, which is {100 * cells[0]:.4g}%"
    return text


def stated(result: Result, scene: Scene) -> str:
    """A value in bold, or a table."""
    rows = [[_escaped(_text(cell, scene)) for cell in row] for row in result.rows[:_MOST_ROWS]]
    if len(result.cells) == 1:
        return f"**{rows[0][0]}**"
    header = [_escaped(_heading(each, scene)) for each in result.header]
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]
    rest = f"\n\nThese are the first {len(rows)} of {result.length:,} rows."
    return "\n".join(lines) + rest * (result.length > len(rows))


def brief(result: Result, scene: Scene) -> str:
    """On one line, for a doubt."""
    text = "; ".join(", ".join(_text(cell, scene) for cell in row) for row in result.rows)
    is_cut = len(text) > _LONGEST_BRIEF
    return f"{text[:_LONGEST_BRIEF]}… ({counted(result.length, 'row')})" if is_cut else text


def _text(cell: Any, scene: Scene) -> str:
    if isinstance(cell, bool):
        return "Yes" if cell else "No"
    if not is_number(cell):
        return "(missing)" if cell is None else " ".join(scene.label(str(cell)).split())
    commas = "," * (abs(cell) >= _COMMAS_FROM)
    if isinstance(cell, int):
        return f"{cell:{commas}}"
    return f"{cell:{commas}.2f}" if abs(cell) >= 1000 else f"{cell:.6g}"


def _heading(name: Any, scene: Scene) -> str:
    if not isinstance(name, str) or name == "index":
        return ""
    return re.sub(r"\w+", lambda word: scene.label(word[0]), name).replace("count_star()", "count")


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def code(text: Any) -> str:
    return "`{}`".format(" ".join(str(text).replace("`", "'").split()))


def method(attempt: Attempt, scene: Scene) -> str:
    """What was computed, from which columns, and over how many rows."""
    tree = parse_sql(attempt.program.text) if attempt.program.language == "SQL" else None
    select = reading_select(tree) if tree else None
    if not (select and attempt.rows):
        return f"This was computed from {sources(attempt.program, scene)}."
    joined, used = attempt.rows["joined"], attempt.rows["used"]
    read = {each.name for each in select.find_all(exp.Table) if each.parent_select is select}
    titles = (code(each.title) for each in scene.tables if each.name in read)
    share = f"all {joined:,}" if used == joined else f"{used:,} of the {joined:,}"
    what = ", ".join(_clauses(select, scene))
    return f"This is {what}. It rests on {share} rows of {' joined with '.join(titles)}."


def sources(program: Program, scene: Scene) -> str:
    parts = []
    for table in (each for each in scene.tables if each.name in program.names):
        labels = [code(c.label) for c in table.columns.values() if c.name in program.names]
        rows = "" if table.source.is_lazy else f" ({table.rows:,} rows)"
        parts.append(f"{', '.join(labels)}{' in ' * bool(labels)}{code(table.title)}{rows}")
    return " and ".join(parts)


def size(table: Table) -> str:
    rows = "" if table.source.is_lazy else f"{table.rows:,} rows and "
    return f"{code(table.title)} has {rows}{counted(len(table.columns), 'column')}."


def _clauses(select: exp.Select, scene: Scene) -> Iterator[str]:
    aliases = {each.alias: each.this for each in select.selects if isinstance(each, exp.Alias)}
    aliases |= {str(place): each.unalias() for place, each in enumerate(select.selects, 1)}

    def phrases(nodes: Iterable[Any]) -> str:
        meant = (aliases.get(each.sql(), each) for each in nodes)
        return " and ".join(_phrase(each, scene) for each in meant)

    group, order = select.args.get("group"), select.args.get("order")
    limit, offset = select.args.get("limit"), select.args.get("offset")
    chosen = "each different " * bool(select.args.get("distinct")) + phrases(select.selects)
    groups = phrases(group.expressions) if group else ""
    key = order.expressions[0] if order else None
    is_down = bool(key and key.args.get("desc"))
    is_top = bool(key and limit and limit.expression.sql() == "1" and not offset)
    if key and is_top:
        unit = groups or ("group" if group else "row")
        best = f"the {unit} for which {phrases([key.this])} is {'highest' if is_down else 'lowest'}"
        rest = phrases(each for each in select.selects if _phrase(each, scene) != groups)
        if rest == chosen:
            yield f"{chosen} of {best}"
        else:
            yield f"{best}, with {rest}" if rest else best
    else:
        yield chosen
    yield from (
        f"matching {_sql(j.args['on'], scene)}"
        for j in select.args.get("joins", ())
        if j.args.get("on")
    )
    if where := select.args.get("where"):
        yield f"where {_sql(where.this, scene)}"
    if groups and not is_top:
        yield f"for each {groups}"
    if having := select.args.get("having"):
        yield f"with {_sql(having.this, scene)}"
    if key and not is_top:
        yield f"ordered by {phrases([key.this])} {'downwards' if is_down else 'upwards'}"
    if limit and not is_top:
        kept = f"skipping {offset.expression.sql()} and keeping the next" if offset else ""
        yield f"{kept or 'keeping the first'} {limit.expression.sql()}".removesuffix(" 1")


def _phrase(node: Any, scene: Scene) -> str:
    node = node.unalias()
    if isinstance(node, exp.Count) and isinstance(node.this, exp.Star):
        return "the number of rows"
    if isinstance(node, exp.Count) and isinstance(node.this, exp.Distinct):
        return f"the number of different {_sql(node.this.expressions[0], scene)}"
    if (measure := _MEASURES.get(type(node))) and node.this:
        return f"{measure} {_sql(node.this, scene)}"
    return "every column" if node.is_star else _sql(node, scene)


def _sql(node: Any, scene: Scene) -> str:
    def labelled(part: Any) -> Any:
        return exp.var(scene.label(part.name)) if isinstance(part, exp.Column) else part

    return code(node.transform(labelled).sql(DIALECT, normalize_functions="lower"))


def nothing_found(attempt: Attempt, scene: Scene) -> str:
    tree = parse_sql(attempt.program.text) if attempt.program.language == "SQL" else None
    if absent := attempt.program.absent:
        return f"no row has {code(absent[0][0].label)} = {code(absent[0][1])}"
    if tree and (where := tree.args.get("where")) and not attempt.rows.get("matching"):
        return f"no row has {_sql(where.this, scene)}"
    return f"nothing came of {sources(attempt.program, scene)}"


def remarks(program: Program, scene: Scene) -> tuple[list[str], list[str]]:
    """The notes and the doubts on how the tables of a program were read."""
    notes, doubts = [], [*program.doubts]
    used = tables_of([program], scene)
    for table in (each for each in scene.tables if each.name in used):
        if table.has_totals:
            notes.append(f"Left out the last row of `{table.title}`, which totals the others.")
        for column in (each for each in table.columns.values() if each.name in used[table.name]):
            reading, lost = column.reading, column.reading.lost
            notes += [f"Read {column.label!r} {reading.how}."] * bool(reading.how)
            doubts += [f"{column.label!r} {reading.doubt}."] * bool(reading.doubt)
            if lost:
                example = f", such as {lost[0][:40]!r}," * scene.has_values
                count = counted(len(lost), "value")
                doubts.append(
                    f"{count} of {column.label!r}{example} did not convert and went uncounted."
                )
    return notes, doubts
