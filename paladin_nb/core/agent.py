"""An agent is frozen data: it holds no connection and no history."""

from functools import partial
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    PositiveInt,
    PrivateAttr,
    ValidationError,
    model_serializer,
    model_validator,
)

from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.core.llm import Effort, body_options, check_header, check_model, check_url
from paladin_nb.core.messages import Frozen

NO_NAME = "paladin"
DEFAULT_LOOPS = 10
DEFAULT_SUBTASKS = 10
DEFAULT_TIMEOUT = 300.0


class MaxLoops(Frozen):
    """A fixed number of loops, or with `plans` set, a plan of at most `limit` subtasks."""

    limit: int
    plans: bool = False

    @classmethod
    def fixed(cls, loops: int) -> Self:
        return cls(limit=loops)

    @classmethod
    def auto(cls, max_subtasks: int = DEFAULT_SUBTASKS) -> Self:
        return cls(limit=max_subtasks, plans=True)

    @model_validator(mode="before")
    @classmethod
    def _from_json(cls, value: Any) -> Any:
        match value:
            case "auto":
                return {"limit": DEFAULT_SUBTASKS, "plans": True}
            case {"Auto": {"max_subtasks": limit}}:
                return {"limit": limit, "plans": True}
            case {"Fixed": limit} | (int() as limit):
                return {"limit": limit}
            case {"limit": _}:
                return value
        raise ValueError('give a whole number or "auto"')

    @model_serializer
    def _to_json(self) -> dict[str, Any]:
        return {"Auto": {"max_subtasks": self.limit}} if self.plans else {"Fixed": self.limit}


class Definition(Frozen):
    """What agents and teams share. A wrong option raises `ConfigurationError`."""

    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise ConfigurationError(self._explain(error)) from None

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        first = error.errors()[0]
        field = str(first["loc"][0]) if first["loc"] else cls.__name__
        if first["type"] == "extra_forbidden":
            return f"{cls.__name__} has no option {field!r}.{did_you_mean(field, cls.model_fields)}"
        return f"{field}: {first['msg'].removeprefix('Value error, ')}"

    def replace(self, **changes: Any) -> Self:
        """A copy with some options changed."""
        return type(self)(**{**dict(self), **changes})


def _several(value: Any) -> Any:
    return value if isinstance(value, list | tuple | set | frozenset) else (value,)


class Paladin(Definition):
    """An agent.

    `model` is a spec such as "openai:ID", or an `LlmPort`; None takes the default. `tools` and
    `handoffs` hold objects, or names that are looked up at each run. `output` is the type of the
    answer. `memory` is True, a URL or a `GarrisonPort`; False turns it off in cells too.
    `options` is laid over the body of each request, and `headers` may name a `${VARIABLE}`.
    """

    name: str = NO_NAME
    system_prompt: str
    description: str = ""
    model: Any = None
    base_url: str | None = None
    temperature: float | None = None
    max_tokens: PositiveInt | None = None
    reasoning: Effort | None = None
    options: Annotated[dict[str, Any], BeforeValidator(body_options)] = Field(default_factory=dict)
    headers: dict[str, str] = Field(default_factory=dict)
    tools: Annotated[tuple[Any, ...], BeforeValidator(_several)] = ()
    handoffs: Annotated[tuple[Any, ...], BeforeValidator(_several)] = ()
    max_loops: MaxLoops = MaxLoops.model_construct(limit=DEFAULT_LOOPS)
    timeout: float = DEFAULT_TIMEOUT
    stop_words: Annotated[tuple[str, ...], BeforeValidator(_several)] = ()
    output: Any = None
    memory: Any = None
    conversation: str | None = None
    _stands_for: JsonValue = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _check_connection(self) -> Self:
        if self.base_url:
            check_url(self.base_url)
        for header in self.headers.items():
            check_header(*header)
        return self

    def __hash__(self) -> int:
        return hash((self.name, self.system_prompt))  # The dicts have none.

    @property
    def stands_for(self) -> JsonValue:
        """For an agent that we made: what records match on instead of its prompt and output."""
        return self._stands_for

    def built_in(self, role: str, facts: JsonValue = None) -> Self:
        """A copy marked as ours, such as a planner. `facts` is the user's part of its prompt."""
        copy = self.model_copy()
        copy._stands_for = {"role": role, "facts": facts}
        return copy

    def check(self) -> None:
        """Raises `ConfigurationError`, naming the field, if this agent cannot run."""
        check_model(self.model)
        faults = {
            "name is blank.": not self.name.strip(),
            "system_prompt is blank. Say what the agent is for.": not self.system_prompt.strip(),
            "max_loops must be at least 1.": self.max_loops.limit < 1,
            "timeout must be more than 0 seconds.": not self.timeout > 0,
            "temperature must be from 0 to 2.": not 0 <= (self.temperature or 0) <= 2,
            "stop_words holds an empty word.": not all(map(str.strip, self.stop_words)),
        }
        for message, found in faults.items():
            if found:
                raise ConfigurationError(message)

    def __repr_args__(self) -> list[tuple[str | None, Any]]:
        # These may hold a password.
        shown = self.model_fields_set - {"base_url", "memory", "options", "headers"}
        # So may what a `partial` binds.
        tools = tuple(map(unbound, self.tools))
        return [(n, tools if n == "tools" else value) for n, value in self if n in shown]


def unbound(tool: Any) -> Any:
    """The function inside any `partial`."""
    return unbound(tool.func) if isinstance(tool, partial) else tool
