"""A Python value as raw facts, and as a tool's output. Both are part of the record format.

The libraries are recognised through `sys.modules`, so none is imported. They are read directly,
because a common interface over them refuses duplicate column names.
"""

import math
import re
import reprlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any

from pydantic import BaseModel, JsonValue
from pydantic_core import SchemaSerializer, core_schema, to_jsonable_python

from paladin_nb.adapters.noise import without_addresses
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import clipped

Facts = dict[str, JsonValue]

MAX_COLUMNS = 60
_SAMPLE_SIZE = 3
# Text columns are sampled for distinct values, in this many rows from the top.
_SCANNED_ROWS = 2000
_MAX_VALUE_CHARACTERS = 40
_MAX_TEXT_CHARACTERS = 2000
_DRAWING_LIBRARIES = ("matplotlib", "seaborn", "mpl_toolkits")
# Fixed, so that the text does not depend on the notebook's own display options.
PANDAS_OPTIONS = {
    "display.max_rows": 60,
    "display.min_rows": 20,
    "display.max_columns": 30,
    "display.max_colwidth": 200,
    "display.width": 160,
}
_TYPE_NAMES = {"object": "text", "str": "text", "string": "text"}
_OTHER_NUMBERS = Decimal | Fraction | complex | timedelta
_ANY = SchemaSerializer(core_schema.any_schema())
_BRIEF = reprlib.Repr()
_BRIEF.maxlist = _BRIEF.maxtuple = _BRIEF.maxdict = _BRIEF.maxset = _BRIEF.maxfrozenset = 20
_BRIEF.maxstring = _BRIEF.maxother = 200


def facts_about(value: Any, *, samples: bool, is_exact: bool) -> tuple[Facts, bool]:
    """The kind, true shape, columns and a few `samples`; and whether its "value" is only a part.

    A model is shown the exact facts. Version 1 of the records holds the others, which are rounded.
    """
    plain = exact if is_exact else _sampled
    if is_from(value, "polars", "LazyFrame"):
        schema = value.collect_schema()
        first = [*schema.items()][:MAX_COLUMNS]
        typed: list[JsonValue] = [[mask(name), _type_name(kind, samples)] for name, kind in first]
        return {"kind": "polars LazyFrame", "shape": [None, len(schema)], "columns": typed}, False
    if is_table(value):
        return _table_facts(value, samples, plain), False
    if is_from(value, "numpy", "ndarray"):
        head = [plain(item) for item in value.flat[: 2 * _SAMPLE_SIZE]]
        shape: Facts = {"kind": "NumPy array", "shape": [*value.shape], "dtype": str(value.dtype)}
        return ({**shape, "values": head} if samples else shape), False
    if samples and is_exact and isinstance(value, _OTHER_NUMBERS):
        return {"kind": type(value).__name__, "value": str(value)}, False
    return _object_facts(value, samples)


def _table_facts(table: Any, samples: bool, plain: Callable[..., JsonValue]) -> Facts:
    is_pandas = is_from(table, "pandas", "DataFrame", "Series")
    library = "pandas" if is_pandas else "polars"
    kind = "DataFrame" if is_frame(table) else "Series"
    top = (table if is_frame(table) else table.to_frame()).head(_SCANNED_ROWS)
    count = min(top.shape[1], MAX_COLUMNS)
    columns = [top.iloc[:, i] if is_pandas else top.to_series(i) for i in range(count)]
    facts: Facts = {
        "kind": f"{library} {kind}",
        "shape": [*table.shape],
        "columns": [[plain(each.name, 200), _type_name(each.dtype, samples)] for each in columns],
    }
    if is_pandas and (named := [plain(name, 200) for name in top.index.names if name is not None]):
        facts["index"] = named
    if samples:
        present = [each.dropna() if is_pandas else each.drop_nulls() for each in columns]
        facts["samples"] = [_sample(each, plain) for each in present]
    return facts


def _object_facts(value: Any, samples: bool) -> tuple[Facts, bool]:
    facts: Facts = {"kind": type(value).__name__}
    is_container = isinstance(value, list | tuple | dict | set | frozenset)
    if is_container or isinstance(value, str):
        facts["length"] = len(value)
    is_plain = isinstance(value, str | int | float | date) or is_from(value, "numpy", "generic")
    # Other objects may compute or fetch to show themselves, so only their type is told.
    if not samples or not (is_container or is_plain):
        return facts, False
    text = without_addresses(_BRIEF.repr(value)) if is_container else as_text(value)
    facts["value"] = _sampled(text, _MAX_TEXT_CHARACTERS)
    # The dots are how `reprlib` and NumPy mark what they leave out.
    return facts, len(text) > _MAX_TEXT_CHARACTERS or (is_container and "..." in text)


def _sample(column: Any, plain: Callable[..., JsonValue]) -> JsonValue:
    """The first distinct values, which for a text column show the model how they are spelled."""
    top = column.head(10 * _SAMPLE_SIZE)
    items = top.to_list()
    if items and type(items[0]) is str:
        texts = column.to_list()
        if all(type(item) is str for item in texts):
            items = [*dict.fromkeys(texts)][: len(items)]
    elif plain is exact and re.match("float(16|32)|halffloat|float.pyarrow", str(top.dtype), re.I):
        items = top.to_numpy()  # A Python float would add digits that the column does not have.
    return [*dict.fromkeys(map(plain, items))][:_SAMPLE_SIZE]


def exact(item: Any, limit: int = _MAX_VALUE_CHARACTERS) -> JsonValue:
    """An item as JSON, with all of a number's digits, and at most `limit` characters of a text."""
    if is_from(item, "numpy", "floating"):
        is_whole = item.is_integer() and abs(float(item)) < 1e11
        item = float(item if is_whole else sys.modules["numpy"].format_float_scientific(item))
    if isinstance(item, float) and math.isfinite(item):
        # As 0.1 + 0.2 is, a number may be a short one but for the error in its last bits.
        short = float(f"{item:.12g}")
        return short if abs(short - item) <= 2 * math.ulp(item) and abs(item) < 1e12 else item
    is_text = isinstance(item, _OTHER_NUMBERS) or is_from(item, "numpy", "timedelta64")
    return _sampled(str(item) if is_text else item, limit)


def _sampled(item: Any, limit: int = _MAX_VALUE_CHARACTERS) -> JsonValue:
    if is_from(item, "numpy", "number", "bool_"):
        item = item.item()
    if isinstance(item, float):
        # Rounded, because the last digits of a computed column differ between machines.
        return float(f"{item:.6g}") if math.isfinite(item) else str(item)
    if item is None or (isinstance(item, int) and abs(item) < 10**limit):
        return item
    plain = isinstance(item, str | date) or is_from(item, "numpy", "generic")
    text = mask(str(item) if plain else without_addresses(reprlib.repr(item)))
    return clipped(text, limit)


def _type_name(dtype: Any, samples: bool) -> str:
    """The type's name, with text called the same in every version of every library."""
    name = mask(str(dtype)).lower()
    if not samples and "enum(" in name:  # polars spells out the values, in a list or struct too.
        name = name.partition("(")[0]
    return _TYPE_NAMES.get(name, name[:_MAX_VALUE_CHARACTERS])


def as_text(value: Any) -> str:
    """The value as a notebook would show it, with NumPy's scalars as plain numbers."""
    if isinstance(value, str):
        return str(value)
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame | pandas.Series):
        with pandas.option_context(*(part for pair in PANDAS_OPTIONS.items() for part in pair)):
            return repr(value)
    if numpy and int(numpy.__version__.partition(".")[0]) >= 2:
        with numpy.printoptions(legacy="1.25", formatter=numpy.get_printoptions()["formatter"]):
            return without_addresses(repr(value))
    return without_addresses(repr(value))


def as_json(value: Any) -> Any:
    """The value as JSON, with text for what has no JSON form."""
    if isinstance(value, Iterator):  # Converting one would use it up, and it may be endless.
        return as_text(value)
    try:
        return to_jsonable_python(_sets_as_lists(value), fallback=_plain)
    except (ValueError, RecursionError):
        return as_text(value)


def _sets_as_lists(value: Any) -> Any:
    """JSON would keep the order of a set of texts, which is another in each process."""
    if isinstance(value, BaseModel) or (is_dataclass(value) and not isinstance(value, type)):
        value = _ANY.to_python(value, by_alias=True)
    if isinstance(value, dict):
        return {key: _sets_as_lists(item) for key, item in value.items()}
    if isinstance(value, set | frozenset) and not all(isinstance(v, int | float) for v in value):
        return sorted(map(_sets_as_lists, value), key=repr)
    return [*map(_sets_as_lists, value)] if isinstance(value, list | tuple) else value


def _plain(value: Any) -> Any:
    is_scalar = type(value).__module__ == "numpy" and value.shape == ()
    return value.item() if is_scalar else as_text(value)


def abridged_shape(value: Any, text: Any) -> str:
    """The shape of a frame or an array, if `text` shows only a part of it."""
    shape = getattr(value, "shape", None)
    is_part = isinstance(shape, tuple) and isinstance(text, str) and (".." in text or "…" in text)
    return str(shape) if is_part else ""


def is_drawing(value: Any) -> bool:
    """Whether this is a plot call's return value, which says nothing that the figure does not."""
    if type(value).__name__ == "ndarray" and value.dtype == object and value.size:
        value = value.flat[0]
    elif type(value) in (list, tuple) and value:
        return is_drawing(value[-1])
    return type(value).__module__.startswith(_DRAWING_LIBRARIES)


def is_frame(value: Any) -> bool:
    return is_from(value, "pandas", "DataFrame") or is_from(
        value, "polars", "DataFrame", "LazyFrame"
    )


def is_table(value: Any) -> bool:
    """Whether it is a frame or a series that holds its values, which a lazy frame does not."""
    return any(is_from(value, library, "DataFrame", "Series") for library in ("pandas", "polars"))


def has_cells(value: Any) -> bool:
    """Whether it is a table or a NumPy array."""
    return is_table(value) or is_from(value, "numpy", "ndarray")


def column_names(frame: Any) -> list[Any]:
    return list(frame.collect_schema() if is_from(frame, "polars", "LazyFrame") else frame.columns)


def replace_folder(text: str, folder: str, name: str) -> str:
    """Puts `name` for a folder's path, except where that is a part of another name."""
    return re.sub(rf"(?<![\w.-]){re.escape(folder)}(?![\w-])", name, text)


def is_from(value: Any, library: str, *classes: str) -> bool:
    """By its type, because `isinstance` asks a proxy for its class, which may raise."""
    module = sys.modules.get(library)
    return any(issubclass(type(value), getattr(module, name, ())) for name in classes)


def is_panic(error: BaseException) -> bool:
    """A panic in a library that is written in Rust is not an `Exception`."""
    return type(error).__name__ == "PanicException"
