"""A tool's schema as a flat list of parameters, and typed text as their values."""

import json
from dataclasses import dataclass
from typing import Any

from paladin_nb.core.tools import Armament

_DEEPEST = 8


@dataclass(frozen=True)
class Parameter:
    """`kind` is for people. `choices` is empty unless only a few values are allowed."""

    name: str
    kind: str
    description: str
    is_required: bool
    default: str
    choices: list[Any]

    def read(self, typed: str) -> Any:
        """Text that is not JSON is passed on as it is, for the schema's check to explain."""
        if self.kind == "string":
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
    if isinstance(kinds := schema.get("type"), list):
        schema = {**schema, "type": " or ".join(kind for kind in kinds if kind != "null")}
    return {**_settled(inner, root, depth + 1), **schema}


def _options(schema: dict[str, Any]) -> list[Any]:
    options = schema.get("anyOf") or schema.get("oneOf") or ()
    return [option for option in options if option != {"type": "null"}]


def _kind(schema: dict[str, Any], root: dict[str, Any]) -> str:
    if schema.get("type") == "array" and (of := _settled(schema.get("items"), root).get("type")):
        return f"array of {of}"
    kinds = (str(_settled(option, root).get("type", "any")) for option in _options(schema))
    return str(schema.get("type") or " or ".join(dict.fromkeys(kinds)) or "any")


def _default(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _choices(schema: dict[str, Any]) -> list[Any]:
    if "const" in schema:
        return [schema["const"]]
    return schema.get("enum") or ([True, False] if schema.get("type") == "boolean" else [])
