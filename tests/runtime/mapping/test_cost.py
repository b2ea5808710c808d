"""What keeps a row cheap. Nothing here is timed."""

import asyncio
import gc

import pytest

import paladin_nb as pal
from paladin_nb.runtime import models
from paladin_nb.runtime.mapping.dispatch import STARTS_AT_ONCE
from paladin_nb.runtime.mapping.garbage import YOUNG_OBJECTS
from paladin_nb.testing import ScriptedLlm
from tests.support.chat_server import ChatServer
from tests.support.maps import agent, answering, numbered


@pytest.fixture
def thresholds():
    before = gc.get_threshold()
    gc.set_threshold(700, 11, 12)
    yield
    gc.set_threshold(*before)


@pytest.mark.parametrize(("own", "during"), [(700, YOUNG_OBJECTS), (0, 0), (900_000, 900_000)])
def test_the_collector_waits_longer_only_while_a_map_runs(thresholds, own, during):
    gc.set_threshold(own)
    llm = answering(lambda prompt: str(gc.get_threshold()[0]))
    assert pal.map_rows(agent(llm), numbered(1), "{text}").output[0] == str(during)
    assert gc.get_threshold()[:2] == (own, 11)


def test_the_collector_is_restored_after_a_map_that_stops(thresholds):
    with pytest.raises(pal.ModelUnavailable):
        pal.map_rows(agent(ScriptedLlm(pal.ModelUnavailable("Down."))), numbered(1), "{text}")
    assert gc.get_threshold()[0] == 700


def test_a_threshold_that_is_set_during_a_map_stays(thresholds):
    pal.map_rows(agent(answering(lambda _: str(gc.set_threshold(900)))), numbered(1), "{text}")
    assert gc.get_threshold()[0] == 900


def test_a_map_looks_up_its_key_once_and_the_next_map_sees_a_new_one(monkeypatch):
    looked_up, find_endpoint = [], models.find_endpoint
    monkeypatch.setattr(
        models, "find_endpoint", lambda *a: looked_up.append(a) or find_endpoint(*a)
    )
    with ChatServer(lambda body: "Fine") as server:
        for key in ("the-first-key", "the-second-key"):
            monkeypatch.setenv("PALADIN_API_KEY", key)
            pal.map_rows(agent("compatible:m", base_url=server.url), numbered(5), "{text}")
    assert len(looked_up) == 2
    keys = [headers["authorization"] for headers in server.headers]
    assert keys == ["Bearer the-first-key"] * 5 + ["Bearer the-second-key"] * 5


def test_the_first_requests_go_out_before_the_other_rows_are_prepared():
    order = []

    class SendsOnTheNextTurn(ScriptedLlm):
        async def stream(self, request):
            order.append("prepared")
            await asyncio.sleep(0)
            order.append("sent")
            async for event in super().stream(request):
                yield event

    pal.map_rows(
        agent(SendsOnTheNextTurn(otherwise="Fine")), numbered(50), "{text}", concurrency=50
    )
    assert order.index("sent") == STARTS_AT_ONCE
