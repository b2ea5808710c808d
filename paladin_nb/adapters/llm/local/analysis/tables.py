"""The user's frames, databases and CSV files as tidy tables, and the code that makes each so."""

import json
import keyword
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import PurePath
from typing import Any

import duckdb
import pandas as pd

from paladin_nb.adapters.description_text import csv_options
from paladin_nb.adapters.llm.local.analysis.tidying import Reading, has_totals_row, read_column
from paladin_nb.adapters.variables import column_names, is_frame, is_from, is_table
from paladin_nb.core.messages import Attachment

# A database's table or a file is read into memory, so a longer one is left to a single program.
MOST_ROWS = 500_000
# A row's place in its table, from 1. A table has it only for a program that names it.
POSITION = "row_position"
_OUR_NAMES = ("db", "duckdb", "json", "np", "pd", "plt", "stats", POSITION)


class TooLong(Exception):
    """A table has more than `MOST_ROWS`."""


@dataclass(frozen=True, slots=True)
class Source:
    """`code` gives a pandas frame from `variable`, which a file does not have.

    `title` is the table's name for the user, and `labels` are its columns' if they are known.
    """

    title: str
    variable: str
    code: str
    labels: tuple[Any, ...]
    # In place of `code`, for a look that needs no approval.
    preview: str = ""
    is_lazy: bool = False
    is_pandas: bool = False

    def is_named_in(self, question: str) -> bool:
        return f" {' '.join(words_of(self.title))} " in f" {' '.join(words_of(question))} "


@dataclass(frozen=True, slots=True)
class Column:
    """`label` is the user's name for it, and `name` the model's."""

    label: Any
    name: str
    reading: Reading

    @property
    def values(self) -> Any:
        return self.reading.values

    @property
    def kind(self) -> str:
        kinds = dict.fromkeys("iuf", "number") | {"b": "boolean", "M": "date", "m": "interval"}
        return kinds.get(self.values.dtype.kind, "text")


@dataclass(frozen=True, slots=True)
class Table:
    source: Source
    name: str
    columns: dict[str, Column]
    rows: int
    has_totals: bool

    @property
    def title(self) -> str:
        return self.source.title

    def preparation(self, used: Collection[str]) -> Iterator[str]:
        """Lines that bind `name` to a copy, in which the `used` columns are tidy."""
        columns = [each for each in self.columns.values() if each.name in used]
        labels = [each.label for each in self.columns.values()]
        names = {each.label: each.name for each in columns if each.label != each.name}
        if len({*labels}) < len(labels) or not all(type(each) is str for each in labels):
            renaming = f".set_axis({literal([*self.columns])}, axis=1)"
        else:
            renaming = f".rename(columns={literal(names)})" if names else ".copy()"
        yield f"{self.name} = {self.source.code}{'.iloc[:-1]' * self.has_totals}{renaming}"
        for column in columns:
            if column.reading.code:
                series = f'{self.name}["{column.name}"]'
                yield f"{series} = {column.reading.code.replace('{}', series)}"
        if POSITION in used:
            yield f'{self.name}["{POSITION}"] = range(1, len({self.name}) + 1)'


def literal(value: Any) -> str:
    """Texts, and lists and dicts of them, as Python."""
    return json.dumps(value, ensure_ascii=False)


def sources_in(variables: Mapping[str, Any], attachments: list[Attachment]) -> list[Source]:
    """Every frame, and the series, databases and files among the `attachments`."""
    named = {each.name: each.all_facts for each in attachments}
    sources = [
        _frame(name, value)
        for name, value in variables.items()
        if (is_frame(value) and name[:1] != "_") or (name in named and is_table(value))
    ]
    for name, facts in named.items():
        if name in variables and "tables" in facts:
            sources += _database(name, facts)
        elif facts.get("format") == "CSV" and facts["has_header"]:
            variable = "" if facts["kind"] == "file" else name
            # As text, or a code would lose its leading zeros.
            options = [variable or repr(name), *csv_options(facts), "dtype=str"]
            code = f"pd.read_csv({', '.join(options)}"
            labels = tuple(facts.get("header", ()))
            if not variable or variable in variables:
                preview = f"{code}, nrows={MOST_ROWS + 1})"
                sources.append(Source(name, variable, f"{code})", labels, preview))
    return sources


def _frame(name: str, value: Any) -> Source:
    code = name if is_frame(value) else f"{name}.to_frame()"
    frame = value if is_frame(value) else value.to_frame()
    labels = tuple(column_names(frame))
    if is_from(frame, "pandas", "DataFrame"):
        levels = [each for each in frame.index.names if each is not None and each not in labels]
        if levels or (frame.index.names == [None] and frame.index.dtype.kind not in "iu"):
            code += ".reset_index(allow_duplicates=True)"
        return Source(name, name, code, (*levels, *labels), is_pandas=is_frame(value))
    # Not `to_pandas`, which needs pyarrow.
    form = "pd.DataFrame({}.to_dict(as_series=False))"
    if not is_from(frame, "polars", "LazyFrame"):
        return Source(name, name, form.format(code), labels)
    empty = f"pd.DataFrame({{each.name: each.to_numpy() for each in {name}.clear().collect()}})"
    return Source(name, name, form.format(f"{name}.collect()"), labels, empty, is_lazy=True)


def _database(name: str, facts: Mapping[str, Any]) -> Iterator[Source]:
    def code(query: str) -> str:
        if facts["kind"].startswith("DuckDB"):
            return f"{name}.sql({literal(query)}).df()"
        return f"pd.read_sql({literal(query)}, {name}{facts.get('by', '')})"

    for table in facts["tables"]:
        if not table.get("is_broken"):
            query = f"SELECT * FROM {_quoted(table['name'], facts['kind'])}"
            labels = tuple(label.strip('"') for label, _ in table.get("columns", ()))
            preview = code(f"{query} LIMIT {MOST_ROWS + 1}")
            yield Source(table["name"].replace('"', ""), name, code(query), labels, preview)


def _quoted(table: str, kind: str) -> str:
    """A description quotes only the names that are no identifiers, and `order` is one."""
    if '"' in table or re.search("mysql|mariadb", kind):
        return table
    return ".".join(f'"{part}"' for part in table.split("."))


def prepare(source: Source, variables: Mapping[str, Any], taken: Collection[str]) -> Table:
    """Reads the table, on the thread that owns it. `taken` are the names of the others."""
    scope = {source.variable: variables.get(source.variable), "pd": pd}
    frame = eval(source.preview or source.code, scope)
    if source.preview and len(frame) > MOST_ROWS:
        raise TooLong(source.title)
    series = [frame.iloc[:, number] for number in range(frame.shape[1])]
    readings = [*map(read_column, series)]
    if has_totals := has_totals_row([each.values for each in readings]):
        readings = [read_column(each.iloc[:-1]) for each in series]
    columns: dict[str, Column] = {}
    for label, reading in zip(frame.columns, readings, strict=True):
        name = plain_name(label, {*columns, POSITION})
        columns[name] = Column(label, name, reading)
    others = {*taken, *_OUR_NAMES, *variables} - {source.title}
    stem = source.title if source.variable else PurePath(source.title).stem
    name = plain_name(stem, others | {*_OUR_NAMES})
    return Table(source, name, columns, len(frame) - has_totals, has_totals)


def words_of(text: Any) -> list[str]:
    """In lower case and without accents, with "NetSales" as two."""
    plain = unicodedata.normalize("NFKD", str(text))
    plain = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", plain))
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])", " ", plain).lower())


def plain_name(label: Any, taken: Collection[str]) -> str:
    """In snake_case, which needs no quotes in SQL or Python."""
    name = "_".join(words_of(str(label).replace("%", " percent ").replace("#", " number ")))
    name = name if name.isidentifier() else "_".join(["column", *re.findall("[a-z0-9]+", name)])
    name += "_" * (name in _reserved() or keyword.iskeyword(name))
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return name if name not in taken else next(each for each in numbered if each not in taken)


@cache
def _reserved() -> set[str]:
    with duckdb.connect() as db:
        rows = db.sql("SELECT keyword_name, keyword_category FROM duckdb_keywords()").fetchall()
    return {word for word, category in rows if category in ("reserved", "type_function")}
