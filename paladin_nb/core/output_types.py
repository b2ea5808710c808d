"""Typed answers: the schema that a model is given, and the check of its reply."""

import json
from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from paladin_nb.core.errors import ConfigurationError


class PlainSchema(GenerateJsonSchema):
    """Leaves out the titles that only repeat a field's name, since each one costs tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class AnswerType:
    """An `output` type. Providers want an object, so any other type goes in a `value` field."""

    def __init__(self, annotation: Any) -> None:
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(annotation)
            self.schema = self._adapter.json_schema(schema_generator=PlainSchema)
        except (PydanticUserError, TypeError, AttributeError):
            raise _unusable(annotation) from None
        self.is_wrapped = "properties" not in self.schema
        if self.is_wrapped:
            self._adapter = TypeAdapter(create_model("Answer", value=(annotation, ...)))
            self.schema = self._adapter.json_schema(schema_generator=PlainSchema)

    def read(self, text: str) -> tuple[Any, str]:
        """The value and its text form. Raises `ValueError` with a reason that fits on one line."""
        text = _unfenced(text)
        try:
            value = self._adapter.validate_json(text)
        except ValidationError as error:
            raise ValueError(explain(error)) from None
        if not self.is_wrapped:
            return value, text
        plain = self._adapter.dump_python(value, mode="json")["value"]
        return value.value, plain if isinstance(plain, str) else json.dumps(
            plain, ensure_ascii=False
        )


def _unfenced(text: str) -> str:
    """What is inside the fences, from its first line that is not blank, if the text is a block."""
    block = text.strip()
    if not (block.startswith("```") and block.endswith("```")):
        return text
    inside, _, before_closing = block[3:-3].removeprefix("json").rpartition("\n")
    start = inside.rfind("\n", 0, len(inside) - len(inside.lstrip())) + 1
    return inside[start:] if start and not before_closing.strip() else text


def answer_type(annotation: Any) -> AnswerType:
    """The `AnswerType`, built once for each type. Raises `ConfigurationError` for a non-type."""
    if isinstance(annotation, str | list | dict | set):
        raise _unusable(annotation)
    # The spelling tells Literal["a", "b"] from Literal["b", "a"], which compare equal.
    return _by_spelling(annotation, repr(annotation))


@lru_cache(maxsize=128)
def _by_spelling(annotation: Any, spelling: str) -> AnswerType:
    return AnswerType(annotation)


def _unusable(annotation: Any) -> ConfigurationError:
    return ConfigurationError(
        f"output cannot be {annotation!r:.80}. Use a pydantic model, a dataclass, an enum, "
        "a Literal, a simple type, or list[...] of one."
    )


def explain(error: ValidationError) -> str:
    """The first few faults on one line, without the input that pydantic would quote."""
    faults = [(".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()[:5]]
    return "; ".join(f"{place}: {reason}" if place else reason for place, reason in faults)
