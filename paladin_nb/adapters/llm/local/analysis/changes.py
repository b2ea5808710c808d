"""A program that makes a variable or a column. It runs once, on the user's own frames."""

import ast
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from paladin_nb.adapters.llm.local.analysis.answers import code
from paladin_nb.adapters.llm.local.analysis.imports import with_imports
from paladin_nb.adapters.llm.local.analysis.linking import Scene
from paladin_nb.adapters.llm.local.analysis.programs import Program, filters_in
from paladin_nb.adapters.llm.local.analysis.tables import Table, literal

# A word of a filter, or a text in it, which is then no column's name.
_NAME = re.compile(r"""'[^']*'|"[^"]*"|\.?\w+""")


def change_script(program: Program, scene: Scene, taken: Collection[str]) -> str:
    """It reads tidy copies and writes to the frames themselves, all under the user's names.

    Then it prints a dict with the shape of each thing that it made.
    """
    body = ast.parse(program.text).body
    tables = [each for each in scene.tables if each.name in program.names]
    labels = {c.name: c.label for table in tables for c in table.columns.values()}
    attributes = {n: labels[n] for n in program.names if str(labels.get(n, "")).isidentifier()}
    tidy = {table.name: _tidy(table, program) for table in tables}
    lines, stale = [], {*tidy}
    made: dict[str, str] = {}

    def labelled(found: re.Match[str]) -> str:
        return found[0] if labels.get(found[0], found[0]) == found[0] else f"`{labels[found[0]]}`"

    for statement in body:
        written = _written(statement)
        for text in filters_in(statement):
            text.value = _NAME.sub(labelled, str(text.value))
        for node in ast.walk(statement):
            if isinstance(node, ast.Constant) and node.value in labels.keys() - program.texts:
                node.value = labels[node.value]
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in tidy:
                node.attr = attributes.get(node.attr, node.attr)
            elif isinstance(node, ast.Name) and node.id in tidy:
                table = next(each for each in tables if each.name == node.id)
                if node in written or tidy[table.name] == table.source.variable:
                    node.id = table.source.variable
                    continue
                lines += [f"_{node.id} = {tidy[node.id]}"] * (node.id in stale)
                stale.discard(node.id)
                node.id = f"_{node.id}"
        stale |= {t.name for t in tables if t.source.variable in {each.id for each in written}}
        lines.append(ast.unparse(statement))
        made |= dict(_made(statement, written))
    shapes = ", ".join(f"{literal(name)}: {shape}" for name, shape in made.items())
    return with_imports("\n".join([*lines, *[f"print({{{shapes}}})"] * bool(made)]), taken)


def binds_a_name_of(program: Program, question: str) -> bool:
    """Whether it ends by making the very variable that the question calls for."""
    match ast.parse(program.text).body[-1:] if not program.fault else ():
        case [ast.Assign([ast.Name(name)])]:
            return bool(re.search(rf"\b(named|called|as|into|in|to) \W?{name}\W*$", question))
    return False


def writes_to(program: Program, scene: Scene) -> list[Table]:
    names = {node.id for each in ast.parse(program.text).body for node in _written(each)}
    return [table for table in scene.tables if table.name in names]


def replaces_unasked(program: Program, scene: Scene) -> list[Table]:
    """The tables that it does more to than add a column, though the task does not name them."""
    names: set[str] = set()
    for statement in ast.parse(program.text).body if not program.fault else ():
        match statement:
            case ast.Assign([ast.Subscript(ast.Name(), ast.Constant(str(name)))]) if (
                not scene.named(name)
            ):
                continue
        names |= {each.id for each in _written(statement)}
    written = (each for each in scene.tables if each.name in names)
    return [each for each in written if not each.source.is_named_in(scene.question)]


def _tidy(table: Table, program: Program) -> str:
    """It keeps a frame's index, so that a new column lines up with it."""
    frame = table.source.variable if table.source.is_pandas else table.source.code
    conversions = [
        f"{each.label!r}: lambda t: {each.reading.code.replace('{}', f't[{each.label!r}]')}"
        for each in table.columns.values()
        if each.name in program.names and each.reading.code and isinstance(each.label, str)
    ]
    assigning = f".assign(**{{{', '.join(conversions)}}})" * bool(conversions)
    return frame + ".iloc[:-1]" * table.has_totals + assigning


def _written(statement: ast.stmt) -> list[ast.Name]:
    """The names that it binds, assigns into, deletes from or changes in place."""
    names = []
    for node in ast.walk(statement):
        match node:
            case ast.Assign(targets=targets) | ast.Delete(targets=targets):
                pass
            case ast.AugAssign(target=target):
                targets = [target]
            case ast.Call(func=ast.Attribute(attr="insert") as target):
                targets = [target]
            case ast.Call(func=target) if "inplace=True" in map(ast.unparse, node.keywords):
                targets = [target]
            case _:
                continue
        for root in (part for each in targets for part in getattr(each, "elts", [each])):
            while isinstance(root, ast.Subscript | ast.Attribute):
                root = root.value
            names += [root] if isinstance(root, ast.Name) else []
    return names


def _made(statement: ast.stmt, written: list[ast.Name]) -> Iterator[tuple[str, str]]:
    match statement:
        case ast.Assign(targets=[ast.Subscript(ast.Name(id=name), ast.Constant()) as column]):
            yield ast.unparse(column), f"int({ast.unparse(column)}.count())"
            yield name, f"{name}.shape"
        case ast.Assign() | ast.AugAssign() | ast.Expr() | ast.Delete():
            yield from ((each.id, f'getattr({each.id}, "shape", None)') for each in written)


def what_exists(printed: str) -> tuple[str, list[str]]:
    """The answer, from the script's last line, and a doubt for each thing that is empty."""
    shapes = None
    with suppress(ValueError, SyntaxError):
        shapes = ast.literal_eval(printed.rstrip().rpartition("\n")[2])
    sentences, doubts = [], []
    for name, shape in shapes.items() if isinstance(shapes, dict) else ():
        match shape:
            case (rows, columns):
                sentences.append(f"{code(name)} now has {rows:,} rows and {columns:,} columns.")
            case (int(count),) | int(count):
                sentences.append(f"{code(name)} now holds {count:,} values.")
            case _:
                sentences.append(f"{code(name)} now exists.")
        if shape == 0 or (isinstance(shape, tuple) and 0 in shape):
            doubts.append(f"`{name}` is empty.")
    return " ".join(sentences) or "The code ran, and made no variable.", doubts
