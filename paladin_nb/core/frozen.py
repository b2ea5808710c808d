"""The pydantic settings that the core's value types share."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    """An immutable value. Its validator is built on first use, which keeps imports fast."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid")


def is_empty(value: object) -> bool:
    """For `Field(exclude_if=...)`: leaves a field out of the JSON when it holds nothing."""
    return not value
