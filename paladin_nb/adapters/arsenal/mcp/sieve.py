"""Takes malformed tools out of a page of the list, which the SDK would refuse as a whole."""

from typing import Any

from mcp import types
from pydantic import ValidationError


class Sieve:
    """A middleware for the SDK's client. `dropped` holds a reason for each tool's name."""

    def __init__(self) -> None:
        self.dropped: dict[str, str] = {}

    async def __call__(self, message: Any, call_next: Any) -> Any:
        answer = await call_next(message)
        if message.method == "tools/list" and isinstance(answer.get("tools"), list):
            answer["tools"] = [tool for tool in answer["tools"] if self._keeps(tool)]
        return answer

    def _keeps(self, tool: Any) -> bool:
        if not isinstance(tool, dict):
            return False
        tool.pop("outputSchema", None)  # It is never used, so it may not cost the tool.
        if isinstance(schema := tool.get("inputSchema"), dict):
            schema.setdefault("type", "object")
        try:
            schema = types.Tool.model_validate(tool, by_name=False).input_schema
        except ValidationError:
            schema = {}
        if not (is_sound := _describes_object(schema)):
            self.dropped[str(tool.get("name"))] = "Its name or its input schema is malformed."
        return is_sound


def _describes_object(schema: dict[str, Any]) -> bool:
    properties, required = schema.get("properties", {}), schema.get("required", [])
    return (
        schema.get("type") == "object"
        and isinstance(schema.get("$schema", ""), str)
        and isinstance(properties, dict)
        and isinstance(required, list)
        and all(isinstance(each, dict | bool) for each in properties.values())
        and all(isinstance(each, str) for each in required)
    )
