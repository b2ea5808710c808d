"""Finds the package's parsers and patterns, and makes the texts on which each is slowest."""

import ast
import functools
import importlib
import random
import re
import signal
import time
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from re import _parser
from typing import NamedTuple

import pytest

import paladin_nb

# Far more than linear work takes on these texts, and a small part of what quadratic work takes.
CPU_SECONDS = 5
_ROOT = Path(paladin_nb.__file__).parent
_ALPHABET = " a1\n\t_-.:/A0\"'`{}[]()$|\\!"
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_OWN = ("LITERAL", "RANGE")


class Pump(NamedTuple):
    prefix: str
    unit: str
    suffix: str = ""

    def text(self, size):
        return self.prefix + self.unit * (size // len(self.unit)) + self.suffix


@contextmanager
def watchdog(what):
    """Fails the test, with `what`, once the block has used up its CPU time."""

    def bark(*_):
        pytest.fail(f"{what} took over {CPU_SECONDS} s of CPU.", pytrace=False)

    before = signal.signal(signal.SIGVTALRM, bark)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def check(name, read, pumps, size):
    """Gives `read` all the pumps at a small size, and the two that it is slowest on at `size`.

    The clock only picks the texts. On a noisy machine it may miss a fault, but cannot report one.
    """

    def seconds(pump, size):
        text = pump.text(size)
        with watchdog(f"{name} on {pump} at {size:,} characters"):
            began = time.perf_counter()
            read(text)
            return time.perf_counter() - began

    suspects = sorted(pumps, key=lambda pump: seconds(pump, size // 250))[-6:]
    for pump in sorted(suspects, key=lambda pump: seconds(pump, size // 50))[-2:]:
        seconds(pump, size)


@functools.cache
def _sources():
    return {
        ".".join(path.relative_to(_ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
            path.read_text("utf-8")
        )
        for path in sorted(_ROOT.rglob("*.py"))
    }


def modules_defining(*names):
    """The modules that define all these names at their top level."""
    definitions = [
        re.compile(rf"\n(?:def {n}\(|class {n}\b|(?:\w+, )*{n}(?:, \w+)*(?::| =))") for n in names
    ]
    return [
        importlib.import_module(module)
        for module, source in _sources().items()
        if all(name in source for name in names) and all(d.search(source) for d in definitions)
    ]


def find(*names):
    """The values of names that one module defines, wherever in the package that module is."""
    modules = modules_defining(*names)
    assert len(modules) == 1, f"{names} should be defined in one module, not in {modules}."
    return attrgetter(*names)(modules[0])


def modules_with_patterns():
    return [module for module, source in _sources().items() if re.search(r"\bre\.\w", source)]


def patterns_in(module_name):
    """Each pattern that is a global or a literal in a call, with a method that it is used by."""
    module = importlib.import_module(module_name)
    tree = ast.parse(Path(module.__file__).read_text())
    for name, value in vars(module).items():
        values = value.values() if isinstance(value, dict) else value
        is_collection = isinstance(value, dict | list | tuple) and not name.startswith("__")
        for each in values if is_collection else [value]:
            if isinstance(each, re.Pattern):
                yield from ((each, method) for method in _methods(tree, name))
    compiled_globals = {node.value for node in tree.body if isinstance(node, ast.Assign)}
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(ast.Name("re"), method), [ast.Constant(source), *_]) if (
                method != "escape" and node not in compiled_globals
            ):
                named = (getattr(re, getattr(each, "attr", ""), 0) for each in ast.walk(node))
                flags = sum({each for each in named if isinstance(each, re.RegexFlag)})
                yield re.compile(source, flags), method


def _methods(tree, name):
    """A pattern that is passed on, or not used here, may be run over a whole text."""
    parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
    methods = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
            user = parents[node]
            user = parents[user] if isinstance(user, ast.Subscript) else user
            methods.add(getattr(user, "attr", "sub"))
    return sorted(methods or {"sub"})


def reader(pattern, method):
    """Every method but `match` and `fullmatch` may try each position, as `sub` does."""
    is_anchored = method in ("match", "fullmatch")
    run = getattr(pattern, method) if is_anchored else lambda text: pattern.sub(text[:0], text)
    return (lambda text: run(text.encode("latin-1"))) if isinstance(pattern.pattern, bytes) else run


def pumps_for(pattern, walks=30):
    """Texts that begin like a match, repeat a stretch of it, and then end early or badly."""
    chance = random.Random(0)
    tree = _parser.parse(pattern.pattern, pattern.flags)
    pumps = set()
    for _ in range(walks):
        pieces = [piece for piece in _walk(tree, chance, {}) if piece]
        for end in range(1, len(pieces) + 1):
            for start in (0, end - 1, chance.randrange(end)):
                prefix, unit = "".join(pieces[:start]), "".join(pieces[start:end])
                pumps.add(Pump(prefix, unit, chance.choice(["", "\0", "\n\0", "`"])))
    return chance.sample(sorted(pumps), min(len(pumps), 400))


def _walk(tree, chance, groups):
    """The pieces of a text that the pattern would match, but for its assertions."""
    for operator, value in tree:
        match str(operator), value:
            case "BRANCH", (_, branches):
                yield from _walk(chance.choice(branches), chance, groups)
            case "SUBPATTERN", (number, _, _, inner):
                groups[number] = [*_walk(inner, chance, groups)]
                yield from groups[number]
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT", (least, _, inner):
                for _ in range(least or chance.random() < 0.7):
                    yield from _walk(inner, chance, groups)
            case ("ATOMIC_GROUP", inner) | ("ASSERT", (_, inner)):
                yield from _walk(inner, chance, groups)
            case "GROUPREF", number:
                yield from groups.get(number, ())
            case "LITERAL", code:
                yield chr(code)
            case "ANY" | "NOT_LITERAL" | "IN", _:
                yield _character(value if str(operator) == "IN" else (), chance)


def _character(members, chance):
    """Mostly the first that fits, so that neighbouring classes get one that they share."""
    own = [chr(v[0] if str(k) == "RANGE" else v) for k, v in members if str(k) in _OWN]
    is_negated = not members or str(members[0][0]) == "NEGATE"
    fitting = [
        character
        for character in (*_ALPHABET, *own)
        if any(_holds(*member, character) for member in members) != is_negated
    ]
    return fitting[0] if chance.random() < 0.5 else chance.choice(fitting)


def _holds(kind, value, character):
    match str(kind):
        case "LITERAL":
            return ord(character) == value
        case "RANGE":
            return value[0] <= ord(character) <= value[1]
        case "CATEGORY":
            is_in = bool(re.match(_CATEGORIES[str(value).rpartition("_")[2]], character))
            return is_in != ("_NOT_" in str(value))
    return False
