"""Token counts without a tokenizer, for fitting a request and for servers that report none."""

import json
import re

from paladin_nb.core.llm import LlmRequest, Usage
from paladin_nb.core.messages import Message

_PER_MESSAGE = 5
_PER_IMAGE = 1000
# Small models spend a token on each digit and sign, so tables cost far more than prose.
_PIECE = re.compile(r" ?[A-Za-z]{1,6}|\s{1,8}|.", re.DOTALL)


def text_tokens(text: str) -> int:
    """An estimate that errs on the high side."""
    return _PIECE.subn("", text)[1]


def message_tokens(message: Message) -> int:
    calls = sum(text_tokens(call.name + call.arguments) + _PER_MESSAGE for call in message.calls)
    return _PER_MESSAGE + text_tokens(message.content) + calls + _PER_IMAGE * len(message.images)


def preamble_tokens(request: LlmRequest) -> int:
    """The system prompt, the tools and the answer's schema."""
    texts = [request.system]
    texts += (tool.name + tool.description + json.dumps(tool.parameters) for tool in request.tools)
    if request.output_schema:
        texts.append(json.dumps(dict(request.output_schema)))
    return sum(text_tokens(text) + _PER_MESSAGE for text in texts)


def request_tokens(request: LlmRequest) -> int:
    return preamble_tokens(request) + sum(map(message_tokens, request.messages))


def estimated_usage(request: LlmRequest, reply: Message) -> Usage:
    written = message_tokens(reply) + text_tokens(reply.reasoning)
    return Usage(request_tokens(request), written, estimated=True)
