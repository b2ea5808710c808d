"""A thousand tool-using runs, over all three wire formats, with 30% of requests failing."""

import asyncio
import gc
import json
import random
import re
import threading
from collections import Counter
from contextlib import ExitStack

import psutil
import pytest

import paladin_nb as pal
from tests.support.chat_server import ChatServer, Fail, Say
from tests.support.llm import allow_silence, model, reply_of, until
from tests.support.mcp_servers import eventually
from tests.support.provider_servers import SERVERS

RUNS, AT_ONCE, SEED = 1000, 25, 7
PROVIDERS = ("compatible", "openai", "anthropic")
NEVER = threading.Event()
PASSING = {
    "408": lambda say: Fail(408),
    "429": lambda say: Fail(429, headers={"retry-after-ms": "5"}),
    "500": lambda say: Fail(500),
    "overload": lambda say: Fail(529, "Overloaded"),
    "no answer": lambda say: Fail(0),
    "dropped": lambda say: spoiled(say, cut="drop"),
    "cut": lambda say: spoiled(say, cut="end"),
    "stalled": lambda say: spoiled(say, hold=NEVER),
}
LASTING = {
    "bad key": lambda say: Fail(401),
    "unknown model": lambda say: Fail(404),
    "no quota": lambda say: Fail(429, code="insufficient_quota"),
    "overflow": lambda say: Fail(400, code="context_length_exceeded"),
    "refusal": lambda say: spoiled(say, finish="refusal"),
    "token limit": lambda say: spoiled(say, finish="length"),
}


def spoiled(say, **ending):
    """A reply whose text would be a wrong answer and whose calls would be run a second time."""
    return Say(say.text[:-2], say.calls, size=40, **ending)


class Weigher:
    """Plays a model that weighs two parcels and adds the weights, and decides the faults."""

    def __init__(self):
        self.attempts, self.faults, self.doomed = Counter(), [], set()

    def __call__(self, body):
        conversation = json.dumps(body.get("messages") or body["input"])
        run = int(re.search(r"Order (\d+)", conversation)[1])
        weights = [int(grams) for grams in re.findall(r"(\d+) grams", conversation)]
        calls = [("weigh", {"order": run, "parcel": parcel}) for parcel in (1, 2)]
        say = Say(f"Total {sum(weights)}") if weights else Say(calls=calls, size=40)
        self.attempts[run] += 1
        dice = random.Random(f"{SEED} {run} {self.attempts[run]}")
        if dice.random() >= 0.3:
            return say
        name, fault = dice.choice(list((LASTING if dice.random() < 0.1 else PASSING).items()))
        self.faults.append(name)
        if name in LASTING:
            self.doomed.add(run)
        return fault(say)


def quick_server(provider, script):
    """The provider's format and rules, without the slow check against the SDK's types."""
    shape = {name: getattr(SERVERS[provider], name) for name in ("path", "base", "wire")}
    return type("Server", (ChatServer,), shape)(script)


class Scales:
    """An `ArsenalPort` that counts how often each parcel is weighed."""

    def __init__(self):
        self.weighed = Counter()

    async def list_armaments(self):
        return [pal.Armament(name="weigh", description="Weighs one parcel.")]

    def validate_call(self, call):
        assert call.tool_name == "weigh"

    async def invoke(self, call):
        order, parcel = call.arguments["order"], call.arguments["parcel"]
        self.weighed[order, parcel] += 1
        return pal.ArmamentResult.succeeded(call.call_id, f"{(order + 100) * parcel} grams")


async def outcomes_of(servers, scales):
    llms = [model(f"{name}:m", server.url) for name, server in zip(PROVIDERS, servers, strict=True)]
    agent = pal.Paladin(name="clerk", system_prompt="Weigh the order.")
    places = asyncio.Semaphore(AT_ONCE)

    async def run(number):
        async with places:
            service = pal.PaladinExecutionService(llms[number % len(llms)], scales)
            return await service.execute(agent, f"Order {number}")

    outcomes = await asyncio.gather(*map(run, range(RUNS)), return_exceptions=True)
    await until(lambda: asyncio.all_tasks() == {asyncio.current_task()})
    return outcomes


def in_use():
    threads = {t for t in threading.enumerate() if not t.name.startswith("asyncio_")}
    sockets = {connection.laddr for connection in psutil.Process().net_connections()}
    return threads | sockets


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_every_run_ends_in_the_right_answer_or_a_typed_error_and_nothing_leaks(
    recwarn, monkeypatch, waits
):
    script, scales = Weigher(), Scales()
    for name in PROVIDERS:  # What the SDKs keep from their first use is no leak.
        with quick_server(name, "Hi") as server:
            asyncio.run(reply_of(model(f"{name}:m", server.url)))
    allow_silence(monkeypatch, 1.0)
    gc.collect()
    recwarn.clear()
    with ExitStack() as stack:
        servers = [stack.enter_context(quick_server(name, script)) for name in PROVIDERS]
        before = in_use()
        outcomes = asyncio.run(outcomes_of(servers, scales))
        eventually(lambda: in_use() <= before)

    failed = {run for run, outcome in enumerate(outcomes) if isinstance(outcome, BaseException)}
    for run, outcome in enumerate(outcomes):
        if run in failed:
            assert isinstance(outcome, pal.LlmError)
            assert run in script.doomed or "tried 6 times" in str(outcome)
        else:
            assert outcome.stop_reason == pal.StopReason.COMPLETED
            assert outcome.output == f"Total {(run + 100) * 3}"
    assert set(scales.weighed.values()) == {1}
    assert len(failed) < RUNS * 0.15
    assert 0.27 < len(script.faults) / script.attempts.total() < 0.33
    assert set(script.faults) == {*PASSING, *LASTING}
    gc.collect()
    assert [each for each in recwarn if each.category is ResourceWarning] == []
