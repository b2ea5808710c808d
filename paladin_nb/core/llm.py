"""A model's name and options, what goes into an `LlmPort`, and what comes out."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import JsonValue

from paladin_nb.core.errors import ConfigurationError, did_you_mean
from paladin_nb.core.messages import Message, Recording
from paladin_nb.core.tools import Armament

PROVIDERS = (
    "local",
    "openai",
    "anthropic",
    "deepseek",
    "gemini",
    "openrouter",
    "ollama",
    "compatible",
)
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
NO_TEMPERATURE = "This model takes no temperature, so that option was left out."
IGNORED_TEMPERATURE = 'DeepSeek ignores a temperature while it thinks. Set reasoning to "none".'
NO_REASONING = "The embedded model answers without thinking first, so reasoning was left out."
# These notes are about the agent and not one reply, so a script and a map show them too.
OPTION_NOTES = (NO_TEMPERATURE, IGNORED_TEMPERATURE, NO_REASONING)
# With one of these changed, the reply could not be read, or the trace would not show what was sent.
_OUR_KEYS = ("model", "messages", "input", "system", "instructions", "tools", "stream", "n")
_HEADER_NAME = re.compile(r"(?!(?:content-length|transfer-encoding)$)[\w.-]++", re.I | re.ASCII)


class ModelSpec(NamedTuple):
    """A provider and its model. Only "local" may leave `model` empty."""

    provider: str
    model: str

    @classmethod
    def parse(cls, spec: str) -> "ModelSpec":
        provider, _, model = map(str.strip, spec.partition(":"))
        if provider not in PROVIDERS:
            raise ConfigurationError(
                f"model {spec!r} has no known form.{did_you_mean(provider, PROVIDERS)} "
                f"Write local or PROVIDER:ID, with one of {', '.join(PROVIDERS)}."
            )
        if not model and provider != "local":
            raise ConfigurationError(f"model {spec!r} names no model. Write {provider}:ID.")
        return cls(provider, model)


def check_model(model: object) -> None:
    """Raises `ConfigurationError` unless `model` is a spec, an `LlmPort` or None."""
    if isinstance(model, str):
        ModelSpec.parse(model)
    elif model is not None and not hasattr(model, "stream"):
        raise ConfigurationError(
            f"model must be a spec or an LlmPort, not a {type(model).__name__}."
        )


def check_url(url: str, name: str = "base_url") -> None:
    """Raises `ConfigurationError` unless requests can go to `url`. It may hold a key."""
    try:
        parts = urlsplit(url := url.strip())
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or " " in url:
        raise ConfigurationError(
            f"{name} is not an http or https address. "
            "Write it in full, such as http://localhost:8000/v1."
        )


def check_header(name: str, value: str) -> None:
    """Raises `ConfigurationError` unless this header can be sent. Either part may be a key."""
    if not _HEADER_NAME.fullmatch(name):
        raise ConfigurationError(
            "A header's name takes letters, digits and dashes, and cannot set the body's length."
        )
    if not (value.isascii() and value.strip().isprintable()):
        raise ConfigurationError(
            f"The header {name} holds a line break or a character that is not ASCII."
        )


def body_options(options: Any) -> Any:
    """A copy of an agent's `options` as the JSON that will be sent, or a `ValueError`."""
    if not isinstance(options, Mapping):
        raise ValueError('give a dict, such as {"seed": 1}')
    if taken := next((key for key in _OUR_KEYS if key in options), None):
        raise ValueError(f"{taken!r} cannot be set here, since the agent itself decides it")
    habits = [key for key in ("extra_body", "extra_headers", "extra_query") if key in options]
    if isinstance(extra := options.get("extra_body"), Mapping) and [*extra] == ["google"]:
        habits.remove("extra_body")  # Gemini has a field of its own by that name.
    if habits:
        raise ValueError(
            f"{habits[0]!r} is an SDK's argument. Put the body's own fields here, "
            "headers in headers=, and a query in base_url"
        )
    try:
        return json.loads(json.dumps(dict(options), allow_nan=False))
    except (TypeError, RecursionError) as error:
        raise ValueError(error) from None


@dataclass(frozen=True, slots=True)
class LlmRequest:
    """One request. `history` holds the earlier turns, and `turn` starts with the task.

    With `output_schema`, which is always of an object, a reply that calls no tool must be JSON
    that fits it. `facts` is the raw form of everything but the messages, for records.
    `temperature`, `max_tokens`, `reasoning` and `options` are the agent's own.
    """

    system: str
    turn: tuple[Message, ...]
    history: tuple[tuple[Message, ...], ...] = ()
    tools: tuple[Armament, ...] = ()
    output_schema: Mapping[str, Any] | None = None
    temperature: float | None = None
    agent: str = ""
    facts: Mapping[str, JsonValue] = field(default_factory=dict)
    max_tokens: int | None = None
    reasoning: Effort | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def messages(self) -> tuple[Message, ...]:
        """The whole conversation in order, without the system prompt."""
        return tuple(chain(*self.history, self.turn))


@dataclass(frozen=True, slots=True)
class Usage:
    """Tokens and cost. `prompt_tokens` includes the cached ones; `dollars` is None if unknown."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    dollars: float | None = None
    estimated: bool = False

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        unknown = self.dollars is None or other.dollars is None
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            None if unknown else (self.dollars or 0) + (other.dollars or 0),
            self.estimated or other.estimated,
        )


NO_USAGE = Usage(dollars=0.0)


@dataclass(frozen=True, slots=True)
class TextDelta:
    """More of the reply's text."""

    text: str


@dataclass(frozen=True, slots=True)
class ReasoningDelta:
    """More of the model's reasoning."""

    text: str


@dataclass(frozen=True, slots=True)
class CallDelta:
    """More of the JSON arguments of the reply's call number `index`, counted from 0."""

    index: int
    name: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Restart:
    """The deltas so far are void, and the request is sent again after `delay` seconds."""

    reason: str
    delay: float = 0.0


@dataclass(frozen=True, slots=True)
class Reply:
    """The whole reply, which ends a stream. The deltas before it only serve the display.

    `finish` is "length" if the token limit cut it off. `model` names the model that answered.
    `notes` are lasting remarks for the reader. `doubts` are those that make the answer less sound.
    """

    message: Message
    usage: Usage = field(default_factory=Usage)
    model: str = ""
    finish: Literal["stop", "length"] = "stop"
    notes: tuple[str, ...] = ()
    recording: Recording | None = None
    doubts: tuple[str, ...] = ()

    @property
    def is_replayed(self) -> bool:
        return self.recording is not None and self.recording.replayed


Delta = TextDelta | ReasoningDelta | CallDelta | Restart
LlmEvent = Delta | Reply
