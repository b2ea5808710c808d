"""How rows run: alone, bounded, and with everything that a single run has."""

import asyncio
import gc
import json
import random
import statistics
import threading
from typing import Annotated, Literal

import pydantic
import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.agents import without_jitter
from tests.support.chat_server import ChatServer, Fail
from tests.support.maps import agent, answering, asked, numbered, prompt_in, texts, values


class Gauge:
    """A model that counts the requests under way, and answers 429 to those past `allowed`."""

    model_id = "gauge"

    def __init__(self, allowed=lambda: 10**6, wait=lambda prompt: 0.005):
        self.now, self.levels, self.refusals, self.answers = 0, [], 0, 0
        self._allowed, self._wait = allowed, wait

    async def stream(self, request):
        if self.now >= self._allowed():
            self.refusals += 1
            raise pal.LlmError("Limited. Wait.", is_retryable=True, status=429, retry_after=0)
        self.now += 1
        self.levels.append(self.now)
        try:
            await asyncio.sleep(self._wait(request.turn[0].content))
        finally:
            self.now -= 1
        self.answers += 1
        yield pal.Reply(pal.Message(role="assistant", content="ok"), pal.Usage(1, 1))


def served(server, **options):
    return agent("compatible:any", base_url=server.url, **options)


def test_equal_prompts_are_paid_for_once():
    llm = answering()
    mapped = pal.map_rows(agent(llm), texts("a", "b", "a", "a"), "{text}")
    assert sorted(asked(llm)) == ["a", "b"]
    assert values(mapped.output) == ["A", "B", "A", "A"]
    assert pal.usage().spent.tokens == 4


def test_rows_share_no_conversation_and_leave_the_agents_own_alone():
    llm, memory = answering(), pal.InMemoryGarrison()
    tagger = agent(llm, memory=memory)
    pal.run(tagger, "before")
    pal.map_rows(tagger, texts("a", "b"), "{text}", concurrency=1)
    pal.run(tagger, "after")
    assert [len(request.history) for request in llm.requests] == [0, 0, 0, 1]


def test_a_rows_text_reaches_no_variable_and_no_key_reaches_a_prompt(namespace, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-row-0123456789")
    namespace["salaries"] = texts("secret")
    llm = answering()
    pal.map_rows(agent(llm), texts("`salaries` {salaries} sk-row-0123456789"), "{text}")
    assert asked(llm) == ["`salaries` {salaries} [hidden]"]


@pytest.mark.parametrize("concurrency", [1, 7])
def test_concurrency_bounds_the_requests_of_a_team_too(concurrency):
    gauge = Gauge()
    team = pal.Phalanx([agent(gauge), agent(gauge)])
    pal.map_rows(team, numbered(20), "{text}", concurrency=concurrency)
    assert max(gauge.levels) == concurrency


def test_each_row_has_its_own_timeout():
    gauge = Gauge(wait=lambda prompt: 60 if prompt == "row 0" else 0)
    mapped = pal.map_rows(agent(gauge, timeout=1), numbered(3), "{text}", concurrency=1)
    assert values(mapped.error) == ["tagger ran out of time, at 1 s.", None, None]


def test_oversized_and_blank_rows_fail_alone(capsys):
    def answer(body):
        return Fail(413, "Too large.") if len(prompt_in(body)) > 100 else "fine"

    with ChatServer(answer) as server:
        frame = texts("a", "long " * 100, "x" * 2_000_001, None, "b")
        mapped = pal.map_rows(served(server), frame, "{text}")
    assert values(mapped.output) == ["fine", None, None, None, "fine"]
    assert "cannot take a request this long" in mapped.error[1]
    assert "2,000,001 characters" in mapped.error[2]
    assert "blank" in mapped.error[3]
    assert "3 of 5 rows failed" in capsys.readouterr().err


def test_a_validator_that_raises_fails_its_row_alone():
    known = Annotated[str, pydantic.AfterValidator(lambda code: {"a": "Alpha"}[code])]
    llm = answering(lambda text: json.dumps({"value": text}))
    mapped = pal.map_rows(agent(llm, output=known), texts("a", "b"), "{text}")
    assert (mapped.output[0], mapped.error[1]) == ("Alpha", "KeyError: 'b'")


def test_an_error_with_no_words_still_counts_as_a_failure(capsys):
    mapped = pal.map_rows(agent(ScriptedLlm(pal.LlmError(""))), texts("a"), "{text}")
    assert values(mapped.error) == ["LlmError"]
    assert "1 of 1 rows failed" in capsys.readouterr().err


def test_a_map_keeps_the_key_that_it_began_with_and_the_next_map_sees_a_new_one(monkeypatch):
    def answer(body):
        monkeypatch.setenv("PALADIN_API_KEY", "the-second-key")
        return "Fine"

    monkeypatch.setenv("PALADIN_API_KEY", "the-first-key")
    with ChatServer(answer) as server:
        for _ in range(2):
            pal.map_rows(served(server), numbered(5), "{text}", concurrency=1)
    keys = [headers["authorization"] for headers in server.headers]
    assert keys == ["Bearer the-first-key"] * 5 + ["Bearer the-second-key"] * 5


def test_a_map_leaves_the_garbage_collector_as_its_user_set_it():
    before = gc.get_threshold()
    try:
        pal.map_rows(agent(answering()), numbered(1), "{text}")
        with pytest.raises(pal.ModelUnavailable):
            pal.map_rows(agent(ScriptedLlm(pal.ModelUnavailable("Down."))), numbered(1), "{text}")
        assert gc.get_threshold() == before
        pal.map_rows(agent(answering(lambda _: str(gc.set_threshold(900)))), numbered(1), "{text}")
        assert gc.get_threshold() == (900, *before[1:])
    finally:
        gc.set_threshold(*before)


def test_a_bad_key_stops_the_map_at_once():
    with (
        ChatServer(lambda body: Fail(401, "Bad key.")) as server,
        pytest.raises(pal.ModelUnavailable, match="did not accept the key") as stop,
    ):
        pal.map_rows(served(server), numbered(500), "{text}", concurrency=4)
    assert len(server.requests) <= 4
    assert values(stop.value.frame.error) == ["Not run: the map stopped first."] * 500


def test_a_server_that_rejects_every_row_stops_the_map_but_one_good_row_keeps_it_going():
    def rejecting(text):
        return "ok" if text == "good" else pal.LlmError(f"No (HTTP 400: {text}).", status=400)

    llm = answering(rejecting)
    with pytest.raises(pal.ModelUnavailable, match="first 20 rows all failed"):
        pal.map_rows(agent(llm), numbered(500), "{text}", concurrency=2)
    assert len(llm.requests) < 25
    mapped = pal.map_rows(agent(llm), texts("good", *numbered(50).text), "{text}")
    assert mapped.error.count() == 50


def test_the_map_backs_off_as_a_whole_and_recovers():
    gauge = Gauge(allowed=lambda: 3 if gauge.answers < 20 else 100)
    mapped = pal.map_rows(agent(gauge), numbered(400), "{text}", concurrency=16)
    assert mapped.error.count() == 0
    assert 0 < gauge.refusals < 45
    assert max(gauge.levels[-60:]) == 16


def test_refusals_that_come_whatever_the_load_do_not_slow_the_other_rows(impatient):
    chance, gauge = random.Random(1), Gauge(allowed=lambda: 100 * (chance.random() > 0.3))
    mapped = pal.map_rows(agent(gauge), numbered(300), "{text}")
    assert mapped.error.count() == 0
    assert gauge.refusals > 90
    # It varies from 5 to 11 with the order of the rows. Backing off at every 429 gives under 2.
    assert statistics.mean(gauge.levels) > 3


def test_a_limit_that_stays_is_seldom_tried(impatient):
    gauge = Gauge(allowed=lambda: 3)
    assert pal.map_rows(agent(gauge), numbered(300), "{text}").error.count() == 0
    assert gauge.refusals < 100


@pytest.fixture
def impatient():
    with without_jitter():
        yield


def limited(retry_after="0"):
    return Fail(429, "Slow down.", headers={"retry-after": retry_after})


@pytest.mark.parametrize(("refusals", "failed"), [(11, 0), (12, 1)])
def test_an_unlucky_row_is_tried_for_longer_while_others_get_through(impatient, refusals, failed):
    left = iter(range(refusals))

    def answer(text):
        is_refused = text == "row 0" and next(left, None) is not None
        limit = pal.LlmError("Limited.", is_retryable=True, status=429, retry_after=0)
        return limit if is_refused else "ok"

    mapped = pal.map_rows(agent(answering(answer)), numbered(300), "{text}")
    assert mapped.error.count() == failed


def test_a_row_that_is_always_rate_limited_fails_alone(impatient):
    with ChatServer(lambda body: limited() if prompt_in(body) == "row 1" else "ok") as server:
        mapped = pal.map_rows(served(server), numbered(4), "{text}")
    assert values(mapped.output) == ["ok", None, "ok", "ok"]
    assert mapped.error[1].endswith("(HTTP 429: Slow down). It was tried 8 times.")


@pytest.mark.parametrize(("wait", "message"), [("0", "No request has got"), ("900", "900 s")])
def test_a_rate_limit_that_does_not_lift_stops_the_map(impatient, wait, message):
    with (
        ChatServer(lambda body: limited(wait)) as server,
        pytest.raises(pal.ModelUnavailable, match=message),
    ):
        pal.map_rows(served(server), numbered(100), "{text}", concurrency=4)
    assert len(server.requests) < 20


def test_a_spent_budget_lets_the_rows_under_way_end():
    gauge = Gauge(wait=lambda prompt: 0.3 if prompt == "row 1" else 0.001)
    pal.configure(budget_tokens=1)
    with pytest.raises(pal.BudgetExceeded) as stop:
        pal.map_rows(agent(gauge), numbered(4), "{text}", concurrency=2)
    assert values(stop.value.frame.output) == ["ok", "ok", None, None]


async def test_cancelling_the_async_form_ends_its_requests():
    gauge = Gauge(wait=lambda prompt: 60)
    task = asyncio.create_task(pal.amap_rows(agent(gauge), numbered(50), "{text}", concurrency=3))
    for _ in range(3000):
        if gauge.now < 3:
            await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), gauge.now, len(gauge.levels)) == (True, 0, 3)


def using(tool):
    def step(request):
        first, last = request.turn[0].content, request.turn[-1]
        return last.content if last.role == "tool" else call(tool, text=first)

    return ScriptedLlm(otherwise=step)


def test_a_tool_runs_on_the_callers_thread():
    def where(text: str) -> str:
        return f"{text} on {threading.current_thread().name}"

    mapped = pal.map_rows(agent(using("where"), tools=[where]), texts("a", "b"), "{text}")
    assert values(mapped.output) == ["a on MainThread", "b on MainThread"]


def test_a_tool_that_needs_approval_stops_the_map_where_no_one_can_be_asked():
    @pal.tool(approve=True)
    def send(text: str) -> str:
        raise AssertionError

    with pytest.raises(pal.ApprovalRequired):
        pal.map_rows(agent(using("send"), tools=[send]), texts("a", "b"), "{text}")


def test_a_tool_may_run_a_map_whose_tokens_count_for_its_run():
    def shout(text: str) -> str:
        return "".join(pal.map_rows(agent(answering()), texts(*text), "{text}").output)

    result = pal.run(agent(using("shout"), tools=[shout]), "abc")
    assert result.output == "ABC"
    assert result.token_count == pal.usage().spent.tokens


def test_limits_and_stop_words():
    def echo(text: str) -> str:
        return text

    looping = agent(ScriptedLlm(otherwise=call("echo", text="x")), tools=[echo], max_loops=2)
    assert "used all its loops" in pal.map_rows(looping, texts("a"), "{text}").error[0]
    stopping = agent(answering(), stop_words=["END"])
    assert pal.map_rows(stopping, texts("end"), "{text}").output[0] == "END"
    assert "no answer of the" in pal.map_rows(stopping, texts("end"), "{text}", output=int).error[0]


def voter(name):
    vote = answering(lambda text: json.dumps({"value": "yes" if "A" in text else "no"}))
    return agent(vote, name=name, output=Literal["yes", "no"])


@pytest.mark.parametrize(
    "team",
    [
        pal.Formation([agent(answering(str.title)), voter("v")]),
        pal.Formation(
            [agent(answering()), pal.Phalanx([voter("v"), voter("w")], merge="majority")]
        ),
        pal.Campaign(
            [agent(answering()), voter("v"), voter("w")], 'tagger -> v if "A"\ntagger -> w if "B"'
        ),
    ],
)
def test_a_team_has_the_type_of_whoever_has_its_last_word(team):
    mapped = pal.map_rows(team, texts("a", "b"), "{text}")
    assert values(mapped.output) == ["yes", "no"]
    assert mapped.output.dtype == "category"


def test_a_team_that_joins_answers_gives_text():
    mapped = pal.map_rows(pal.Phalanx([voter("v"), voter("w")]), texts("A"), "{text}")
    assert mapped.output[0].count("yes") == 2


def test_a_team_whose_typed_member_failed_has_an_error_and_not_anothers_answer():
    broken = agent(answering(lambda text: pal.LlmError("Down.")), name="last", output=int)
    team = pal.Formation([agent(answering()), broken], on_error="continue")
    assert "last failed: Down." in pal.map_rows(team, texts("a"), "{text}").error[0]
