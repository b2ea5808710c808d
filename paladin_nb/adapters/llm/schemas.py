"""JSON Schemas, reshaped into the forms that providers take."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from paladin_nb.core import prompts
from paladin_nb.core.tools import Armament

Schema = dict[str, Any]

_BY_NAME = ("properties", "$defs")
_NOT_AT_ROOT = ("anyOf", "oneOf", "allOf", "not", "enum", "const", "if", "then", "else", "$ref")
# Where a reference to one of those is pointed, once it has left the root.
_MOVED = "whole_arguments"


def tool_parameters(tool: Armament) -> Schema:
    """The tool's schema as one object, which names every argument of any of its alternatives.

    How they combine is told in its description. A call is checked against the tool's own schema.
    """
    schema = tool.parameters
    if not (rules := {key: schema[key] for key in _NOT_AT_ROOT if key in schema}):
        return {"type": "object", "properties": {}, **schema}
    properties, required = _Arguments(schema).of(schema)
    flat = {key: value for key, value in schema.items() if key not in rules}
    flat |= {"type": "object", "properties": properties, "required": required}
    flat["description"] = prompts.ARGUMENT_RULES.format(
        description=schema.get("description", ""),
        rules=json.dumps(rules, ensure_ascii=False, separators=(",", ":")),
    ).lstrip()
    if (repointed := _repointed(flat)) != flat:
        repointed["$defs"] = {**repointed.get("$defs", {}), _MOVED: _repointed(rules)}
    return dict(repointed)


class _Arguments:
    """Gathers the properties of a schema's parts, and the names that every valid call has."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._referred: dict[str, tuple[Schema, list[str]]] = {}

    def of(self, schema: Any) -> tuple[Schema, list[str]]:
        if not isinstance(schema, dict):
            return {}, []
        parts = [*map(self.of, schema.get("allOf", ()))]
        parts += [self._of_reference(schema["$ref"])] if "$ref" in schema else []
        required = [*schema.get("required", ()), *(name for _, names in parts for name in names)]
        conditional = [schema.get("then"), schema.get("else")]
        for choices in filter(None, (schema.get("anyOf"), schema.get("oneOf"), conditional)):
            found = [*map(self.of, choices)]
            required += (name for name in found[0][1] if all(name in names for _, names in found))
            parts += found
        kinds: dict[str, list[Any]] = {name: [] for name in required}
        for name, kind in (item for properties, _ in parts for item in properties.items()):
            if kind not in kinds.setdefault(name, []) and kind:
                kinds[name].append(kind)
        merged = {n: {"anyOf": ks} if ks[1:] else next(iter(ks), {}) for n, ks in kinds.items()}
        return merged | schema.get("properties", {}), [*dict.fromkeys(required)]

    def _of_reference(self, reference: str) -> tuple[Schema, list[str]]:
        if reference not in self._referred:
            self._referred[reference] = {}, []  # It may lead back to itself.
            target: Any = self._root if reference.startswith("#") else None
            for step in unquote(reference).split("/")[1:]:
                if isinstance(target, list):
                    target = {str(place): each for place, each in enumerate(target)}
                key = step.replace("~1", "/").replace("~0", "~")
                target = target.get(key) if isinstance(target, dict) else None
            self._referred[reference] = self.of(target)
        return self._referred[reference]


def _repointed(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_repointed, value)]
    if not isinstance(value, dict):
        return value
    copy = {key: _repointed(each) for key, each in value.items()}
    if str(copy.get("$ref")).removeprefix("#/").partition("/")[0] in _NOT_AT_ROOT:
        copy["$ref"] = f"#/$defs/{_MOVED}{copy['$ref'][1:]}"
    return copy


def is_closed(schema: Mapping[str, Any]) -> bool:
    """Whether every field has a name and a type. Strict modes can express no other schema."""
    if not schema.keys() & {"type", "anyOf", "$ref", "enum", "const"} or "prefixItems" in schema:
        return False
    is_open = "properties" not in schema or schema.get("additionalProperties", False) is not False
    if schema.get("type") == "object" and is_open:
        return False
    parts = [*schema.get("anyOf", ())]
    parts += (part for key in _BY_NAME for part in schema.get(key, {}).values())
    if schema.get("type") == "array":
        parts.append(schema.get("items"))
    return all(isinstance(part, dict) and is_closed(part) for part in parts)


def strict(schema: Mapping[str, Any]) -> dict[str, Any]:
    """A closed schema as OpenAI's strict mode wants it: all fields required, and no others."""
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}
    result = {key: value for key, value in schema.items() if key not in ("default", "uniqueItems")}
    for key in _BY_NAME:
        if key in schema:
            result[key] = {name: strict(part) for name, part in schema[key].items()}
    if "anyOf" in schema:
        result["anyOf"] = [strict(part) for part in schema["anyOf"]]
    if "items" in schema:
        result["items"] = strict(schema["items"])
    if "properties" in schema:
        result |= {"required": list(schema["properties"]), "additionalProperties": False}
    return result
