import asyncio
import socket

import pytest

from paladin_nb.adapters.llm.chat import ChatCompletionsLlm
from paladin_nb.adapters.llm.retry import Backoff, RetryingLlm, on_rate_limit
from paladin_nb.core.errors import ContextOverflow, LlmError, ModelUnavailable
from paladin_nb.core.llm import Restart, TextDelta
from paladin_nb.core.messages import user_message
from tests.support.chat_server import ChatServer, Fail, Say
from tests.support.llm import events_of, model, reply_of, request, said

QUICK = Backoff(first=0.001)
TOO_LONG = Fail(400, "Too long", "context_length_exceeded")
HISTORY = tuple((user_message(f"Question {n} " * 50), said("Answer")) for n in range(5))


@pytest.fixture
def server():
    with ChatServer() as server:
        yield server


@pytest.fixture
def llm(server):
    return RetryingLlm(ChatCompletionsLlm("m", base_url=server.url), QUICK)


async def test_each_new_attempt_voids_the_text_before_it(llm, server):
    server.add(Say("Half", cut="drop"), Fail(503, "Busy. Really."), "Whole")
    half, first, second, whole, reply = await events_of(llm)
    assert (half, whole) == (TextDelta("Half"), TextDelta("Whole"))
    assert first.reason == "The reply of compatible:m was cut off before its end"
    assert second.reason == "compatible:m failed on the server (HTTP 503: Busy. Really)"
    assert reply.message.content == "Whole"


async def test_it_gives_up_with_the_last_error_and_its_text(llm, server):
    server.add(*[Fail(500)] * 5, Say("Half", cut="end"))
    with pytest.raises(LlmError, match=r"cut off.*tried 6 times") as caught:
        await events_of(llm)
    assert caught.value.partial_text == "Half"


async def test_a_lasting_fault_and_the_token_limit_are_not_retried(llm, server):
    server.add(Fail(401), Say("Half", finish="length"))
    with pytest.raises(ModelUnavailable):
        await events_of(llm)
    assert (await reply_of(llm)).finish == "length"


async def test_a_stream_with_no_reply_is_transient():
    class Silent:
        model_id = "silent"

        async def stream(self, request):
            yield TextDelta("Half")

    with pytest.raises(LlmError, match=r"silent was cut off.*tried 2 times") as caught:
        await events_of(RetryingLlm(Silent(), Backoff(attempts=2, first=0)))
    assert caught.value.partial_text == "Half"


async def test_a_rate_limit_is_waited_out_and_reported(llm, server):
    server.add(Fail(500), Fail(429, headers={"retry-after": "0.05"}), "Hi")
    heard = []
    token = on_rate_limit.set(heard.append)
    events = await events_of(llm)
    on_rate_limit.reset(token)
    assert heard == [events[1].delay]
    assert 0.05 <= heard[0] < 0.06


async def test_the_wait_ends_with_the_run(llm, server):
    server.add(Fail(429, headers={"retry-after": "100"}))
    events = llm.stream(request())
    assert (await anext(events)).delay >= 100
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(events), 0.05)
    assert len(server.requests) == 1


async def test_a_very_long_wait_is_an_error(llm, server):
    server.add(Fail(429, headers={"retry-after": "3600"}))
    with pytest.raises(LlmError, match="wait of 3,600 s"):
        await events_of(llm)


def test_delays_double_with_jitter_up_to_a_cap():
    for failures, most in {1: 0.5, 2: 1, 3: 2, 20: 30}.items():
        delays = {Backoff().delay(LlmError(""), failures) for _ in range(20)}
        assert len(delays) > 1
        assert all(most / 2 <= delay <= most for delay in delays)


async def test_an_overflow_drops_old_turns_and_says_so(llm, server):
    server.add(TOO_LONG, "Hi")
    restart, _, reply = await events_of(llm, request(history=HISTORY))
    assert isinstance(restart, Restart)
    assert reply.notes == ("Left out 3 earlier turns to fit the model's context.",)
    assert server.requests[1]["messages"][1:] == server.requests[0]["messages"][7:]


@pytest.mark.parametrize(("history", "requests"), [(HISTORY, 2), ((), 1)])
async def test_an_overflow_is_tried_again_once_and_only_if_smaller(llm, server, history, requests):
    server.add(TOO_LONG, TOO_LONG)
    with pytest.raises(ContextOverflow):
        await events_of(llm, request(history=history))
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("provider", "fix"),
    [("compatible", "correct the base URL"), ("ollama", "ollama serve"), ("anthropic", "base URL")],
)
async def test_an_unreachable_server_fails_after_little_waiting(provider, fix):
    waits = []

    async def ask(url):
        async for event in model(f"{provider}:m", url).stream(request()):
            waits.append(event.delay)

    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(ModelUnavailable, match=f"cannot be reached at .*{fix}") as caught:
            await ask(f"http://me:hunter22@127.0.0.1:{deaf.getsockname()[1]}")
    assert sum(waits) <= 1.5
    assert "hunter22" not in str(caught.value)
