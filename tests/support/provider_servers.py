"""Strict stand-ins for hosted providers. Requests and events must fit the SDKs' own types."""

import copy
import importlib
from functools import cache

import jsonschema_rs
from pydantic import TypeAdapter

from tests.support import claude_format, responses_format
from tests.support.chat_server import ChatServer


@cache
def _sdk_type(path):
    module, _, name = path.rpartition(".")
    return TypeAdapter(getattr(importlib.import_module(module), name))


@cache
def _request_validator(path):
    """Goes through JSON Schema, because pydantic lets any iterable and any extra key pass."""
    schema = _sdk_type(path).json_schema()
    for part in (schema, *schema["$defs"].values()):
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return jsonschema_rs.validator_for(schema)


class StrictServer(ChatServer):
    request_type = "openai.types.chat.completion_create_params.CompletionCreateParamsStreaming"
    event_type = "openai.types.chat.ChatCompletionChunk"

    def __enter__(self):
        _request_validator(self.request_type)
        _sdk_type(self.event_type)
        return super().__enter__()

    def check(self, body, headers):
        _request_validator(self.request_type).validate(self.standard_part(body))
        super().check(body, headers)

    def standard_part(self, body):
        return body

    def events(self, say, body):
        start, ending = super().events(say, body)
        for event in start + ending:
            if isinstance(event, dict):
                _sdk_type(self.event_type).validate_python(event)
        return start, ending


class CompatibleServer(StrictServer):
    """Adds the one field in which this provider keeps reasoning."""

    field = "reasoning_content"

    def standard_part(self, body):
        body = copy.deepcopy(body)
        for message in body["messages"]:
            if message["role"] == "assistant":
                self.take_own_fields(message)
        return body

    def take_own_fields(self, message):
        message.pop(self.field, None)

    def events(self, say, body):
        start, ending = super().events(say, body)
        for event in start:
            delta = event["choices"][0]["delta"]
            if "reasoning_content" in delta:
                delta |= self.reasoning_delta(delta.pop("reasoning_content"))
        return start, ending

    def reasoning_delta(self, text):
        return {self.field: text}


class OllamaServer(CompatibleServer):
    field = "reasoning"


class DeepSeekServer(CompatibleServer):
    def take_own_fields(self, message):
        assert message.pop(self.field, None) is not None, "reasoning_content is missing"

    def standard_part(self, body):
        return super().standard_part({key: body[key] for key in body.keys() - {"thinking"}})

    def check(self, body, headers):
        assert body.get("response_format") in (None, {"type": "json_object"})
        super().check(body, headers)


class OpenRouterServer(CompatibleServer):
    field = "reasoning_details"

    def standard_part(self, body):
        return super().standard_part({key: body[key] for key in body.keys() - {"reasoning"}})

    def reasoning_delta(self, text):
        detail = {"type": "reasoning.text", "index": 0, "text": text, "signature": "signed"}
        return {"reasoning": text, self.field: [detail]}


class GeminiServer(CompatibleServer):
    def take_own_fields(self, message):
        super().take_own_fields(message)
        for call in message.get("tool_calls", [])[:1]:
            assert call.pop("extra_content")["google"]["thought_signature"]

    def events(self, say, body):
        start, ending = super().events(say, body)
        calls = [call for e in start for call in e["choices"][0]["delta"].get("tool_calls", [])]
        for call in calls:
            del call["index"]
        for call in calls[:1]:
            call["extra_content"] = {"google": {"thought_signature": f"signed {say.reasoning}"}}
        return start, ending


class ResponsesServer(StrictServer):
    path = "/v1/responses"
    wire = responses_format
    request_type = "openai.types.responses.response_create_params.ResponseCreateParamsStreaming"
    event_type = "openai.types.responses.ResponseStreamEvent"


class ClaudeServer(StrictServer):
    path = "/v1/messages"
    base = ""
    wire = claude_format
    request_type = "anthropic.types.message_create_params.MessageCreateParamsStreaming"
    event_type = "anthropic.types.RawMessageStreamEvent"

    def standard_part(self, body):
        """Older models take a temperature, which the SDK's types no longer have."""
        return {key: body[key] for key in body.keys() - {"temperature"}}

    def check(self, body, headers):
        assert headers["anthropic-version"]
        super().check(body, headers)


SERVERS = {
    "compatible": CompatibleServer,
    "ollama": OllamaServer,
    "deepseek": DeepSeekServer,
    "gemini": GeminiServer,
    "openrouter": OpenRouterServer,
    "openai": ResponsesServer,
    "anthropic": ClaudeServer,
}
