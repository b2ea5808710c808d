"""Tells which variables one statement used, bound and changed in place.

The syntax says which values may change. Only those are compared, by a digest taken before and
after. One that is too large or too opaque for a digest counts as changed.
"""

import ast
import dis
import re
import sys
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import Any

from paladin_nb.adapters.arsenal.contents import (
    can_change,
    digest,
    globals_of,
    is_data,
    is_users_code,
    package_of,
    reached,
)
from paladin_nb.core.scopes import rebound

# Stands among the variables for the state of the global random generators.
RANDOM = "<random>"
_CHANGING = re.compile(
    r"append(left)?|extend(left)?|insert(_column)?|pop(item|left)?|remove|clear|sort|reverse|add|"
    r"(\w+_)?update|discard|setdefault|fill|resize|put|drop_in_place|replace_column|scatter|__\w+__"
)
_CHANGING_ARGUMENTS = re.compile(
    r"shuffle|(set|del)(attr|item)|heap\w+|insort\w*|fill_diagonal|copyto|put\w*|place|at"
)
# NumPy 2's print options end with the tool call that set them, but in an exported script they last.
_SETTING = re.compile(r"set_(option|theme|style|printoptions)|seterr|use|rc|chdir|filterwarnings")
_SAVING = re.compile(r"to_(csv|parquet|excel|json|pickle|sql)|write\w*|save\w*|dump|mkdir|makedirs")
# These run text as code. The text of the next can only name variables.
_RUNNING_TEXT = {"get_ipython", "exec", "eval", "globals", "locals", "vars"}
_READING_TEXT = {"query", "sql", *_RUNNING_TEXT}
_DRAWING_PACKAGES, _DRAWING_METHODS = {"matplotlib", "seaborn"}, {"plot", "hist", "boxplot"}
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ACTING_STEPS = ("CALL", "STORE", "DELETE", "FOR_ITER", "UNPACK", "LIST_EXTEND")


class Effects:
    """Made before the statement runs. A name in angle brackets is the state of a library."""

    def __init__(self, statement: ast.stmt, namespace: dict[str, Any]) -> None:
        self._statement, self._namespace, self._before = statement, namespace, namespace.copy()
        self._nodes = nodes = [*ast.walk(statement)]
        self._words = {n.attr for n in nodes if isinstance(n, ast.Attribute)}
        self._words |= {n.id for n in nodes if isinstance(n, ast.Name)}
        names = {*_free(statement, set()), *self._named_in_text()} - {"get_ipython"}
        self._reached = self._reach(names) | reached(self._figure_drawn_on(names), namespace)
        code = [value for value in self._reached.values() if is_users_code(value)]
        names |= {name for each in code for name in globals_of(each, namespace)}
        self.reads = {name for name in names if name in self._before}
        self.reads |= {*self._libraries(names), *[RANDOM] * self._draws()}
        # Code that is not in sight may change all that it can reach.
        self._is_blind = bool(code or self._words & _RUNNING_TEXT)
        self._digests = self._digested()

    def made(self, error: BaseException | None) -> tuple[set[str], set[str]]:
        """The names that it bound or deleted, and those whose values it may have changed."""
        before, after = self._before, self._namespace.copy()
        bound = {name for name in rebound(before, after) if not str(name).startswith("__")}
        is_idle = error is not None and self._only_looked(error.__traceback__)
        changed = self._holders(self._changed(set() if is_idle else self._suspects(error)))
        if not is_idle:
            changed |= self._settings(error)
        if error is None:
            bound |= _surely_bound(self._statement) | ({RANDOM} if "seed" in self._words else set())
            # It may have bound these to the values that they had.
            changed |= _stored(self._statement) & before.keys() - bound
        return bound, changed

    def _named_in_text(self) -> Iterator[str]:
        """In code, a query or a model's formula."""
        for node in self._nodes:
            match node:
                case ast.Constant(value=str(text)) if "~" in text or self._words & _READING_TEXT:
                    yield from re.findall(r"\w+", text)

    def _reach(self, names: Iterable[str]) -> dict[int, Any]:
        found: dict[int, Any] = {}
        for name in self._before.keys() & names:
            found |= reached(self._before[name], self._namespace)
        return found

    def _packages(self, names: Iterable[str]) -> set[str]:
        return {package_of(self._before.get(name)) for name in names} - {""}

    def _libraries(self, names: Iterable[str]) -> set[str]:
        return {f"<{package} settings>" for package in self._packages(names)}

    def _figure_drawn_on(self, names: Iterable[str]) -> Any:
        """pyplot's current figure, which a statement can draw on without naming it."""
        pyplot = sys.modules.get("matplotlib.pyplot")
        is_drawing = self._packages(names) & _DRAWING_PACKAGES or self._words & _DRAWING_METHODS
        return pyplot.gcf() if is_drawing and pyplot and pyplot.get_fignums() else None

    def _draws(self) -> bool:
        return bool(self._words & {"random", "sample"}) and "default_rng" not in self._words

    def _digested(self) -> dict[int, bytes | None]:
        """By id, for each variable in reach. An ordinary statement, which only reads, has none."""
        values = [value for value in self._reached.values() if can_change(value)]
        if isinstance(self._statement, ast.FunctionDef) and not self._statement.decorator_list:
            return {}
        if not (self._is_blind or any(_written(self._nodes)) or not all(map(is_data, values))):
            return {}
        named = {*map(id, self._before.values())}
        return {id(value): digest(value) for value in values if id(value) in named}

    def _suspects(self, error: BaseException | None) -> set[int]:
        """The values that count as changed if they have no digest."""
        written = {*_written(self._acting(error))}
        # A name of the statement's own, such as a loop's, may stand for anything.
        if self._is_blind or written - self.reads:
            return {*self._reached}
        unread = (key for key, before in self._digests.items() if before is None)
        opaque = (
            key for key in unread if not all(map(is_data, reached(self._reached[key]).values()))
        )
        return {*opaque, *self._reach(written)}

    def _acting(self, error: BaseException | None) -> list[ast.AST]:
        """An assignment that failed has not written to its one target."""
        match self._statement:
            case ast.Assign(targets=[ast.Subscript() | ast.Attribute()], value=value) if error:
                return [*ast.walk(value)]
        return self._nodes

    def _changed(self, suspects: set[int]) -> set[int]:
        return {
            key
            for key, before in self._digests.items()
            if (digest(self._reached[key]) != before if before else key in suspects)
        }

    def _holders(self, changed: set[int]) -> set[str]:
        """The variables that are these values, or hold them."""
        if not changed:
            return set()
        changed |= {id(base) for key in changed for base in _viewed(self._reached[key])}
        return {
            name
            for name, value in self._before.items()
            if id(value) in changed
            or (str(name)[:1] != "_" and not changed.isdisjoint(reached(value)))
        }

    def _settings(self, error: BaseException | None) -> set[str]:
        """What it changed outside the variables."""
        nodes = self._acting(error)
        called = [node.func for node in nodes if isinstance(node, ast.Call)]
        names = {*_written(nodes, on_name=False)}
        names |= {_root(each) for each in called if _SETTING.fullmatch(_last_word(each))}
        changed = self._libraries(names) | ({RANDOM} if self._draws() else set())
        if isinstance(self._statement, ast.Import):  # `import a.b` adds to the module `a`.
            dotted = (a.name for a in self._statement.names if "." in a.name and not a.asname)
            changed |= {f"<{name.partition('.')[0]} settings>" for name in dotted if not error}
        has_steps = any(isinstance(n, (ast.stmt, *_COMPREHENSIONS)) for n in self._nodes[1:])
        if error and has_steps and any(map(_SAVING.fullmatch, self._words)):
            changed.add("<files>")
        return changed

    def _only_looked(self, traceback: TracebackType | None) -> bool:
        """Whether a simple statement failed before it had called or stored anything."""
        while traceback and traceback.tb_frame.f_globals is not self._namespace:
            traceback = traceback.tb_next
        if not (traceback and isinstance(self._statement, ast.Expr | ast.Assign | ast.AugAssign)):
            return False
        steps = dis.get_instructions(traceback.tb_frame.f_code)
        done = (step.opname for step in steps if step.offset <= traceback.tb_lasti)
        return not any(name.startswith(_ACTING_STEPS) for name in done)


def _viewed(value: Any) -> Iterable[Any]:
    """The array that an array is a view of."""
    return reached(value).values() if is_data(value) and hasattr(type(value), "base") else ()


def _free(node: ast.AST, bound: set[str]) -> Iterator[str]:
    """The names that it may read before it has bound them itself."""
    inner = bound
    match node:
        case (
            ast.Name(id=name, ctx=ast.Load() | ast.Del()) | ast.AugAssign(target=ast.Name(id=name))
        ):
            yield from {name} - bound
        case ast.For() | ast.AsyncFor():
            inner = bound | _stored(node.target)
        case ast.With() | ast.AsyncWith():
            inner = bound.union(*map(_stored, node.items))
        case ast.ExceptHandler(name=str(name)):
            inner = bound | {name}
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            inner = bound | {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            yield from _free(node.generators[0].iter, bound)
            bound = bound.union(*(_stored(each.target) for each in node.generators))
    for field, value in ast.iter_fields(node):
        known = inner if field == "body" else bound
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, ast.AST):
                yield from _free(child, known)
                known = known | _surely_bound(child) if isinstance(child, ast.stmt) else known


def _surely_bound(node: ast.AST) -> set[str]:
    match node:
        case ast.Assign(targets=targets):
            return set().union(*map(_stored, targets))
        case ast.AugAssign(target=target) | ast.AnnAssign(target=target, value=ast.expr()):
            return _stored(target)
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            return {each.asname or each.name.partition(".")[0] for each in names} - {"*"}
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {node.name}
    return set()


def _stored(node: ast.AST) -> set[str]:
    """The names that it may bind in its own scope."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, *_COMPREHENSIONS)):
        return _surely_bound(node)
    return _surely_bound(node).union(*map(_stored, ast.iter_child_nodes(node)))


def _written(nodes: Iterable[ast.AST], *, on_name: bool = True) -> Iterator[str]:
    """The names in `a[0] = 1`, `a.b.append(1)`, `shuffle(a)` and their like.

    Without `on_name`, not that in `a.append(1)`, which changes nothing if `a` is a module.
    """
    for node in nodes:
        match node:
            case ast.Subscript() | ast.Attribute() if not isinstance(node.ctx, ast.Load):
                yield _root(node)
            case ast.AugAssign(target=target):
                yield _root(target)
            case ast.Attribute(value=owner, attr=name) if _CHANGING.fullmatch(name):
                yield from [_root(owner)] * (on_name or isinstance(owner, ast.Attribute))
            case ast.Call() if on_name:
                options = {each.arg: each.value for each in node.keywords}
                if options.keys() & {"inplace", "in_place", "out"}:
                    yield _root(options.get("out", node.func))
                if _CHANGING_ARGUMENTS.fullmatch(_last_word(node.func)):
                    yield from map(_root, node.args[:1])


def _root(node: ast.AST) -> str:
    """The `a` of `a.b[0].c()`. What begins with no name has a root that no variable has."""
    while isinstance(node, ast.Subscript | ast.Attribute | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else "?"


def _last_word(node: ast.expr) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))
