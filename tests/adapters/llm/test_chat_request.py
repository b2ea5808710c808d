"""A body that is built on the last one is the same as one built from nothing."""

import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from paladin_nb.adapters.llm import chat_request
from paladin_nb.adapters.llm.chat_request import ChatBodies
from paladin_nb.adapters.llm.encoding import encoded
from paladin_nb.adapters.llm.endpoint import Endpoint
from paladin_nb.core.messages import Image, Message, ToolCall, user_message
from tests.support.llm import ADD, request, results, said

ENDPOINT = Endpoint("compatible", "m", "http://127.0.0.1:1/v1")
IDS = st.sampled_from(["a", "b", "not legal"])
TEXTS = st.sampled_from(["", "Grüße", 'a "word"', "\udcff"])
IMAGES = st.sampled_from([(), (Image(media_type="image/png", data="AAAA"),)])
CALLS = st.lists(IDS.map(lambda id: ToolCall(id=id, name="add", arguments="{}")), max_size=2)
MESSAGES = st.one_of(
    st.builds(user_message, TEXTS),
    st.builds(said, TEXTS, calls=CALLS),
    st.builds(Message, role=st.just("tool"), content=TEXTS, call_id=IDS, images=IMAGES),
)
CHANGES = st.sampled_from(
    [
        *[{}] * 6,
        {"system": "Be thorough."},
        {"tools": (ADD,)},
        {"tools": ()},
        {"output_schema": {"type": "object"}},
        {"history": ((user_message("Earlier"), said("Yes")),)},
        {"turn": (user_message("Another task"),)},
    ]
)


@pytest.fixture(scope="module")
def fresh_session():
    """These tests use no session, and Hypothesis refuses a fixture that is made for each test."""


@settings(deadline=None, database=None, max_examples=200)
@given(st.lists(st.tuples(CHANGES, st.lists(MESSAGES, max_size=3)), max_size=6))
def test_any_run_of_requests_gives_the_bodies_that_each_would_alone(steps):
    bodies, asked = ChatBodies(ENDPOINT), request()
    for change, messages in steps:
        asked = replace(asked, **change)
        asked = replace(asked, turn=(*asked.turn, *messages))
        alone = json.dumps(ChatBodies(ENDPOINT).build(asked), ensure_ascii=False)
        assert json.loads(encoded(bodies.build(asked))) == json.loads(
            alone.encode(errors="replace")
        )


def test_a_loop_converts_each_call_and_each_tool_once(monkeypatch):
    converted = []
    monkeypatch.setattr(chat_request, "wire_name", lambda name: converted.append(name) or name)
    bodies, turn = ChatBodies(ENDPOINT), ["Add"]
    for number in range(5):
        asking = said(calls=[ToolCall(id=f"c{number}", name=f"tool{number}")])
        turn += [asking, *results(asking)]
        bodies.build(request(*turn, tools=(ADD,)))
    assert sorted(converted) == ["add", *(f"tool{number}" for number in range(5))]
