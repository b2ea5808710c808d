"""The boundary to a model: no request passes it with a secret, whoever wrote the request."""

from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any, TypeVar

from paladin_nb.adapters.secrets import MASK, known_secrets, mask, mask_known, masked
from paladin_nb.core.llm import LlmEvent, LlmRequest
from paladin_nb.core.messages import Message
from paladin_nb.core.ports import LlmPort, LlmWrapper
from paladin_nb.core.tools import Armament

Part = TypeVar("Part", Message, Armament)


class MaskedLlm(LlmWrapper):
    """No request passes it with a secret, whoever wrote the request. It serves one run."""

    def __init__(self, llm: LlmPort) -> None:
        super().__init__(llm)
        self._secrets: object = None
        # Each request repeats the one before. Keeping the original keeps its id from being reused.
        self._done: dict[int, tuple[object, Any]] = {}

    def stream(self, request: LlmRequest) -> AsyncGenerator[LlmEvent, None]:
        if (secrets := known_secrets()) is not self._secrets:
            self._secrets, self._done = secrets, {}
        return self._llm.stream(
            replace(
                request,
                system=mask(request.system),
                turn=tuple(map(self._masked, request.turn)),
                history=tuple(tuple(map(self._masked, turn)) for turn in request.history),
                tools=tuple(map(self._masked, request.tools)),
                output_schema=masked(request.output_schema),
                facts={},  # They are for the records, which are outside this wrapper.
            )
        )

    def _masked(self, part: Part) -> Part:
        if id(part) not in self._done:
            safe = _offered(part) if isinstance(part, Armament) else masked_message(part)
            self._done[id(part)] = part, safe
        result: Part = self._done[id(part)][1]
        return result


def masked_message(message: Message) -> Message:
    return masked(message, mask_known if message.role == "assistant" else mask)


def _offered(tool: Armament) -> Armament:
    """A parameter whose default is a secret is left out, or a model would make up a value."""
    tool = masked(tool)
    properties = tool.parameters.get("properties") or {}
    kept = {
        name: schema
        for name, schema in properties.items()
        if name in tool.required_params
        or not (isinstance(schema, dict) and MASK in str(schema.get("default")))
    }
    if len(kept) == len(properties):
        return tool
    return tool.model_copy(update={"parameters": {**tool.parameters, "properties": kept}})
