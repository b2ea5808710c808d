"""JSON Schemas in the forms that providers accept."""

import json
from collections.abc import Mapping
from typing import Any

from paladin_nb.adapters.llm import wording
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.tools import Armament

_BY_NAME = ("properties", "$defs")


def tool_parameters(tool: Armament) -> dict[str, Any]:
    """The tool's schema with a type and properties, which some providers insist on."""
    schema = tool.parameters
    if "properties" in schema and "type" in schema:
        return schema
    return {"type": "object", "properties": {}, **schema}


def system_with_schema(request: LlmRequest) -> str:
    """The system prompt, followed by the answer's schema if there is one."""
    if not request.output_schema:
        return request.system
    schema = json.dumps(dict(request.output_schema), ensure_ascii=False, separators=(",", ":"))
    return f"{request.system}\n\n{wording.SCHEMA.format(schema=schema)}".lstrip()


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
