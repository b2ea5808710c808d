import itertools
import socket
import time

import pandas
import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm
from tests.support.chat_server import ChatServer, Fail, Say
from tests.support.llm import agent, ask, events_of, model, request, said, user_message

TOO_LONG = Fail(400, "Too long", "context_length_exceeded")
HISTORY = tuple((user_message(f"Question {n} " * 50), said("Answer")) for n in range(5))


@pytest.fixture
def server():
    with ChatServer() as server:
        yield server


@pytest.fixture
def llm(server):
    return model("compatible:m", server.url)


async def test_each_new_attempt_voids_the_text_before_it(llm, server, waits):
    server.add(Say("Half", cut="drop"), Fail(503, "Busy. Really."), "Whole")
    half, first, second, whole, reply = await events_of(llm)
    assert (half, whole) == (pal.TextDelta("Half"), pal.TextDelta("Whole"))
    assert first.reason == "The reply of compatible:m was cut off before its end"
    assert second.reason == "compatible:m failed on the server (HTTP 503: Busy. Really)"
    assert reply.message.content == "Whole"


def test_it_gives_up_with_the_last_error_and_its_text(server, waits):
    server.add(*[Fail(500)] * 5, Say("Half", cut="end"))
    with pytest.raises(pal.LlmError, match=r"cut off.*tried 6 times") as caught:
        ask(server)
    assert caught.value.partial_text == "Half"


def test_a_lasting_fault_and_the_token_limit_are_not_retried(server):
    server.add(Fail(401), Say("Half", finish="length"))
    with pytest.raises(pal.ModelUnavailable):
        ask(server)
    with pytest.raises(pal.LlmError, match="token limit"):
        ask(server)
    assert len(server.requests) == 2


def test_a_stream_with_no_reply_is_transient(waits):
    class Silent:
        model_id = "silent"

        async def stream(self, request):
            yield pal.TextDelta("Half")

    with pytest.raises(pal.LlmError, match=r"silent was cut off.*tried 6 times") as caught:
        pal.run(agent(Silent()), "Hi")
    assert caught.value.partial_text == "Half"


def test_a_rate_limit_is_waited_out(server, waits):
    server.add(Fail(500), Fail(429, headers={"retry-after": "7"}), "Hi")
    assert ask(server).output == "Hi"
    assert 7 <= waits[1] <= 7.25


def test_a_rate_limit_holds_back_the_other_rows_of_a_map():
    arrivals, numbers = [], itertools.count()

    def answer(body):
        arrivals.append(time.monotonic())
        if next(numbers):
            return Say("Hi", delay=0.1)
        server.wait_for_requests(2)
        return Fail(429, headers={"retry-after": "1.5"})

    with ChatServer(answer) as server:
        rows = pandas.DataFrame({"n": range(3)})
        pal.map_rows(agent("compatible:m", server.url), rows, "{n}", concurrency=2)
    assert len(arrivals) == 4
    assert arrivals[2] - arrivals[0] >= 1.5


def test_the_wait_ends_with_the_run(server):
    server.add("Loads the SDK", Fail(429, headers={"retry-after": "100"}))
    ask(server)
    result = ask(server, timeout=1)
    assert result.stop_reason == pal.StopReason.TIMEOUT
    assert result.execution_time_ms < 30_000
    assert len(server.requests) == 2


def test_a_very_long_wait_is_an_error(server):
    server.add(Fail(429, headers={"retry-after": "3600"}))
    with pytest.raises(pal.LlmError, match="wait of 3,600 s"):
        ask(server)


@pytest.mark.parametrize(
    ("status", "longest"), [(500, [0.5, 1, 2, 4, 8]), (429, [2, 4, 8, 16, 30])]
)
def test_delays_double_with_jitter_up_to_a_cap(waits, status, longest):
    for _ in range(60):
        failures = [pal.LlmError("Busy.", is_retryable=True, status=status) for _ in longest]
        pal.run(agent(ScriptedLlm(*failures, "Hi")), "Hi")
    for attempt, most in enumerate(longest):
        delays = set(waits[attempt :: len(longest)])
        assert len(delays) > 1
        assert all(most / 2 <= delay <= most for delay in delays)


async def test_an_overflow_drops_old_turns_and_says_so(llm, server):
    server.add(TOO_LONG, "Hi")
    restart, _, reply = await events_of(llm, request(history=HISTORY))
    assert "did not fit" in restart.reason
    assert reply.notes == ("Left out 3 earlier turns to fit the model's context.",)
    assert server.requests[1]["messages"][1:] == server.requests[0]["messages"][7:]


@pytest.mark.parametrize(("history", "requests"), [(HISTORY, 2), ((), 1)])
async def test_an_overflow_is_tried_again_once_and_only_if_smaller(llm, server, history, requests):
    server.add(TOO_LONG, TOO_LONG)
    with pytest.raises(pal.ContextOverflow):
        await events_of(llm, request(history=history))
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("provider", "fix"),
    [("compatible", "correct the base URL"), ("ollama", "ollama serve"), ("anthropic", "base URL")],
)
def test_an_unreachable_server_fails_after_little_waiting(provider, fix, waits):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://me:hunter22@127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(pal.ModelUnavailable, match=f"cannot be reached at .*{fix}") as caught:
            pal.run(agent(f"{provider}:m", url), "Hi")
    assert sum(waits) <= 1.5
    assert "hunter22" not in str(caught.value)
