"""A tool's description, a call to it, and the result."""

from typing import Any, Self
from uuid import UUID, uuid4

from pydantic import Field, model_validator

from paladin_nb.core.frozen import Frozen, is_empty
from paladin_nb.core.messages import Image
from paladin_nb.core.recording import Recording

BUILT_IN = "built-in"
PYTHON_TOOL = "python"


class Armament(Frozen):
    """One tool. `source` is "built-in", "function" or "mcp:SERVER" for the tools we make."""

    name: str
    description: str = ""
    parameters: dict[str, Any] = Field(default_factory=lambda: {"type": "object"})
    required_params: list[str] = Field(default_factory=list)
    source: str = Field(default="", exclude_if=is_empty)
    # How another kernel can reach the tool. It never holds a secret or code.
    origin: dict[str, Any] = Field(default_factory=dict, exclude_if=is_empty)

    @model_validator(mode="before")
    @classmethod
    def _required_from_schema(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(schema := data.get("parameters"), dict):
            required = schema.get("required")
            return {"required_params": required if isinstance(required, list) else [], **data}
        return data


class ArmamentCall(Frozen):
    """A request to run a tool."""

    tool_name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    call_id: UUID = Field(default_factory=uuid4)


class ArmamentResult(Frozen):
    """What came of a call. A tool that ran and failed is a result with `success` false."""

    call_id: UUID
    success: bool
    output: Any = None
    error: str | None = None
    execution_time_ms: int = 0
    printed: str = Field(default="", exclude_if=is_empty)
    images: tuple[Image, ...] = Field(default=(), exclude_if=is_empty)
    # Remarks of ours for the model and the reader. They never decide whether a record matches.
    hints: tuple[str, ...] = Field(default=(), exclude_if=is_empty)
    # Set when `error` is wording of ours: a stable word that stands for it in a record's match.
    fault: str = Field(default="", exclude_if=is_empty)
    # For the `python` tool: the statements that ran to their end, which is what an export needs.
    completed_code: str = Field(default="", exclude=True)
    recording: Recording | None = Field(default=None, exclude=True)

    @classmethod
    def succeeded(cls, call_id: UUID, output: Any, execution_time_ms: int = 0) -> Self:
        return cls(
            call_id=call_id, success=True, output=output, execution_time_ms=execution_time_ms
        )

    @classmethod
    def failed(
        cls, call_id: UUID, error: str, execution_time_ms: int = 0, *, fault: str = ""
    ) -> Self:
        return cls(
            call_id=call_id,
            success=False,
            error=error,
            execution_time_ms=execution_time_ms,
            fault=fault,
        )
