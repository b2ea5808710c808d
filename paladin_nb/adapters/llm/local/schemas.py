"""A JSON Schema as the grammar engine takes it, and as a small model reads it best."""

import json
import re
from collections.abc import Mapping
from typing import Any

_LAYOUT = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
}
_BY_NAME = ("properties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties")
# Look-around, back-references and word boundaries. With one of them the whole grammar would be
# dropped, so such a pattern is left to the check that follows each reply.
_BEYOND_GRAMMARS = re.compile(r"\(\?<?[=!]|\\[1-9bBZ]")
_DEEPEST_SKETCH = 5


def for_grammar(schema: Mapping[str, Any]) -> dict[str, Any]:
    """The schema with one fixed layout, and with no room for keys that it does not name."""
    return {**_closed(dict(schema)), "x-guidance": _LAYOUT}


def _closed(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    closed = schema | {key: _closed(schema[key]) for key in _NESTED if key in schema}
    for key in schema.keys() & _BY_NAME:
        closed[key] = {name: _closed(each) for name, each in schema[key].items()}
    if "properties" in schema and set(schema.get("required", ())) <= set(schema["properties"]):
        closed.setdefault("additionalProperties", False)
    if _BEYOND_GRAMMARS.search(schema.get("pattern", "")):
        del closed["pattern"]
    return closed


def sketch(schema: Mapping[str, Any]) -> str:
    """The shape of a value, such as {"mood": "good" or "bad", "stars": integer}."""
    return _sketch(schema, schema.get("$defs", {}), _DEEPEST_SKETCH)


def _sketch(schema: Any, definitions: Mapping[str, Any], depth: int) -> str:
    if not isinstance(schema, Mapping) or not depth:
        return "..."
    if "$ref" in schema:
        schema = {**definitions.get(schema["$ref"].rpartition("/")[2], {}), **schema}

    def inner(part: Any) -> str:
        return _sketch(part, definitions, depth - 1)

    if values := [schema["const"]] if "const" in schema else schema.get("enum"):
        shape = " or ".join(json.dumps(value, ensure_ascii=False) for value in values)
    elif options := schema.get("anyOf") or schema.get("oneOf"):
        shape = " or ".join(map(inner, options))
    elif "properties" in schema:
        fields = (f'"{name}": {inner(part)}' for name, part in schema["properties"].items())
        return f"{{{', '.join(fields)}}}"
    elif "items" in schema:
        shape = f"[{inner(schema['items'])}, ...]"
    else:
        shape = str(schema.get("type", "any"))
    return f"{shape} ({schema['description']})" if "description" in schema else shape
