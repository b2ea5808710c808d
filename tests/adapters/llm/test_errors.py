import time
from email.utils import formatdate

import httpx2
import pytest

from paladin_nb.adapters.llm.chat import ChatCompletionsLlm
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.adapters.llm.failures import from_network
from paladin_nb.core.errors import ContextOverflow, LlmError, ModelUnavailable
from tests.support.chat_server import ChatServer, Fail
from tests.support.llm import ADD, reply_of, request

GEMINI_KEY = '[{"error": {"code": 400, "message": "API key not valid. Please pass a valid key."}}]'


async def error_for(step, asked=None, provider="compatible"):
    with ChatServer(lambda body: step) as server:
        options = {"base_url": server.url, "provider": provider, "key_variable": "THE_KEY"}
        with pytest.raises(LlmError) as caught:
            await reply_of(ChatCompletionsLlm("llama-vision", **options), asked)
    return caught.value


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (Fail(401, "Wrong key"), "Wrong key). Set THE_KEY"),
        (Fail(400, body=GEMINI_KEY), "Please pass a valid key). Set THE_KEY"),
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
async def test_a_lasting_fault_names_its_reason_and_fix(step, words):
    error = await error_for(step, request(temperature=1, tools=(ADD,)))
    assert isinstance(error, ModelUnavailable)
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
async def test_a_passing_fault_is_retryable_and_fits_one_line(step):
    error = await error_for(step)
    assert (type(error), error.is_retryable) == (LlmError, True)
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
async def test_an_overflow_is_recognised(message):
    assert isinstance(await error_for(Fail(400, message)), ContextOverflow)


async def test_an_option_that_was_not_sent_is_not_blamed():
    error = await error_for(Fail(400, "Bad value near 'what is the temperature in this image'"))
    assert "rejected the request" in str(error)


async def test_a_missing_ollama_model_names_the_pull_command():
    error = await error_for(Fail(404, "model 'llama-vision' not found"), provider="ollama")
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
async def test_retry_after_is_read(headers, seconds):
    assert (await error_for(Fail(429, headers=headers))).retry_after == seconds


async def test_retry_after_may_be_a_date():
    headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert 3000 < (await error_for(Fail(429, headers=headers))).retry_after <= 3600


@pytest.mark.parametrize(("was_busy", "kind"), [(False, ModelUnavailable), (True, LlmError)])
def test_a_connection_that_a_busy_process_starved_does_not_condemn_the_model(was_busy, kind):
    endpoint = Endpoint("compatible", "m", "http://box.invalid/v1")
    error = from_network(endpoint, httpx2.ConnectTimeout(""), was_busy)
    assert (type(error), error.is_retryable) == (kind, True)
