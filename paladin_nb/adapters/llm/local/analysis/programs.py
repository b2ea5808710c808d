"""A model's program with its names mended, and what is wrong with it before it runs."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import sqlglot
from sqlglot import exp

from paladin_nb.adapters.llm.local.analysis.linking import Scene, initials
from paladin_nb.adapters.llm.local.analysis.tables import POSITION, Column, words_of

Language = Literal["SQL", "pandas"]
LANGUAGES: tuple[Language, ...] = ("SQL", "pandas")
DIALECT = "duckdb"
# Of the examples, and what any table is called in the code that a model has learned from.
_STAND_INS = {"loans", "readers", "df", "data"}
# In place of the "@" in a filter, which Python cannot parse.
_AT = "_variable_"
_ORDERING = (exp.Min, exp.Max, exp.Ordered, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
# Halves, quartile fences, and the units of time.
_CONSTANTS = {0, 0.5, 1.5, 2, 3, 4, 7, 12, 24, 30, 52, 60, 365, 365.25, 3600, 86400}


@dataclass
class Program:
    """With a `fault` it cannot run. `absent` has each column and text that is in none of its rows.

    `names` are the tables and columns that it uses, and `texts` its other literals.
    """

    language: Language
    text: str
    fault: str = ""
    names: set[str] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    absent: list[tuple[Column, str]] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @property
    def is_long(self) -> bool:
        """Whether writing it again would take a CPU half a minute."""
        return len(self.text) > 300


def read_program(language: Language, text: str, scene: Scene) -> Program:
    program = Program(language, text.strip())
    (_read_sql if language == "SQL" else _read_python)(program, scene)
    if not (program.fault or program.names.intersection(each.name for each in scene.tables)):
        program.fault = f"It uses no table. Use {scene.tables[0].name}."
    used = [name for each in scene.tables if each.name in program.names for name in each.columns]
    for table in scene.tables if used else ():
        if strays := sorted(program.names.intersection(table.columns).difference(used)):
            program.fault = f"{strays[0]} is in {table.name}, which it must join."
    return program


def parse_sql(text: str) -> exp.Query | None:
    try:
        tree = sqlglot.parse_one(text, DIALECT)
    except (sqlglot.errors.SqlglotError, RecursionError):
        return None
    return tree if isinstance(tree, exp.Query) else None


def _read_sql(program: Program, scene: Scene) -> None:
    if (tree := parse_sql(program.text)) is None:
        program.fault = "That is not one valid query."
        return
    before = tree.copy()
    _unquote_columns(tree, scene)
    if isinstance(tree, exp.Select) and tree.find(exp.Column) and not tree.find(exp.From):
        tree.from_(scene.tables[0].name, copy=False)
    own = {each.alias for each in tree.find_all(exp.Alias, exp.CTE, exp.Subquery, exp.Table)}
    own |= {name.name for alias in tree.find_all(exp.TableAlias) for name in alias.columns}
    steps = {each.alias for each in tree.find_all(exp.CTE)}
    for table in (each for each in tree.find_all(exp.Table) if each.name not in steps):
        if name := _table(table.name, scene):
            for column in (each for each in tree.find_all(exp.Column) if each.table == table.name):
                column.set("table", exp.to_identifier(table.alias or name))
            table.set("this", exp.to_identifier(name))
            program.names.add(name)
        else:
            program.fault = f"There is no table {table.name}."
    for column in (each for each in tree.find_all(exp.Column) if not each.is_star):
        if name := _column(column.name, scene, is_loose=column.name not in own):
            column.set("this", exp.to_identifier(name))
            program.names.add(name)
        elif column.name not in own:
            program.fault = f"There is no column {column.name}."
    _check_sql_values(program, tree, scene)
    program.doubts += _invented_numbers(tree, scene.question)
    if tree != before:
        program.text = tree.sql(DIALECT)


def _unquote_columns(tree: exp.Query, scene: Scene) -> None:
    """In single quotes a name is a text, of which `count` finds one in every row."""
    for text in [node.this for node in tree.find_all(exp.AggFunc, exp.Cast, exp.Is)]:
        if isinstance(text, exp.Literal) and (name := _labelled(text.name, scene)):
            text.replace(exp.column(name))


def _check_sql_values(program: Program, tree: exp.Query, scene: Scene) -> None:
    for node in tree.find_all(exp.EQ, exp.NEQ, exp.In):
        for text in (each for each in (node.expression, *node.expressions) if each):
            if isinstance(node.this, exp.Column) and text.is_string:
                text.set("this", _value(program, node.this.name, text.name, scene))
    for like in [*tree.find_all(exp.Like)]:
        like.replace(exp.ILike(**like.args))
    program.texts = {each.name for each in tree.find_all(exp.Literal)}
    for ordered in (each.this for each in tree.find_all(*_ORDERING)):
        for column in scene.named(ordered.name if isinstance(ordered, exp.Column) else ""):
            if column.kind == "text" and _is_mostly_digits(column):
                doubt = f"{column.label!r} holds text, so it was put in order by its characters."
                program.doubts.append(doubt)


def _invented_numbers(tree: exp.Query, question: str) -> Iterator[str]:
    """For a quantity that no column holds, both programs take the same number from thin air."""
    given = {float(each) for each in re.findall(r"\d*\.?\d+", question.replace(",", ""))}
    shares = {round(base + each / 100, 9) for each in given for base in (0, 1)}
    known = {*_CONSTANTS, *given, *shares, *(round(1 - each / 100, 9) for each in given)}
    known |= {10.0**power for power in range(-9, 13)}
    for node in tree.find_all(exp.Add, exp.Sub, exp.Mul, exp.Div):
        for side in (node.this, node.expression):
            if isinstance(side, exp.Literal) and side.is_number and float(side.name) not in known:
                yield f"It calculates with {side.name}, which the question does not give."


def _is_mostly_digits(column: Column) -> bool:
    values = column.values.dropna().head(1000)
    return 2 * sum(bool(re.match(r"\W?\d", str(each))) for each in values) > len(values)


def _read_python(program: Program, scene: Scene) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(program.text)
            compile(tree, "<program>", "exec")
    except (SyntaxError, ValueError, RecursionError) as error:
        program.fault = f"That is not valid Python: {getattr(error, 'msg', error)}."
        return
    nodes = [*ast.walk(tree)]
    bound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    made = {
        node.slice.value
        for node in nodes
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        if isinstance(node.slice, ast.Constant)
    }
    compared = {text: column for node in nodes for column, text in _comparisons(node)}
    filters = {*filters_in(tree)}
    methods = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        match node:
            case ast.Constant() if node in filters:
                _read_filter(program, node, scene, bound)
            case ast.Name(id=name) if table := _table(name, scene, name not in bound):
                node.id = table
                program.names.add(table)
            case ast.Call(ast.Name("len"), [ast.Call(ast.Attribute(values, "unique"))]):
                node.func, node.args = ast.Attribute(values, "nunique"), []  # A gap is no value.
            case ast.Attribute(attr=name) if name.startswith("read_"):
                program.fault = "Read no file. The tables are loaded."
            case ast.Attribute(ast.Attribute(attr="dt")):
                pass
            case ast.Attribute(attr=name) if scene.named(name) and node not in methods:
                program.names.add(name)
            case ast.Constant(value=str(text)):
                _read_text(program, node, scene, compared.get(node), is_new=text in made)
    program.text = ast.unparse(tree)


def _read_text(
    program: Program, node: ast.Constant, scene: Scene, beside: str | None, *, is_new: bool
) -> None:
    text = str(node.value)
    if beside is not None:
        node.value = _value(program, _column(beside, scene), text, scene)
    elif name := _labelled(text, scene) or ("" if is_new else _column(text, scene)):
        node.value = name
        program.names.add(name)
        return
    program.texts.add(str(node.value))


def filters_in(tree: ast.AST) -> Iterator[ast.Constant]:
    """The texts that pandas reads as code."""
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(attr="query" | "eval"), [ast.Constant(str()) as text]):
                yield text


def _read_filter(program: Program, node: ast.Constant, scene: Scene, bound: set[str]) -> None:
    """A variable needs an "@" there, which the model forgets."""
    signs = {"`": "", "@": _AT}
    code = re.sub(r"""'[^']*'|"[^"]*"|[`@]""", lambda s: signs.get(s[0], s[0]), str(node.value))
    try:
        tree = ast.parse(code.strip())
    except (SyntaxError, ValueError):
        program.fault = f"{node.value!r} is not a valid filter."
        return
    for part in ast.walk(tree):
        for column, text in _comparisons(part):
            if isinstance(text, ast.Constant) and isinstance(text.value, str):
                text.value = _value(program, _column(column, scene), text.value, scene)
        match part:
            case ast.Name(name) if column := _column(name, scene):
                part.id = column
                program.names.add(column)
            case ast.Name(name) if table := _table(name.removeprefix(_AT), scene, False):
                part.id = f"@{table}"
                program.names.add(table)
            case ast.Name(name) if name.startswith(_AT) or name in bound:
                part.id = f"@{name.removeprefix(_AT)}"
            case ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
                program.names.update(each.name for each in scene.named(name))
            case ast.Constant(value):
                program.texts.add(str(value))
    node.value = ast.unparse(tree)


def _comparisons(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The name of a column, with each thing that it must equal."""
    match node:
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq()], comparators=values):
            pass
        case ast.Compare(left, [ast.In() | ast.NotIn()], [ast.List(values) | ast.Tuple(values)]):
            pass
        case ast.Call(func=ast.Attribute(value=left, attr="isin"), args=[ast.List(elts=values)]):
            pass
        case _:
            return
    match left:
        case ast.Subscript(_, ast.Constant(str(name))) | ast.Attribute(_, name) | ast.Name(name):
            yield from ((name, value) for value in values)


def _table(name: str, scene: Scene, may_stand_in: bool = True) -> str:
    for table in scene.tables:
        if name in (table.name, table.title):
            return table.name
    return scene.tables[0].name if may_stand_in and name in _STAND_INS else ""


def _labelled(text: str, scene: Scene) -> str:
    """The column that has just this name, for the model or for the user."""
    columns = (each for table in scene.tables for each in table.columns.values())
    return next((each.name for each in columns if text in (each.name, each.label)), "")


def _column(name: str, scene: Scene, *, is_loose: bool = False) -> str:
    """The column with these letters or initials, or if `is_loose` the one with these words."""
    if name == POSITION or scene.named(name):
        return name
    words = words_of(name)
    columns = {c.name: words_of(c.label) for table in scene.tables for c in table.columns.values()}
    found = [c for c, its in columns.items() if "".join(words) in ("".join(its), *initials(its))]
    found = found or [column for column, its in columns.items() if is_loose and {*words} <= {*its}]
    return found[0] if words and len(found) == 1 else ""


def _value(program: Program, name: str, text: str, scene: Scene) -> str:
    """The text as its column spells it. Only case, spaces and accents may differ."""
    columns = [each for each in scene.named(name) if each.kind == "text" and len(each.values)]
    values = [str(value) for each in columns for value in each.values.dropna().unique()]
    if not columns or text in values:
        return text
    signs = re.findall(r"[^\w\s]", text)
    same = [
        v for v in values if words_of(v) == words_of(text) and re.findall(r"[^\w\s]", v) == signs
    ]
    if len(same) == 1:
        return same[0]
    program.absent.append((columns[0], text))
    return text
