"""The code that the user approves: ordinary Python, in which the programs run on tidy copies."""

import ast
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence

from sqlglot import exp

from paladin_nb.adapters.llm.local.analysis.imports import with_imports
from paladin_nb.adapters.llm.local.analysis.linking import Scene
from paladin_nb.adapters.llm.local.analysis.programs import DIALECT, Program, parse_sql
from paladin_nb.adapters.llm.local.analysis.tables import Table, literal

# The names of the queries that check an SQL program.
ROWS, TIES = "rows", "ties"
MOST_CELLS = 200
# Twelve digits, since the last ones differ between machines and a record must match them.
_PRINTING = f"""\
for name, program in programs.items():
    try:
        value = program()
        value = pd.DataFrame([value]) if isinstance(value, dict) else value
        rows = pd.DataFrame(value if isinstance(value, pd.DataFrame) else pd.Series(value))
        is_numbered = rows.index.name is None and rows.index.dtype.kind == "i"
        rows = rows.reset_index(drop=is_numbered, allow_duplicates=True)
        shown = rows.head({MOST_CELLS} // rows.shape[1]).astype(object).where(rows.notna(), None)
        shown = shown.map(lambda x: float(f"{{x:.12g}}") if isinstance(x, float) and x % 1 else x)
        print(name, json.dumps([len(rows), [*rows], *shown.to_numpy(object).tolist()], default=str))
    except Exception as error:
        print(name, json.dumps(f"{{type(error).__name__}}: {{error}}"[:300]))"""


def tables_of(programs: Iterable[Program], scene: Scene) -> dict[str, set[str]]:
    """The columns to tidy, by table. A program that names none of a table's works on them all."""
    used: dict[str, set[str]] = {}
    for program in programs:
        for table in (each for each in scene.tables if each.name in program.names):
            is_whole = program.names.isdisjoint(table.columns) and "(*)" not in program.text
            used.setdefault(table.name, set()).update(
                program.names, table.columns if is_whole else ()
            )
    return used


def script(programs: Mapping[str, Program], chart: Program | None, scene: Scene) -> str:
    """Prints a line for each program: its name, and as JSON its rows' count, header and rows.

    All of it is in one function, so it binds none of the user's names and changes no table.
    DuckDB's access to files and the network is off, but that is no sandbox.
    """
    used = tables_of([*programs.values(), *filter(None, [chart])], scene)
    tables = [each for each in scene.tables if each.name in used]
    parts = ["\n".join(line for table in tables for line in table.preparation(used[table.name]))]
    if any(each.language == "SQL" for each in programs.values()):
        lines = ['db = duckdb.connect(config={"enable_external_access": False})']
        parts.append("\n".join([*lines, *(f'db.register("{t.name}", {t.name})' for t in tables)]))
    entries = []
    for name, program in programs.items():
        if program.language == "SQL":
            queries = {name: _in_one_order(program.text), **dict(_checks(name, program))}
            entries += [f'"{n}": lambda: db.sql({literal(q)}).df(),' for n, q in queries.items()]
        else:
            parts.append(_function(f"with_{name}", program, tables))
            entries.append(f'"{name}": with_{name},')
    if entries:
        parts.append("\n".join(["programs = {", *map(_indented, entries), "}", _PRINTING]))
    if chart:
        parts += [_function("draw", chart, tables), "draw()\nplt.show()"]
    variables = dict.fromkeys(filter(None, (each.source.variable for each in tables)))
    call, body = f"_analyse({', '.join(variables)})", with_imports("\n\n".join(parts), variables)
    return f"def {call}:\n{_indented(body)}\n\n{call}"


def overview(table: Table) -> str:
    """A program that gives each column's type, gaps and different values."""
    kinds = {"i": "number", "u": "number", "f": "number", "M": "date", "b": "boolean"}
    columns = {
        "type": f"dtypes.map(lambda each: {kinds}.get(each.kind, 'text'))",
        "missing": "isna().sum()",
        "different": "astype('string').nunique()",
    }
    listed = ", ".join(f"{name}=tidy.{code}" for name, code in columns.items())
    tidy = f"tidy = {table.name}[{[*table.columns]}]"
    return f"{tidy}\npd.DataFrame(dict({listed})).rename_axis('column')"


def _function(name: str, program: Program, tables: Sequence[Table]) -> str:
    """It has copies of its own, and returns its last value, or what its last lines print."""
    body = ast.parse(program.text).body
    printed: list[ast.expr] = []
    while body and (values := _printed(body[-1])):
        printed[:0], body = values, body[:-1]
    match printed or body[-1:]:
        case [ast.Expr(value=value)]:
            body[-1] = ast.Return(value)
        case [ast.Assign(targets=[ast.Name(id=target)])]:
            body.append(ast.Return(ast.Name(target)))
        case [ast.expr(), *others]:
            labels = [ast.Constant(ast.unparse(each)) for each in printed]
            body.append(ast.Return(ast.Dict([*labels], printed) if others else printed[0]))
    copies = ", ".join(f"{t.name}={t.name}.copy()" for t in tables if t.name in program.names)
    return f"def {name}({copies}):\n{_indented(ast.unparse(ast.Module(body, [])))}"


def _printed(statement: ast.stmt) -> list[ast.expr]:
    """The values in a `print`, without the words around them, which may state a conclusion."""
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Name(id="print"), args=arguments)):
            parts = [
                p for a in arguments for p in (a.values if isinstance(a, ast.JoinedStr) else [a])
            ]
            values = (p.value if isinstance(p, ast.FormattedValue) else p for p in parts)
            return [each for each in values if not isinstance(each, ast.Constant)]
    return []


def _in_one_order(query: str) -> str:
    """DuckDB gives groups and joined rows in the order of their hashes, which no record matches."""
    tree = parse_sql(query)
    if not isinstance(tree, exp.Select) or tree.args.get("order"):
        return query
    is_hashed = any(tree.args.get(part) for part in ("group", "distinct", "joins"))
    return tree.order_by("ALL", dialect=DIALECT).sql(DIALECT) if is_hashed else query


def _checks(name: str, program: Program) -> Iterator[tuple[str, str]]:
    tree = parse_sql(program.text)
    if tree and (select := reading_select(tree)):
        yield f"{name}_{ROWS}", _row_counts(select).sql(DIALECT)
    if isinstance(tree, exp.Select) and (ties := _with_ties(tree)):
        yield f"{name}_{TIES}", ties.sql(DIALECT)


def reading_select(tree: exp.Query) -> exp.Select | None:
    """The query itself, if it reads straight from the tables."""
    if not isinstance(tree, exp.Select) or tree.ctes or not (source := tree.args.get("from_")):
        return None
    sources = [source, *tree.args.get("joins", ())]
    return tree if all(isinstance(each.this, exp.Table) for each in sources) else None


def _row_counts(select: exp.Select) -> exp.Select:
    """The rows after any join, those that match, and those that also have the values needed."""
    aliases = {each.alias for each in select.find_all(exp.Alias)}
    parts = [*select.find_all(exp.AggFunc, exp.Group)] or [*select.find_all(exp.Order)]
    needed = {
        column.sql(DIALECT): None
        for part in parts
        for column in part.find_all(exp.Column)
        if column.parent_select is select and column.name not in aliases and not column.is_star
    }
    where = [select.args["where"].this] if select.args.get("where") else []
    conditions = {"matching": where, "used": [*where, *(f"{c} IS NOT NULL" for c in needed)]}
    counts = [
        f"count_if({exp.and_(*each, dialect=DIALECT).sql(DIALECT)})" if each else "count(*)"
        for each in conditions.values()
    ]
    named = (f"{count} AS {name}" for name, count in zip(conditions, counts, strict=True))
    query = exp.select("count(*) AS joined", *named, dialect=DIALECT)
    for part in ("from_", "joins"):
        query.set(part, select.copy().args.get(part))
    return query


def _with_ties(select: exp.Select) -> exp.Select | None:
    """The same query, with every row that ties for a place within its limit."""
    order, limit = select.args.get("order"), select.args.get("limit")
    if not (order and limit) or select.args.get("offset") or select.args.get("qualify"):
        return None
    query = select.copy()
    query.set("limit", None)
    keys = order.copy()
    for key in keys.expressions:
        if key.this.is_int and 0 < key.this.to_py() <= len(select.selects):
            key.set("this", select.selects[key.this.to_py() - 1].unalias().copy())
    rank = f"rank() OVER ({keys.sql(DIALECT)}) <= {limit.expression.sql(DIALECT)}"
    return query.qualify(rank, dialect=DIALECT)


def _indented(code: str) -> str:
    return textwrap.indent(code, "    ")
