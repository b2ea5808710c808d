"""A provider's failure as our error: one line with the cause and the fix.

The wording by which a failure is recognised is unconfirmed against the hosted services. A failure
that is not recognised still shows the provider's reason.
"""

import json
import math
import re
import ssl
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from paladin_nb.adapters.llm.providers import Endpoint
from paladin_nb.adapters.network import causes_of, distrust, is_loopback
from paladin_nb.adapters.secrets import mask, mask_words
from paladin_nb.core.errors import ContextOverflow, LlmError, ModelUnavailable, clipped
from paladin_nb.core.llm import LlmRequest

Verdict = tuple[type[LlmError], str, str]

_OVERFLOW_FIX = "Shorten the task, clear the conversation, or name a model with a larger context."
_LONGEST_REASON = 400
_REJECTED = "rejected the request"
# An agent's options, and the words for each in a provider's complaint.
_OPTIONS = {
    "temperature": "temperature",
    "max_tokens": "max_(output_|completion_)?tokens",
    "reasoning": "(reasoning_)?effort|reasoning|thinking",
}
_NOT_CONNECTED = {"ConnectError", "ConnectTimeout", "ProxyError", "ProtocolError"}
# Groq's codes for a reply that it could not parse. The error quotes that reply, whatever it says.
_BAD_GENERATION = re.compile(r'"code\\?": ?\\?"(tool_use|json_validate|output_parse)_failed')
_RETRY_DELAY = re.compile(r'"retryDelay\\?": ?\\?"([\d.]{1,20})s')
_OVERFLOW = re.compile(
    r"context.?(length|window|size|limit)|(prompt|input) is too long|too many (input )?tokens"
    r"|input token count|maximum prompt length|request_too_large"
)
_LIMIT_TOO_HIGH = re.compile(r"max_(completion_)?tokens\W{0,3}is too large")
_QUOTA = re.compile(r"insufficient.(quota|balance|credits)|credit balance|billing_|usage limits")
_BAD_KEY = re.compile(r"(invalid|incorrect|valid).api.?key|api.?key.(not.valid|invalid|expired)")
_NO_MODEL = re.compile(r"model_not_found|model not exist|not a valid model|(invalid|unknown) model")
_NO_IMAGES = re.compile(r"image|\bvision|multi-?modal")
_IMAGE_PART = re.compile(r'"type": "(image|image_url|input_image)"')
_NO_TOOLS = re.compile(r"support (tool|function)|tool.choice|tools param requires")
_REFUSAL = re.compile(
    r"content.filter|(content|bio).policy|policy.violation|invalid_prompt|flagged"
)
# An error inside a stream has no status, so its type stands in for one.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "data_residency_mismatch": 400,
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


class KeyRefused(ModelUnavailable):
    """The key is wrong, so one that the user typed should be asked for again."""


class Rejected(LlmError):
    """The server found fault with the request. `complaint` is its answer in lower case."""

    complaint = ""

    def over_option(self, request: LlmRequest) -> LlmError:
        """The error that names the agent's option, if the complaint is about one."""
        named = {name: re.escape(name.lower()) for name in request.options}
        named |= {n: words for n, words in _OPTIONS.items() if getattr(request, n) is not None}
        for name, words in named.items():
            if re.search(rf"\b(?:{words})\b", self.complaint):
                cause = self.cause.replace(_REJECTED, f"rejects the {name} option", 1)
                fix = f"Leave {name} unset, or change its value."
                return ModelUnavailable.because(cause, fix, status=self.status)
        return self


class Reported(Exception):
    """Raised by a reader for an error that the server sent inside a stream."""

    def __init__(self, error: Any) -> None:
        details = error if isinstance(error, dict) else {}
        code, kind = details.get("code"), details.get("type")
        by_type = _STATUS_OF_TYPE.get(str(code)) or _STATUS_OF_TYPE.get(str(kind), 500)
        self.status = code if isinstance(code, int) and 400 <= code < 600 else by_type
        self.text = json.dumps({"error": error})


def diagnose(
    endpoint: Endpoint, sent: Mapping[str, Any], status: int, text: str, headers: Mapping[str, str]
) -> LlmError:
    """The error for the answer `text` to the request `sent`. Providers share no error codes."""
    complaint = mask(text)[:4000].lower()
    if "-" in endpoint.model:  # A name such as "llama3.2-vision" would read as a complaint.
        complaint = complaint.replace(endpoint.model.lower(), "")
    is_chance = status < 500 and bool(_BAD_GENERATION.search(text))
    kind, what, fix = (
        ((LlmError, "wrote a malformed reply", "Try again.") if is_chance else None)
        or _account_fault(endpoint, status, complaint)
        or _content_fault(sent, status, complaint)
        or _other_fault(endpoint, status, complaint)
    )
    # A gateway may quote a header's value, and an error is recorded.
    reason = mask_words(_reason(text), (value for _, value in endpoint.headers))
    error = kind.because(
        f"{endpoint.name} {what} (HTTP {status}: {_one_line(reason) or 'no reason given'})",
        fix,
        is_retryable=kind is LlmError and (is_chance or status in (408, 429) or status >= 500),
        status=status,
        retry_after=_retry_after(headers, text),
    )
    if isinstance(error, Rejected):
        error.complaint = complaint
    return error


def _account_fault(endpoint: Endpoint, status: int, text: str) -> Verdict | None:
    if status == 402 or _QUOTA.search(text):
        return ModelUnavailable, "has no quota left", "Add credit, or name another model."
    if status == 401 or _BAD_KEY.search(text):
        return KeyRefused, "did not accept the key", _key_fix(endpoint)
    if status == 429:
        return LlmError, "is rate limited", "Wait a little, or send fewer requests at once."
    return None


def _content_fault(sent: Mapping[str, Any], status: int, text: str) -> Verdict | None:
    if status == 413 or (_OVERFLOW.search(text) and not _LIMIT_TOO_HIGH.search(text)):
        return ContextOverflow, "cannot take a request this long", _OVERFLOW_FIX
    if status < 500 and _REFUSAL.search(text):
        return LlmError, "refused the request", "Reword the task."
    if status <= 500 and _NO_IMAGES.search(text) and _IMAGE_PART.search(json.dumps(sent)):
        return ImagesRefused, "did not accept an image", "Name a model that can see."
    if status <= 500 and _NO_TOOLS.search(text) and "tools" in sent and "tool_choice" not in sent:
        return ModelUnavailable, "cannot call tools", "Name a model that can, or give no tools."
    return None


def _other_fault(endpoint: Endpoint, status: int, text: str) -> Verdict:
    if status == 408 or status >= 500:
        return LlmError, "failed on the server", "Try again later."
    if status == 403:
        fix = f"If the reason is not a rule on your network or region: {_key_fix(endpoint)}"
        return ModelUnavailable, "refused access", fix
    if status in (404, 405) or status < 400 or _NO_MODEL.search(text):
        return ModelUnavailable, "was not found", _model_fix(endpoint)
    return Rejected, _REJECTED, "Change what the reason names, or name another model."


def _key_fix(endpoint: Endpoint) -> str:
    if endpoint.headers:
        return f"Check the agent's headers, and {endpoint.key_variable or 'any key'}."
    if endpoint.key_variable:
        return f"Set {endpoint.key_variable} to a valid key, in the environment or in .env."
    return "For a server that needs a key, use compatible:ID and set PALADIN_API_KEY."


def _model_fix(endpoint: Endpoint) -> str:
    if endpoint.provider == "ollama":
        return f"Check the name, or fetch the model with: ollama pull {endpoint.model}"
    if endpoint.base_url == endpoint.traits.base_url:
        return "Check the model's ID against the provider's list."
    name = "deployment's name" if endpoint.is_azure else "model's ID"
    return f"Check the {name}, and that {mask(endpoint.base_url)} is the API's base URL."


def _reason(text: str) -> str:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if isinstance(found, list) and found:  # Gemini wraps its error in a list.
        found = found[0]
    match found:
        case {"error": {"metadata": {"raw": raw} as more}} if raw:  # As OpenRouter passes it on.
            cause = _reason(raw if isinstance(raw, str) else json.dumps(raw))
            return f"{more.get('provider_name') or 'the provider'} said: {cause}"
    for key in ("error", "message", "detail"):
        if isinstance(found, dict) and found.get(key):
            found = found[key]
    return found if isinstance(found, str) else text


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    in_body = found[1] if (found := _RETRY_DELAY.search(text)) else ""  # Gemini puts it there.
    milliseconds, value = headers.get("retry-after-ms"), headers.get("retry-after", in_body)
    try:
        seconds = float(milliseconds) / 1000 if milliseconds else float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None


def from_network(endpoint: Endpoint, error: BaseException, was_busy: bool) -> LlmError:
    """The error for a connection that could not be made, fell silent or broke."""
    causes = causes_of(error)
    kinds = {type(each).__name__ for each in causes}
    if kinds & _NOT_CONNECTED:
        if tls := distrust(error) or _no_handshake(causes):
            cause = f"{endpoint.name} has no trusted connection to {mask(endpoint.base_url)}"
            return ModelUnavailable.because(f"{cause} ({_one_line(tls[0])})", tls[1])
        reason = "timed out" if "ConnectTimeout" in kinds else _connect_reason(causes)
        cause = f"{endpoint.name} cannot be reached at {mask(endpoint.base_url)} ({reason})"
        kind = LlmError if was_busy and "ConnectTimeout" in kinds else ModelUnavailable
        return kind.because(cause, _reach_fix(endpoint), is_retryable=True)
    if kinds & {"ReadTimeout", "WriteTimeout"}:
        seconds = endpoint.traits.stall
        return _transient(f"{endpoint.name} sent nothing for {seconds:g} s", "Try again later.")
    return cut_off(endpoint.name)


def _no_handshake(causes: list[BaseException]) -> tuple[str, str] | None:
    """The subclasses of `SSLError` only say that the connection broke."""
    fix = "Check the base URL: the server may speak plain http."
    return next(((str(each), fix) for each in causes if type(each) is ssl.SSLError), None)


def _connect_reason(causes: list[BaseException]) -> str:
    if any(isinstance(cause, ConnectionRefusedError) for cause in causes):
        return "connection refused"
    named = next(cause for cause in causes if type(cause).__name__ in _NOT_CONNECTED)
    return _one_line(str(named)) or "connection failed"


def _reach_fix(endpoint: Endpoint) -> str:
    if not is_loopback(urlsplit(endpoint.base_url).hostname):
        is_default = endpoint.base_url == endpoint.traits.base_url
        return f"Check {'' if is_default else 'the base URL, '}the network and any proxy."
    if endpoint.provider == "ollama":
        return "Start it with: ollama serve"
    return "Start the server, or correct the base URL."


def cut_off(model_id: str) -> LlmError:
    return _transient(f"The reply of {model_id} was cut off before its end")


def ended_badly(endpoint: Endpoint, reason: str) -> LlmError:
    return _transient(f"The reply of {endpoint.name} ended with {_one_line(reason)}")


def overflow(endpoint: Endpoint) -> LlmError:
    return ContextOverflow(f"{endpoint.name} ran out of context while it wrote. {_OVERFLOW_FIX}")


def refused(endpoint: Endpoint, reason: str) -> LlmError:
    message = f"{endpoint.name} refused to answer ({_one_line(reason)}). Reword the task."
    return LlmError(message)


def malformed(endpoint: Endpoint, data: bytes) -> LlmError:
    sample = _one_line(data.decode(errors="replace"))
    return _transient(f"{endpoint.name} sent an event that cannot be read ({sample})")


def not_a_stream(endpoint: Endpoint, start: str) -> LlmError:
    return ModelUnavailable(
        f"{endpoint.name} did not answer with a stream ({_one_line(start)[:120]}). Check that "
        f"{mask(endpoint.base_url)} is the API's base URL, which often ends in /v1."
    )


def _transient(cause: str, fix: str = "Try again.") -> LlmError:
    return LlmError.because(cause, fix, is_retryable=True)


def _one_line(text: str) -> str:
    return clipped(" ".join(mask(text).split()).rstrip("."), _LONGEST_REASON)
