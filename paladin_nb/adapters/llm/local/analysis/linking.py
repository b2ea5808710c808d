"""Links a question's words to tables, columns and values, and describes the tables that matter."""

import calendar
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any

from paladin_nb.adapters.llm.local.analysis.tables import (
    Column,
    Source,
    Table,
    prepare,
    words_of,
)
from paladin_nb.adapters.secrets import mask

_MOST_TABLES = 4
_MOST_LISTED = 6
_MOST_DETAILED = 24
_MOST_COLUMNS = 80
_MOST_LINKS = 6
# With more values than this, a loose match is more often chance than meant.
_FEW_VALUES = 100
_MOST_SEARCHED = 200_000
_LONGEST_PHRASE = 8
_LONGEST_SAMPLE = 28
_READ = 2000
# The words that hold a sentence together, and name nothing.
_FUNCTION_WORDS = """
a about above after all also am among an and any are as at be been before being below between both
but by can could did do does during each either every few for from get give had has have he her
here him his how i if in into is it its just least less let list many may me might more most much
must my no nor not of off on one ones only or other our out over own per please s same she should
show so some such t tell than that the their them then there these they this those through to too
under until up us very was we were what whats when where whether which while who whom whose why
will with without would you your
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
_CALENDAR = {name.lower() for name in (*calendar.month_name, *calendar.day_name)}


@dataclass(frozen=True, slots=True)
class Link:
    """The question's `words` stand for a `value` of a column."""

    words: tuple[str, ...]
    table: Table
    column: Column
    value: str
    is_exact: bool = True


@dataclass(frozen=True, slots=True)
class Scene:
    """What the model is shown for one question. Unless it `has_values`, it is shown none.

    If the question names no table, `rivals` are the others that fit its words at least as well.
    The choice `is_guess` unless the conversation speaks for it. A subtask's question begins with
    the steps before it, and ends with its own `step`.
    """

    question: str
    tables: list[Table]
    has_values: bool
    rivals: tuple[Table, ...] = ()
    is_guess: bool = False
    step: str = ""

    def with_next_rival(self) -> "Scene":
        table, *rest = self.rivals
        return replace(self, tables=[table], rivals=tuple(rest), is_guess=bool(rest))

    def named(self, name: str) -> list[Column]:
        return [table.columns[name] for table in self.tables if name in table.columns]

    def label(self, name: str) -> str:
        """The user's name for a column."""
        return next((str(column.label) for column in self.named(name)), name)

    def is_about_tables(self) -> bool:
        """Whether any word of the question stands for a table, a column or a value."""
        words = {w for w in words_of(self.question[:_READ]) if w.isalpha()} - FUNCTION_WORDS
        return len(self.unexplained()) < len(words)

    def links(self) -> list[Link]:
        """A step's own value of a column replaces those of the steps before it."""
        links = [link for table in self.tables for link in _links(self.question, table)]
        own = [link for table in self.tables if self.step for link in _links(self.step, table)]
        return [*(a for a in links if not any(a.column is b.column for b in own)), *own]

    def years(self) -> list[int]:
        """Those that the question names, and that pick out some of the rows of a table."""
        named = re.findall(r"(?<![\w.,$])(?:19|20)\d\d(?!\w|[.,]\d)", self.step or self.question)
        columns = [each for table in self.tables if named for each in table.columns.values()]
        held = [each.values.dt.year for each in columns if each.kind == "date"]
        held += [c.values for c in columns if c.kind == "number" and "year" in words_of(c.name)]
        held = [each.dropna() for each in held if each.nunique() > 1]
        return [y for y in map(int, named) if any(h.min() <= y <= h.max() for h in held)]

    def unexplained(self) -> list[str]:
        """The words of the question that stand for no table, column or value."""
        known = [word for link in self.links() for word in link.words]
        for table in self.tables:
            known += _names_in(table.source)
        words = (word for word in words_of(self.question[:_READ]) if word not in FUNCTION_WORDS)
        return [*dict.fromkeys(w for w in words if w.isalpha() and not _is_among(w, known))]

    def description(self) -> str:
        """It does not depend on the question, unless a table is wide, so it is read only once."""
        parts = [self._described(table) for table in self.tables]
        pairs = permutations(self.tables, 2)
        ways = ([f"{a.name}.{x} = {b.name}.{y}" for x, y in _keys(a, b)] for a, b in pairs)
        keys = [" or ".join(each) for each in ways if each]
        return mask("\n".join([*parts, *[f"Keys: {', '.join(keys)}"] * bool(keys)]))

    def wording(self) -> str:
        """The question with each column by its plain name, since the model copies what it reads."""
        columns = (each for table in self.tables for each in table.columns.values())
        names = {c.label: c.name for c in columns if str(c.label).lower() != c.name.rstrip("_")}
        labels = [each for each in names if isinstance(each, str) and re.search("[A-Za-z]", each)]
        anyone = "|".join(map(re.escape, sorted(labels, key=len, reverse=True))) or "(?!)"
        pattern = rf"""(?<!\w)(['"`]?)({anyone})\1(?!\w)"""
        return re.sub(pattern, lambda found: names[found[2]], self.question)

    def hints(self) -> str:
        """The values that the question names, as the tables spell them."""
        found = [
            f"{f'{link.table.name}.' * (len(self.tables) > 1)}{link.column.name} = {link.value!r}"
            for link in self.links()
            # A hint at one of the values in view makes the model overlook the others.
            if link.is_exact or self.sketch(link.column).endswith("...")
        ]
        return mask(", ".join([*dict.fromkeys(found)][:_MOST_LINKS])) if self.has_values else ""

    def _described(self, table: Table) -> str:
        columns = [*table.columns.values()]
        if len(columns) <= _MOST_DETAILED:
            lines = [f"{each.name}: {self.sketch(each)}" for each in columns]
        else:
            asked = {*words_of(self.question)}
            ranked = sorted(columns, key=lambda each: -_share_named(each, asked))
            named = [each for each in ranked if _share_named(each, asked) == 1][:_MOST_DETAILED]
            others = [each.name for each in ranked[len(named) : _MOST_COLUMNS]]
            lines = [f"{each.name}: {self.sketch(each)}" for each in named]
            lines.append(f"Other columns: {', '.join(others)}")
        return "\n".join([f"Table {table.name}", *lines])

    def sketch(self, column: Column) -> str:
        present = column.values.dropna()
        if not (self.has_values and len(present)) or column.kind in ("boolean", "interval"):
            return column.kind
        if column.kind == "date":
            return f"date from {present.min():%Y-%m-%d} to {present.max():%Y-%m-%d}"
        if column.kind == "number":
            low, high = present.min(), present.max()
            return f"{_short(low)} to {_short(high)}" if max(-low, high) < 10_000 else "number"
        common = [str(each) for each in present.value_counts().index[: _MOST_LISTED + 1]]
        is_whole = len(common) <= _MOST_LISTED and len("".join(common)) <= 3 * _LONGEST_SAMPLE
        short = common[: 1 if len("".join(common[:2])) > _LONGEST_SAMPLE else 2]
        shown = [repr(each[:_LONGEST_SAMPLE]) for each in (common if is_whole else short)]
        return ", ".join(shown + ["..."] * (not is_whole))


def _short(number: Any) -> str:
    return f"{number:.0f}" if abs(number) >= 100 else f"{number:.2g}"


def _share_named(column: Column, asked: set[str]) -> float:
    words = words_of(column.label)
    return sum(word in asked for word in words) / (len(words) or 1)


def scene_for(
    question: str,
    sources: Sequence[Source],
    variables: Mapping[str, Any],
    recent: Sequence[str],
    has_values: bool,
) -> Scene:
    """The tables that the question names, else those of the `recent` one, else the likeliest.

    Another is added only if it holds something that the question asks for, since a model joins
    whatever it is shown.
    """
    words = [word for word in words_of(question[:_READ]) if word not in FUNCTION_WORDS]

    def rank(source: Source) -> tuple[bool, float]:
        names = _names_in(source)
        shared = sum(_is_among(word, names) for word in {*words})
        is_held = f"`{source.variable}`" in question
        score = shared + 1.5 * (source.title in recent) + 100 * is_held
        return source.is_named_in(question), score

    tables: list[Table] = []
    others: list[Table] = []
    for source in sorted(sources, key=rank, reverse=True)[:_MOST_TABLES]:
        is_wanted = not tables or source.is_named_in(question)
        try:
            table = prepare(source, variables, [each.name for each in tables])
        except Exception:
            if is_wanted:
                raise
            continue
        so_far = Scene(question, tables, has_values)
        is_followed = source.title in recent and tables[:1] and tables[0].title in recent
        if (
            is_wanted
            or (is_followed and not tables[0].source.is_named_in(question))
            or _adds(table, so_far)
        ):
            tables.append(table)
        else:
            others.append(table)
    scene = Scene(question, sorted(tables, key=lambda each: -each.rows), has_values)
    first = tables[0].source
    if first.is_named_in(question) or f"`{first.variable}`" in question:
        return scene
    return _with_rivals(scene, others, is_followed=first.title in recent)


def _with_rivals(scene: Scene, others: Sequence[Table], *, is_followed: bool) -> Scene:
    least = len(scene.unexplained())
    left = [(len(replace(scene, tables=[each]).unexplained()), each) for each in others]
    rivals = sorted((each for each in left if each[0] <= least), key=lambda each: each[0])
    is_guess = any(count < least or not is_followed for count, _ in rivals)
    return replace(scene, rivals=tuple(table for _, table in rivals), is_guess=is_guess)


def _adds(table: Table, scene: Scene) -> bool:
    """Whether it explains more of the question, or is a lookup and a name is unexplained."""
    before = scene.unexplained()
    after = Scene(scene.question, [*scene.tables, table], scene.has_values).unexplained()
    if not any(_keys(each, table) or _keys(table, each) for each in scene.tables):
        return len(after) < len(before) and not scene.links() and len(before) > 2 * len(after)
    names = {word.lower() for word in re.findall(r"(?<=\w )[A-Z]\w+", scene.question)}
    return len(after) < len(before) or bool(names.intersection(before) - _CALENDAR)


def _names_in(source: Source) -> list[str]:
    labels = map(words_of, (source.title, *source.labels))
    return [word for words in labels for word in (*words, *initials(words))]


def initials(words: Sequence[str]) -> list[str]:
    """Such as "rpm". Fewer than three letters would match by chance."""
    return ["".join(word[0] for word in words)] * (len(words) > 2)


def _is_among(word: str, others: Iterable[str]) -> bool:
    return any(is_alike(word, other) for other in others)


def is_alike(one: str, other: str) -> bool:
    """Whether two words differ at most in a short ending, as "city" and "cities" do."""
    short, long = sorted((one, other), key=len)
    if len(short) < 4 or short == long or not short.isalpha():
        return long in (short, f"{short}s")
    stem = short[:-1] if short[-1] in "aeosy" else short
    return long.startswith(stem) and len(long) - len(stem) <= 3 and (len(stem) > 3 or "s" in long)


def _keys(table: Table, lookup: Table) -> list[tuple[str, str]]:
    """The columns of `table` whose values are found in a column that tells `lookup`'s rows apart.

    Whole numbers are found in each other by chance, so those must also be named alike.
    """
    keys = []
    for key in lookup.columns.values():
        if key.kind not in ("text", "number") or not key.values.dropna().is_unique:
            continue
        for column in table.columns.values():
            owner = words_of(column.name)[0]
            is_named = column.name == key.name != "id" or is_alike(owner, lookup.name)
            is_named &= key.kind == "text" or column.name.endswith(key.name)
            if column.kind == key.kind and (is_named or key.kind == "text"):
                sample = column.values.dropna().head(_READ)
                if len(sample) and sample.isin(key.values).mean() >= 0.8:
                    keys.append((column.name, key.name))
    return keys


def _links(question: str, table: Table) -> Iterator[Link]:
    words = words_of(question[:_READ])
    names = _names_in(table.source)
    plain = {w for w in words if w not in FUNCTION_WORDS and not _is_among(w, names)}
    marked = {*words_of(" ".join(re.findall(r"(?<=[\w,] )[A-Z]\w*|(?<=\W['\"])\w+", question)))}
    phrases = {
        tuple(words[start : start + length])
        for length in range(1, _LONGEST_PHRASE + 1)
        for start in range(len(words) - length + 1)
    }
    for column in table.columns.values():
        if column.kind != "text":
            continue
        counts = column.values.value_counts().head(_MOST_SEARCHED)
        values = [(str(v), tuple(words_of(v)), n) for v, n in counts.items() if len(str(v)) < 100]
        is_few = len(values) <= _FEW_VALUES
        exact = [
            Link(its, table, column, value)
            for value, its, count in values
            if its in phrases and (plain | marked).intersection(its)
            # Among thousands of names, any word is one.
            if is_few or len(plain.intersection(its)) > 1 or its[0] in marked or count > 2
        ]
        longest = [a for a in exact if not any({*a.words} < {*b.words} for b in exact)]
        yield from longest
        left = plain.difference(*(each.words for each in longest))
        for word in sorted(left) if is_few else ():
            alike = [value for value, its, _ in values if len(word) > 3 and _is_among(word, its)]
            whole = [value for value in alike if len(words_of(value)) == 1]
            parts = [v for v in alike if not longest and (word in marked or len(words_of(v)) < 3)]
            if len(meant := whole or parts) == 1:
                yield Link((word,), table, column, meant[0], is_exact=False)
