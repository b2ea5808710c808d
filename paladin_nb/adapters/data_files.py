"""Facts about a data file or a document, and the rules on which files may be read.

A task may be a stranger's text, and what is read here goes to a provider with no approval.
"""

import csv
import glob
import json
import re
import warnings
from collections import Counter
from contextlib import closing, suppress
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from paladin_nb.adapters.documents import reading
from paladin_nb.adapters.secrets import mask
from paladin_nb.adapters.variables import MAX_COLUMNS, exact
from paladin_nb.core.errors import ConfigurationError
from paladin_nb.core.messages import ON_DISK

_DELIMITED = (".csv", ".tsv", ".tab", ".psv")
_JSON = (".json", ".jsonl", ".ndjson", ".geojson")
_TEXT = (".log", ".sql")
_PARQUET = (".parquet", ".pq")
_EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
_SUFFIXES = (*_DELIMITED, *_JSON, *_TEXT, *_PARQUET, *_EXCEL, *reading.SUFFIXES)
_PRIVATE = re.compile("secret|credential|password|api.?key", re.I)
_PLAIN_NAME = re.compile(r"\w[\w./-]*+")
_READ_BYTES = 64 * 1024
_MAX_CHARACTERS = 2000
_ROWS = 5
_MAX_SHEETS = 20
# A reader loads all of a workbook's texts before its first row.
_MAX_WORKBOOK_BYTES = 10 * 2**20
_VALUE = re.compile(r"[-+$€£(]?[\d.,:/ -]*+%?$|[^@]*+@|\d{4}-\d\d")


def is_there(path: Path) -> bool:
    """Whether it exists and is no folder. A network share is not asked, since that logs in."""
    with suppress(OSError, ValueError, RuntimeError):
        path = path.expanduser()
        return not str(path).startswith("\\\\") and path.exists() and not path.is_dir()
    return False


def is_data_name(name: str) -> bool:
    """Whether this would be taken for a data file's name, and not for a command or an address."""
    return name.lower().endswith(_SUFFIXES) and bool(_PLAIN_NAME.fullmatch(name))


def file_facts(path: Path, samples: bool, may_read: bool, room: int) -> dict[str, Any]:
    """What is in a file, or under "unread" the reason why it was not read.

    `room` is how many characters of a document to give.
    """
    if not is_there(path):
        return {"is_missing": True}
    return {ON_DISK: True, **_content(path, samples, may_read, room)}


def _content(path: Path, samples: bool, may_read: bool, room: int) -> dict[str, Any]:
    if reason := _refusal(path.expanduser()) or ("" if may_read else "not allowed"):
        return {"unread": reason}
    path = path.expanduser().resolve()
    suffix = path.suffix.lower()
    try:
        if suffix in _PARQUET:
            return _parquet(path)
        if suffix in _EXCEL:
            return _workbook(path, samples)
        if not reading.is_document(path):
            return _text_file(path, samples, _MAX_CHARACTERS)
        return (_text_file if reading.is_plain_text(path) else _document)(path, samples, room)
    except ImportError:
        return {"unread": "no reader"}
    except PermissionError:
        return {"unread": "no permission"}
    except Exception:  # Each reader has errors of its own, and they quote the file.
        return {"unread": "damaged"}


def _refusal(path: Path) -> str:
    real, here = path.resolve(), Path.cwd().resolve()
    if not real.is_relative_to(here):
        return "outside"
    if any(part.startswith(".") for part in (path.name, *real.relative_to(here).parts)):
        return "hidden"
    if not real.is_file() or {path.suffix.lower(), real.suffix.lower()} - {*_SUFFIXES}:
        return "not data"
    return "private" if _PRIVATE.search(real.name) else ""


def _document(path: Path, samples: bool, room: int) -> dict[str, Any]:
    try:
        document = reading.read_document(path)
    except reading.Unreadable as error:
        return {"unread": "no text", "cause": str(error)}
    except ConfigurationError as error:
        return {"unread": "no text", "cause": f"its reader is missing. {error}".rstrip(".")}
    facts = {"format": path.suffix[1:].upper(), "gap": document.gap}
    return {**facts, **text_facts(document.text, room)} if samples else facts


def text_facts(text: str, room: int) -> dict[str, Any]:
    # Masked before it is cut, since the start of a key would no longer be recognised.
    return {"text": mask(text[: room + _MAX_CHARACTERS])[:room], "is_cut": len(text) > room}


def _text_file(path: Path, samples: bool, room: int) -> dict[str, Any]:
    suffix, size = path.suffix.lower(), max(_READ_BYTES, 4 * room)
    with path.open("rb") as file:
        data = file.read(size)
    whole = _whole_characters(data) if len(data) == size else data
    decoded = reading.decoded(whole, is_prose=reading.is_document(path))
    if decoded is None or "\0" in (text := str(decoded)):
        return {"unread": "damaged"}
    text = mask(text.replace("\r\n", "\n").replace("\r", "\n")).rstrip()
    facts: dict[str, Any] = {"format": "JSON" if suffix in _JSON else "text"}
    if decoded.encoding != "utf_8":
        facts |= {"encoding": decoded.encoding, "is_guess": not decoded.bom}
    if not text:
        return {**facts, "is_empty": True}
    shown = text[:room]
    if suffix in _DELIMITED:
        facts |= _delimited(text, "\t" if suffix in (".tsv", ".tab") else ",", samples)
        if len(text) > _MAX_CHARACTERS // 2:
            shown = "\n".join(shown.split("\n")[: facts["skipped"] + 1 + _ROWS])
    elif suffix in _JSON:
        facts |= _records(text)
    is_cut = shown != text or len(data) == size
    return {**facts, "text": shown, "is_cut": is_cut} if samples else facts


def _whole_characters(start: bytes) -> bytes:
    """Up to its last line end, or in one long line, up to the last character of UTF-8."""
    lines = start.rpartition(b"\n")[0]
    return lines if len(lines) > len(start) / 2 else start.rstrip(bytes(range(0x80, 0xC0)))[:-1]


def _delimited(text: str, usual: str, samples: bool) -> dict[str, Any]:
    """The delimiter is the one that gives most rows the width of the first."""
    lines = text.splitlines(keepends=True)
    # A title, a comment or Excel's "sep=;" may stand above the table.
    top = next((n for n, line in enumerate(lines) if not line.startswith(("# ", "sep=", "\n"))), 0)

    def reading(delimiter: str) -> tuple[int, int, list[str], str]:
        rows = [*islice(csv.reader(lines[top:], delimiter=delimiter), 50)]
        widths = Counter(map(len, rows))
        first = next((n for n, row in enumerate(rows[:10]) if any(row[1:])), 0)
        width = len(rows[first])
        is_table = width > 1 and (not first or widths[width] > widths[1] + 1)
        first *= is_table
        return is_table * widths[width], top + first, rows[first], delimiter

    readings = map(reading, dict.fromkeys(f"{usual};\t|,"))
    _, skipped, header, delimiter = max(readings, key=lambda each: (each[0], len(each[2])))
    facts = {"format": "CSV", "delimiter": delimiter, "skipped": skipped}
    return facts | _header(header, samples)


def _header(cells: list[Any], samples: bool) -> dict[str, Any]:
    """A first row that looks like data is not given as part of a schema.

    A row of words alone passes for a header, so a file that has no header may give that row away.
    """
    is_data = any(not isinstance(c, str) or (c.strip() and _VALUE.match(c)) for c in cells)
    names = [exact(cell, 200) for cell in cells[:MAX_COLUMNS]]
    facts = {"width": len(cells), "has_header": not is_data}
    return facts | ({"header": names} if samples or not is_data else {})


def _records(text: str) -> dict[str, Any]:
    """The keys of the first object in a list, or on the first of many lines."""
    text = text.lstrip()
    with suppress(ValueError, RecursionError):
        rest = text.removeprefix("[").lstrip()
        first, end = json.JSONDecoder().raw_decode(rest)
        if isinstance(first, dict) and (text[0] == "[" or end < len(rest)):
            return {"keys": [*first][:MAX_COLUMNS], "width": len(first)}
    return {}


def _parquet(path: Path) -> dict[str, Any]:
    """From the file's footer, with whichever library is installed."""
    if find_spec("pyarrow"):
        schema = import_module("pyarrow.parquet").read_schema(path)
        columns = [(field.name, field.type) for field in schema]
    elif find_spec("polars"):
        columns = [*import_module("polars").scan_parquet(path, glob=False).collect_schema().items()]
    else:
        with closing(import_module("duckdb").connect()) as connection:
            relation = connection.read_parquet(glob.escape(str(path)))
            columns = [*zip(relation.columns, relation.types, strict=True)]
    # An enum's type would spell out its values.
    typed = [[name, re.split("[(<]", str(kind).lower())[0]] for name, kind in columns[:MAX_COLUMNS]]
    return {"format": "Parquet", "fields": typed, "width": len(columns)}


def _workbook(path: Path, samples: bool) -> dict[str, Any]:
    if path.stat().st_size > _MAX_WORKBOOK_BYTES:
        return {"unread": "too large"}
    pandas = import_module("pandas")
    engine = "calamine" if find_spec("python_calamine") else None
    with warnings.catch_warnings(action="ignore"), pandas.ExcelFile(path, engine=engine) as book:
        sheets = []
        for name in book.sheet_names[:_MAX_SHEETS]:
            top = book.parse(name, header=None, nrows=_ROWS, dtype=object, na_filter=False)
            rows = top.to_numpy().tolist()
            first = next((n for n, row in enumerate(rows) if sum(c != "" for c in row) > 1), 0)
            sheet = {
                "name": name,
                "skipped": first,
                **_header(rows[first] if rows else [], samples),
            }
            if samples:
                sheet["rows"] = [[*map(exact, row[:MAX_COLUMNS])] for row in rows[first + 1 :][:2]]
            sheets.append(sheet)
        return {"format": "spreadsheet", "sheets": sheets, "count": len(book.sheet_names)}
