import json
import socket
import sys
import threading
import time
from contextlib import ExitStack
from email.utils import formatdate

import pytest

import paladin_nb as pal
from tests.support.chat_server import ChatServer, Fail, Raw
from tests.support.llm import adapter, ask, reply_of

pytestmark = pytest.mark.usefixtures("waits")

GEMINI_KEY = '[{"error": {"code": 400, "message": "API key not valid. Please pass a valid key."}}]'


def add(a: int, b: int):
    """Adds two numbers."""


def error_for(step, provider="compatible", **options):
    with ChatServer(lambda body: step) as server, pytest.raises(pal.LlmError) as caught:
        ask(server, f"{provider}:llama-vision", **options)
    return caught.value


def wait_asked_by(headers):
    """The refusal comes on the last attempt, so that its error is the one raised."""
    steps = [*[Fail(500)] * 5, Fail(429, headers=headers)]
    with ChatServer(*steps) as server, pytest.raises(pal.LlmError) as caught:
        ask(server)
    assert caught.value.status == 429
    return caught.value.retry_after


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (Fail(401, "Wrong key"), "Wrong key). Set PALADIN_API_KEY"),
        (Fail(400, body=GEMINI_KEY), "Please pass a valid key). Set PALADIN_API_KEY"),
        (Fail(403, "Not in your region"), "Not in your region"),
        (Fail(404, "No such model"), "Check the model's ID, and that http://127.0.0.1"),
        (Fail(400, "Model Not Exist"), "was not found"),
        (Fail(308, body="", headers={"location": "/elsewhere"}), "is the API's base URL"),
        (Fail(429, "You exceeded your current quota", "insufficient_quota"), "Add credit"),
        (Fail(400, "Your credit balance is too low"), "Add credit"),
        (Fail(402, "Insufficient Balance"), "Add credit"),
        (Fail(400, "Unsupported parameter: 'temperature'"), "Leave temperature unset"),
        (Fail(400, "llama-vision does not support tools"), "cannot call tools"),
    ],
)
def test_a_lasting_fault_names_its_reason_and_fix(step, words):
    error = error_for(step, temperature=1, tools=[add])
    assert isinstance(error, pal.ModelUnavailable)
    assert not error.is_retryable
    assert words in str(error)


@pytest.mark.parametrize(
    "step",
    [
        Fail(408),
        Fail(429, "Too many tokens per minute"),
        Fail(500, "Could not pull the image"),
        Fail(502, body="<html>\n" + "Bad gateway\n" * 9000),
        Fail(529, "Overloaded"),
        Fail(0),
    ],
)
def test_a_passing_fault_is_retryable_and_fits_one_line(step):
    error = error_for(step)
    assert (type(error), error.is_retryable) == (pal.LlmError, True)
    assert len(str(error)) < 600
    assert "\n" not in str(error)


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 4096 tokens.",
        "Your input exceeds the context window of this model.",
        "request (5000 tokens) exceeds the available context size (4096 tokens)",
        "The input token count (9) exceeds the maximum number of tokens allowed (8).",
    ],
)
def test_an_overflow_is_recognised(message):
    assert isinstance(error_for(Fail(400, message)), pal.ContextOverflow)


def test_an_option_that_was_not_sent_is_not_blamed():
    error = error_for(Fail(400, "Bad value near 'what is the temperature in this image'"))
    assert "rejected the request" in str(error)


def test_a_missing_ollama_model_names_the_pull_command():
    error = error_for(Fail(404, "model 'llama-vision' not found"), provider="ollama")
    assert str(error).endswith("ollama pull llama-vision")


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": formatdate(0, usegmt=True)}, 0),
        ({"retry-after": "soon"}, None),
        ({"retry-after": "nan"}, None),
    ],
)
def test_retry_after_is_read(headers, seconds):
    assert wait_asked_by(headers) == seconds


def test_retry_after_may_be_a_date():
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert 3000 < wait_asked_by(headers) <= 3600


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a full queue may refuse at once")
@pytest.mark.parametrize(("work", "kind"), [(0, pal.ModelUnavailable), (1, pal.LlmError)])
async def test_a_connection_that_a_busy_process_starved_does_not_condemn_the_model(work, kind):
    def spin():
        while time.thread_time() < work:
            pass

    with ChatServer("Hi") as server:  # Loading the SDK is work too.
        await reply_of(adapter("compatible:m", server.url))
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, ExitStack() as queue:
        for _ in range(3):
            waiting = queue.enter_context(socket.socket())
            waiting.setblocking(False)
            waiting.connect_ex(full.getsockname())
        llm = adapter("compatible:m", f"http://127.0.0.1:{full.getsockname()[1]}/v1")
        (busy := threading.Thread(target=spin)).start()
        with pytest.raises(pal.LlmError, match="timed out") as caught:
            await reply_of(llm)
        busy.join()
    assert (type(caught.value), caught.value.is_retryable) == (kind, True)


def gemini_limit(delay):
    message = "You exceeded your current quota, please check your plan and billing details."
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
    return json.dumps([{"error": {"code": 429, "message": message, "details": details}}], indent=2)


def passed_on(raw, code=400):
    metadata = {"raw": raw, "provider_name": "Upstream"}
    return {"error": {"message": "Provider returned error", "code": code, "metadata": metadata}}


@pytest.mark.parametrize("wrap", [str, lambda raw: json.dumps(passed_on(raw, 429))])
def test_a_delay_in_the_body_is_obeyed_as_retry_after_is(wrap, waits):
    with ChatServer(Fail(429, body=wrap(gemini_limit("41.5s"))), "Hi") as server:
        assert ask(server, "gemini:m").output == "Hi"
    assert 41.5 <= max(waits) < 42
    assert "wait of 3,600 s" in str(error_for(Fail(429, body=wrap(gemini_limit("3600s")))))


@pytest.mark.parametrize("in_stream", [False, True])
def test_a_call_that_groq_could_not_parse_is_asked_for_again(in_stream):
    error = {
        "message": "Failed to call a function. Please adjust your prompt.",
        "type": "invalid_request_error",
        "code": "tool_use_failed",
        "failed_generation": "<function=add>the context length, credit balance and temperature",
    }
    step = Raw([{"error": error}]) if in_stream else Fail(400, body=json.dumps({"error": error}))
    with ChatServer(step, "Hi") as server:
        assert ask(server, tools=[add], temperature=1).output == "Hi"
    assert server.requests[0] == server.requests[1]
    assert "Failed to call a function" in str(error_for(step, tools=[add]))


@pytest.mark.parametrize(
    "raw", ["Bad role", '{"error": {"message": "Bad role"}}', {"detail": "Bad role"}]
)
def test_the_cause_that_openrouter_passes_on_is_shown(raw):
    error = passed_on(raw)
    for step in (Fail(400, body=json.dumps(error)), Raw([error]), Raw([{"choices": [error]}])):
        assert "(HTTP 400: Upstream said: Bad role)" in str(error_for(step, "openrouter"))
