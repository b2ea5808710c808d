"""The messages of a conversation, in a form that belongs to no provider."""

import json
from collections.abc import Container, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from paladin_nb.core.errors import InvalidArguments

# The key, in any `facts`, of those that records of version 1 do not match on.
MORE = "more"
# The key, among those, that marks a file which exists. The run may have been what wrote it.
ON_DISK = "on_disk"
_LONGEST_EXCERPT = 2000


def first_facts(facts: Any) -> Any:
    """The facts without those under `MORE`."""
    return {k: fact for k, fact in facts.items() if k != MORE} if isinstance(facts, dict) else facts


def all_facts(facts: Any) -> Any:
    """The facts, with those under `MORE` laid over the others."""
    return first_facts(facts) | facts.get(MORE, {}) if isinstance(facts, dict) else facts


class Frozen(BaseModel):
    """An immutable value. Its validator is built on first use, which keeps imports fast."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid")


def is_empty(value: object) -> bool:
    """For `Field(exclude_if=...)`: leaves a field out of the JSON when it holds nothing."""
    return not value


@dataclass(frozen=True, slots=True)
class Recording:
    """A record, and whether this run read it or wrote it."""

    id: str
    recorded_at: datetime
    replayed: bool


class Image(Frozen):
    """An image, with `data` in base64."""

    media_type: str
    data: str


class Attachment(Frozen):
    """A variable that a task names: `text` describes it, and `facts` is the raw form of that."""

    name: str
    text: str
    facts: dict[str, JsonValue]
    image: Image | None = None
    # Tells it from another value that is described alike.
    fingerprint: str = Field(default="", exclude=True)

    @property
    def all_facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = all_facts(self.facts)
        return facts

    @property
    def has_long_text(self) -> bool:
        """Whether it holds more of a file's text than a description has room for."""
        return len(self.all_facts.get("text", "")) > _LONGEST_EXCERPT

    def without_more(self) -> "Attachment":
        return self.model_copy(update={"facts": first_facts(self.facts)})


class ToolCall(Frozen):
    """A call as the model wrote it. `id` is the provider's, and `arguments` may be any text."""

    id: str
    name: str
    arguments: str = ""

    def parsed(self) -> dict[str, Any]:
        """The arguments as an object. Empty text means none; other forms are refused."""
        try:
            arguments = json.loads(self.arguments.strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise InvalidArguments(f"The arguments are not valid JSON: {error}") from None
        if not isinstance(arguments, dict):
            raise InvalidArguments("The arguments must be a JSON object.")
        return arguments

    def parsed_or_empty(self) -> dict[str, Any]:
        """The arguments for a history, which providers refuse if a call in it is malformed."""
        try:
            return self.parsed()
        except InvalidArguments:
            return {}


class ProviderState(Frozen):
    """What one provider needs back, such as signed reasoning. No other provider is sent it."""

    provider: str
    data: JsonValue


class Message(Frozen):
    """One message. `content` is all the text that the model reads.

    `facts` is the same information before our own wording, hints and cuts were applied. Records
    match on it, so they outlive changes to that wording. None means that `content` is raw.
    """

    role: Literal["user", "assistant", "tool"]
    content: str = ""
    facts: JsonValue = None
    images: tuple[Image, ...] = ()
    # For the user role. Their text and images are already in `content` and `images`.
    attachments: tuple[Attachment, ...] = ()
    # For the assistant role.
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""
    opaque: ProviderState | None = None
    # For the tool role.
    call_id: str = ""
    tool_name: str = ""
    failed: bool = False
    # Why an answer that rests on this message may be unsound. The run that sends it takes them.
    doubts: tuple[str, ...] = Field(default=(), exclude=True)
    # For the user role: whether it holds other runs' answers, and asks only to sum them up.
    sums_up: bool = Field(default=False, exclude=True)

    @property
    def raw(self) -> JsonValue:
        """What a record matches on."""
        return self.content if self.facts is None else self.facts

    @property
    def own_text(self) -> str:
        """The content without the descriptions of its attachments."""
        return self.content.removeprefix(_descriptions(self.attachments))

    def less_described(self, names: Container[str]) -> "Message":
        """This task, with only the first facts of the attachments that have these names."""
        less = (each.without_more() if each.name in names else each for each in self.attachments)
        return self.model_copy(update={"attachments": tuple(each for each in less if each.facts)})

    def retold(self, texts: Mapping[str, str]) -> "Message":
        """This task, with these texts for the attachments that have their names."""
        new = (a.model_copy(update={"text": texts.get(a.name, a.text)}) for a in self.attachments)
        attachments = tuple(new)
        content = _descriptions(attachments) + self.own_text
        return self.model_copy(update={"attachments": attachments, "content": content})

    def attach(self, attachments: tuple[Attachment, ...]) -> "Message":
        """This task with the variables described first, so that the question is read last."""
        known = {each.name for each in self.attachments}
        if not (new := tuple(each for each in attachments if each.name not in known)):
            return self
        return Message(
            role="user",
            content=_descriptions(new) + self.content,
            facts=self.raw,
            images=(*(each.image for each in new if each.image), *self.images),
            attachments=(*new, *self.attachments),
            doubts=self.doubts,
            sums_up=self.sums_up,
        )


def _descriptions(attachments: tuple[Attachment, ...]) -> str:
    return "".join(f"{each.text}\n\n" for each in attachments)


def user_message(content: str, facts: JsonValue = None) -> Message:
    """A task. Give `facts` when `content` holds wording of ours."""
    return Message(role="user", content=content, facts=facts)
