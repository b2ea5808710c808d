"""A tool's schema as a flat list of parameters, and typed text as their values."""

import json
from dataclasses import dataclass
from itertools import chain
from typing import Any

from paladin_nb.core.armaments import Armament

_DEEPEST = 8


@dataclass(frozen=True)
class Parameter:
    """`types` are the JSON types that it takes, but for null, and `kind` says them to people.

    `choices` is empty unless only a few values are allowed.
    """

    name: str
    types: list[str]
    kind: str
    description: str
    is_required: bool
    default: str
    choices: list[Any]

    def read(self, typed: str) -> Any:
        """Text that is not JSON is passed on as it is, for the schema's check to explain."""
        if self.types == ["string"]:
            return typed
        try:
            return json.loads(typed, parse_constant=str)
        except (ValueError, RecursionError):
            return typed


def parameters_of(tool: Armament) -> list[Parameter]:
    root = tool.parameters
    properties = _settled(root, root).get("properties") or {}
    schemas = {name: _settled(schema, root) for name, schema in properties.items()}
    return [
        Parameter(
            name,
            _types(schema, root),
            _kind(schema, root),
            str(schema.get("description") or ""),
            name in tool.required_params,
            _default(schema.get("default")),
            _choices(schema),
        )
        for name, schema in schemas.items()
    ]


def _settled(schema: Any, root: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """Follows a local `$ref`, and takes "X or null" as X."""
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return {}
    inner: Any = None
    if str(pointer := schema.get("$ref")).startswith("#/"):
        inner = root
        for step in str(pointer).split("/")[1:]:
            inner = inner.get(step) if isinstance(inner, dict) else None
    elif len(options := _options(schema)) == 1:
        inner = options[0]
    return {**_settled(inner, root, depth + 1), **schema}


def _options(schema: dict[str, Any]) -> list[Any]:
    options = schema.get("anyOf") or schema.get("oneOf") or ()
    return [option for option in options if option != {"type": "null"}]


def _types(schema: dict[str, Any], root: dict[str, Any]) -> list[str]:
    """The schema's own, or else those of its alternatives."""
    options = (_own_types(_settled(option, root)) or ["any"] for option in _options(schema))
    return _own_types(schema) or [*dict.fromkeys(chain(*options))] or ["any"]


def _own_types(schema: dict[str, Any]) -> list[str]:
    given = schema.get("type")
    if isinstance(given, list):
        return [kind for kind in given if kind != "null"]
    return [str(given)] if given else []


def _kind(schema: dict[str, Any], root: dict[str, Any]) -> str:
    items = _own_types(_settled(schema.get("items"), root))
    if items and _own_types(schema) == ["array"]:
        return f"array of {' or '.join(items)}"
    return " or ".join(_types(schema, root))


def _default(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _choices(schema: dict[str, Any]) -> list[Any]:
    if "const" in schema:
        return [schema["const"]]
    return schema.get("enum") or ([True, False] if schema.get("type") == "boolean" else [])
