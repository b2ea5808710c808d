"""Turns what went wrong on the wire into one line with the cause and the fix."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ContextOverflow, LlmError, ModelUnavailable

_LONGEST_REASON = 400
_OVERFLOW = re.compile(
    r"context.?(length|window|size|limit)|(prompt|input) is too long|too many (input )?tokens"
    r"|input token count|maximum prompt length|request_too_large"
)
_QUOTA = re.compile(r"insufficient.(quota|balance|credits)|credit balance|billing_|usage limits")
_BAD_KEY = re.compile(r"(invalid|incorrect|valid).api.?key|api.?key.(not.valid|invalid|expired)")
_NO_MODEL = re.compile(r"model_not_found|model not exist|not a valid model|(invalid|unknown) model")
_NO_IMAGES = re.compile(r"image|vision|multi-?modal")
_REFUSAL = re.compile(r"content.(filter|policy)|invalid_prompt|moderation|flagged")
# An error inside a stream has no status, so its type stands in for one.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "insufficient_quota": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class ImagesRefused(LlmError):
    """The request was refused over an image, so it may succeed without any."""


def from_status(endpoint: Endpoint, status: int, text: str, headers: Mapping[str, str]) -> LlmError:
    """The error for an HTTP response that is not a success."""
    reason = _reason(text) or "no reason given"
    kind, what, fix = _diagnose(endpoint, status, text[:4000].lower())
    return kind(
        f"{endpoint.name} {what} (HTTP {status}: {reason}). {fix}",
        is_retryable=kind is LlmError and (status in (408, 429) or status >= 500),
        status=status,
        retry_after=_retry_after(headers),
    )


def from_event(endpoint: Endpoint, error: Any) -> LlmError:
    """The error for one that the server reports in the middle of a stream."""
    details = error if isinstance(error, dict) else {}
    code, kind = details.get("code"), details.get("type")
    status = _STATUS_OF_TYPE.get(str(code)) or _STATUS_OF_TYPE.get(str(kind), 500)
    if isinstance(code, int) and 400 <= code < 600:
        status = code
    return from_status(endpoint, status, json.dumps({"error": error}), {})


def _diagnose(endpoint: Endpoint, status: int, text: str) -> tuple[type[LlmError], str, str]:
    if status == 402 or _QUOTA.search(text):
        return ModelUnavailable, "has no quota left", "Add credit, or name another model."
    if status == 401 or _BAD_KEY.search(text):
        return ModelUnavailable, "did not accept the key", _key_fix(endpoint)
    if status == 429:
        return LlmError, "is rate limited", "Wait a little, or send fewer requests at once."
    if status == 413 or _OVERFLOW.search(text):
        fix = "Shorten the task, clear the conversation, or name a model with a larger context."
        return ContextOverflow, "cannot take a request this long", fix
    if _REFUSAL.search(text):
        return LlmError, "refused the request", "Reword the task."
    if _NO_IMAGES.search(text) and status in (400, 404, 415, 422, 500):
        return ImagesRefused, "did not accept an image", "Name a model that can see."
    return _diagnose_request(endpoint, status, text)


def _diagnose_request(
    endpoint: Endpoint, status: int, text: str
) -> tuple[type[LlmError], str, str]:
    if status == 408 or status >= 500:
        return LlmError, "failed on the server", "Try again later."
    if status == 403:
        return ModelUnavailable, "is not open to this key", _key_fix(endpoint)
    if "temperature" in text:
        return ModelUnavailable, "rejects the temperature option", "Leave temperature unset."
    if re.search(r"support (tool|function)|tool.choice", text):
        return ModelUnavailable, "cannot call tools", "Name a model that can, or give no tools."
    if status in (404, 405) or status < 400 or _NO_MODEL.search(text):
        return ModelUnavailable, "was not found", _model_fix(endpoint)
    return LlmError, "rejected the request", "Change what the reason names, or name another model."


def _key_fix(endpoint: Endpoint) -> str:
    variable = endpoint.traits.key_variable
    if variable:
        return f"Set {variable} to a valid key, in the environment or in .env."
    return "For a server that needs a key, use compatible:ID and set PALADIN_API_KEY."


def _model_fix(endpoint: Endpoint) -> str:
    if endpoint.provider == "ollama":
        return f"Check the name, or fetch the model with: ollama pull {endpoint.model}"
    if endpoint.base_url == endpoint.traits.base_url:
        return "Check the model's ID against the provider's list."
    return f"Check the model's ID, and that {mask(endpoint.base_url)} is the API's base URL."


def from_network(endpoint: Endpoint, error: BaseException) -> LlmError:
    """The error for a connection that could not be made, fell silent or broke."""
    causes = [error]
    while cause := causes[-1].__cause__ or causes[-1].__context__:
        if cause in causes:
            break
        causes.append(cause)
    kinds = {type(cause).__name__ for cause in causes}
    if kinds & {"ConnectError", "ConnectTimeout", "ProxyError"}:
        reason = "timed out" if "ConnectTimeout" in kinds else _connect_reason(causes)
        return ModelUnavailable(
            f"{endpoint.name} cannot be reached at {mask(endpoint.base_url)} ({reason}). "
            f"{_reach_fix(endpoint)}",
            is_retryable=True,
        )
    if kinds & {"ReadTimeout", "WriteTimeout"}:
        seconds = endpoint.stall or endpoint.traits.stall
        message = f"{endpoint.name} sent nothing for {seconds:g} s. Try again later."
        return LlmError(message, is_retryable=True)
    return cut_off(endpoint.name)


def _connect_reason(causes: list[BaseException]) -> str:
    if any(isinstance(cause, ConnectionRefusedError) for cause in causes):
        return "connection refused"
    return _one_line(str(causes[min(1, len(causes) - 1)])) or "connection failed"


def _reach_fix(endpoint: Endpoint) -> str:
    if endpoint.provider == "ollama":
        return "Start it with: ollama serve"
    if endpoint.base_url == endpoint.traits.base_url:
        return "Check the network and any proxy."
    return "Start the server, or correct the base URL."


def cut_off(model_id: str) -> LlmError:
    message = f"The reply of {model_id} was cut off before its end. Try again."
    return LlmError(message, is_retryable=True)


def refused(endpoint: Endpoint, reason: str, partial_text: str) -> LlmError:
    message = f"{endpoint.name} refused to answer ({_one_line(reason)}). Reword the task."
    return LlmError(message, partial_text=partial_text)


def malformed(endpoint: Endpoint, data: bytes) -> LlmError:
    sample = _one_line(data.decode(errors="replace"))
    message = f"{endpoint.name} sent an event that cannot be read ({sample}). Try again."
    return LlmError(message, is_retryable=True)


def not_a_stream(endpoint: Endpoint, start: bytes) -> LlmError:
    """The error for a response that claims success and is no event stream."""
    text = start.decode(errors="replace")
    body = _json(text)
    if isinstance(body, dict) and isinstance(body.get("error"), dict):
        return from_event(endpoint, body["error"])
    return ModelUnavailable(
        f"{endpoint.name} did not answer with a stream ({_one_line(text)[:120]}). Check that "
        f"{mask(endpoint.base_url)} is the API's base URL, which often ends in /v1."
    )


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _reason(text: str) -> str:
    found = _json(text)
    if isinstance(found, list) and found:  # Gemini wraps its error in a list.
        found = found[0]
    for key in ("error", "message", "detail"):
        if isinstance(found, dict) and found.get(key):
            found = found[key]
    return _one_line(found if isinstance(found, str) else text)


def _one_line(text: str) -> str:
    line = " ".join(mask(text).split()).rstrip(".")
    return line if len(line) <= _LONGEST_REASON else f"{line[:_LONGEST_REASON]}…"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    milliseconds, value = headers.get("retry-after-ms"), headers.get("retry-after", "")
    try:
        seconds = float(milliseconds) / 1000 if milliseconds else float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
