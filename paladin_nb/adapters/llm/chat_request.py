"""The body of a Chat Completions request."""

from typing import Any

from paladin_nb.adapters.llm import wording
from paladin_nb.adapters.llm.conversation import data_url, well_formed, wire_arguments, wire_name
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.llm.schemas import system_with_schema, tool_parameters
from paladin_nb.core.llm import LlmRequest
from paladin_nb.core.messages import Image, Message
from paladin_nb.core.tools import Armament

# Gemini refuses an unsigned call in the current turn, unless it carries this in its place.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def chat_body(request: LlmRequest, endpoint: Endpoint) -> dict[str, Any]:
    """Holds no option that the request leaves unset, since some model rejects each of them."""
    system = system_with_schema(request)
    opening = [{"role": "system", "content": system}] if system else []
    body: dict[str, Any] = {
        "model": endpoint.model,
        "messages": [*opening, *_messages(well_formed(request), endpoint)],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
    elif request.output_schema:  # Beside tools, most servers would let the model call none.
        body["response_format"] = _response_format(request, endpoint)
    if request.temperature is not None:
        body["temperature"] = request.temperature
    return body


def _response_format(request: LlmRequest, endpoint: Endpoint) -> dict[str, Any]:
    if endpoint.provider == "deepseek":  # Its JSON mode takes no schema.
        return {"type": "json_object"}
    schema = dict(request.output_schema or {})
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def _tool(tool: Armament) -> dict[str, Any]:
    function = {
        "name": wire_name(tool.name),
        "description": tool.description,
        "parameters": tool_parameters(tool),
    }
    return {"type": "function", "function": function}


def _messages(messages: list[Message], endpoint: Endpoint) -> list[dict[str, Any]]:
    wire: list[dict[str, Any]] = []
    images: list[Image] = []
    for position, message in enumerate(messages, start=1):
        if message.role == "assistant":
            wire.append(_assistant(message, endpoint))
        elif message.role == "user":
            wire.append(_user(message.content, message.images))
        else:
            content = message.content or wording.EMPTY
            wire.append({"role": "tool", "tool_call_id": message.call_id, "content": content})
            images += message.images
            # A result can hold only text, and nothing may come between the results of a round.
            if images and (position == len(messages) or messages[position].role != "tool"):
                wire.append(_user(wording.TOOL_IMAGES, tuple(images)))
                images = []
    return wire


def _user(text: str, images: tuple[Image, ...]) -> dict[str, Any]:
    if not images:
        return {"role": "user", "content": text}
    parts: list[dict[str, Any]] = [{"type": "text", "text": text}] if text else []
    parts += ({"type": "image_url", "image_url": {"url": data_url(image)}} for image in images)
    return {"role": "user", "content": parts}


def _assistant(message: Message, endpoint: Endpoint) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": "assistant", "content": message.content}
    if message.calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": wire_name(call.name), "arguments": wire_arguments(call)},
            }
            for call in message.calls
        ]
    if message.opaque:
        _restore(wire, message, endpoint.own_state(message))
    if endpoint.provider == "deepseek":
        wire.setdefault("reasoning_content", "")
    if endpoint.provider == "gemini" and message.calls:
        wire["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
    return wire


def _restore(wire: dict[str, Any], message: Message, state: dict[str, Any]) -> None:
    if state.get("details"):
        wire["reasoning_details"] = state["details"]
    elif state.get("field") in ("reasoning", "reasoning_content"):
        wire[state["field"]] = message.reasoning
    for call, extra in zip(wire.get("tool_calls", ()), state.get("extras", ()), strict=False):
        if extra:
            call["extra_content"] = extra
