"""JSON Schemas in the forms that providers accept."""

import json
from typing import Any

from paladin_nb.adapters.llm import wording
from paladin_nb.core.armaments import Armament
from paladin_nb.core.llm import LlmRequest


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
