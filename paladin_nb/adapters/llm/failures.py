"""Errors for a reply that did not arrive whole. Each is one line with the cause and the fix."""

from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.secrets import mask
from paladin_nb.core.errors import ContextOverflow, LlmError, ModelUnavailable

OVERFLOW_FIX = "Shorten the task, clear the conversation, or name a model with a larger context."
_LONGEST_REASON = 400
_NOT_CONNECTED = {"ConnectError", "ConnectTimeout", "ProxyError"}


def from_network(endpoint: Endpoint, error: BaseException, was_busy: bool) -> LlmError:
    """The error for a connection that could not be made, fell silent or broke."""
    causes = [error]
    while (inner := causes[-1].__cause__ or causes[-1].__context__) and inner not in causes:
        causes.append(inner)
    kinds = {type(each).__name__ for each in causes}
    if kinds & _NOT_CONNECTED:
        reason = "timed out" if "ConnectTimeout" in kinds else _connect_reason(causes)
        cause = f"{endpoint.name} cannot be reached at {mask(endpoint.base_url)} ({reason})"
        kind = LlmError if was_busy and "ConnectTimeout" in kinds else ModelUnavailable
        return kind.because(cause, _reach_fix(endpoint), is_retryable=True)
    if kinds & {"ReadTimeout", "WriteTimeout"}:
        seconds = endpoint.stall or endpoint.traits.stall
        return _transient(f"{endpoint.name} sent nothing for {seconds:g} s", "Try again later.")
    return cut_off(endpoint.name)


def _connect_reason(causes: list[BaseException]) -> str:
    if any(isinstance(cause, ConnectionRefusedError) for cause in causes):
        return "connection refused"
    named = next(cause for cause in causes if type(cause).__name__ in _NOT_CONNECTED)
    return one_line(str(named)) or "connection failed"


def _reach_fix(endpoint: Endpoint) -> str:
    if endpoint.provider == "ollama":
        return "Start it with: ollama serve"
    if endpoint.base_url == endpoint.traits.base_url:
        return "Check the network and any proxy."
    return "Start the server, or correct the base URL."


def cut_off(model_id: str) -> LlmError:
    return _transient(f"The reply of {model_id} was cut off before its end")


def ended_badly(endpoint: Endpoint, reason: str) -> LlmError:
    return _transient(f"The reply of {endpoint.name} ended with {one_line(reason)}")


def overflow(endpoint: Endpoint) -> LlmError:
    return ContextOverflow(f"{endpoint.name} ran out of context while it wrote. {OVERFLOW_FIX}")


def refused(endpoint: Endpoint, reason: str) -> LlmError:
    message = f"{endpoint.name} refused to answer ({one_line(reason)}). Reword the task."
    return LlmError(message)


def malformed(endpoint: Endpoint, data: bytes) -> LlmError:
    sample = one_line(data.decode(errors="replace"))
    return _transient(f"{endpoint.name} sent an event that cannot be read ({sample})")


def not_a_stream(endpoint: Endpoint, start: str) -> LlmError:
    return ModelUnavailable(
        f"{endpoint.name} did not answer with a stream ({one_line(start)[:120]}). Check that "
        f"{mask(endpoint.base_url)} is the API's base URL, which often ends in /v1."
    )


def _transient(cause: str, fix: str = "Try again.") -> LlmError:
    return LlmError.because(cause, fix, is_retryable=True)


def one_line(text: str) -> str:
    line = " ".join(mask(text).split()).rstrip(".")
    return line if len(line) <= _LONGEST_REASON else f"{line[:_LONGEST_REASON]}…"
