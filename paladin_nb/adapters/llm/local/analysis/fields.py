"""Reads a typed answer from a result. Its columns count by their names, never by their order."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import jsonschema_rs

from paladin_nb.adapters.llm.local.analysis.linking import Scene
from paladin_nb.adapters.llm.local.analysis.results import Result
from paladin_nb.adapters.llm.local.analysis.tables import words_of


def typed(result: Result, schema: Mapping[str, Any], scene: Scene) -> str:
    """The result as JSON that fits the schema, or nothing if it has another shape."""
    fields = schema.get("properties", {})
    if not (chosen := in_fields(result, [*fields])) or result.length > len(result.rows):
        return ""
    value = {}
    for place, (name, field) in enumerate(fields.items()):
        cells = [row[place] for row in chosen.rows]
        cells = [scene.label(cell) if isinstance(cell, str) else cell for cell in cells]
        value[name] = _as_field(cells[0] if len(cells) == 1 else cells, field)
    is_valid = jsonschema_rs.is_valid(dict(schema), value)
    return json.dumps(value, ensure_ascii=False) if is_valid else ""


def in_fields(result: Result, fields: Sequence[str]) -> Result | None:
    """For each field the column of its name, or with a word that is its own, or the one left."""
    header = ["".join(words_of(each)) for each in result.header]
    places = {f: header.index(name) for f in fields if (name := "".join(words_of(f))) in header}
    wanted = {field: {*words_of(field)} for field in fields if field not in places}
    offered = {n: {*words_of(h)} for n, h in enumerate(result.header) if n not in places.values()}
    for field, words in wanted.items():
        own = words.difference(*(wanted[other] for other in wanted if other != field))
        if len(found := [place for place in offered if own & offered[place]]) == 1:
            places[field] = found[0]
    left = [place for place in offered if place not in places.values()]
    if len(left) == 1 == len(fields) - len(places):
        places = dict.fromkeys(fields, left[0]) | places
    if len({*places.values()}) < len(fields):
        return None
    rows = [[row[places[name]] for name in fields] for row in result.rows]
    return Result(fields, rows, result.length)


def _as_field(value: Any, field: Any) -> Any:
    kind = field.get("type") if isinstance(field, dict) else None
    if kind == "string" and value is not None:
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value)
    if kind == "boolean":
        return {"yes": True, "true": True, "no": False, "false": False}.get(str(value).lower())
    return [value] if kind == "array" and not isinstance(value, list) else value
