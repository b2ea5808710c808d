"""Each wire format against llama.cpp's own server, which speaks all three.

The small model writes no tool calls or reasoning through these APIs, so the reading of those is
tested only on scripted streams.
"""

import json
from unittest import mock

import pytest

import paladin_nb as pal
from tests.support.llm import (
    ADD,
    events_of,
    limit_claude_replies,
    model,
    picture,
    reply_of,
    request,
    results,
    said,
    text_of,
    user_message,
)
from tests.support.programs import missing
from tests.support.weights import engine_module, engines

pytestmark = pytest.mark.engine

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France? Answer in one sentence."


@pytest.fixture(scope="module")
async def engine():
    try:
        # Beside other tests, several threads would spend their time waiting for each other.
        with mock.patch.object(engine_module, "thread_count", return_value=1):
            async with engines.using(MODEL) as engine:
                yield engine.chat().endpoint
    except pal.ModelUnavailable as error:
        missing(str(error))
    finally:
        engines.stop()


@pytest.fixture(params=["compatible", "openai", "anthropic"])
def spec(request):
    return f"{request.param}:smol"


@pytest.fixture
def llm(engine, spec, monkeypatch):
    # This format has no temperature, and a small model that samples may not stop for minutes.
    limit_claude_replies(monkeypatch, 40)
    return model(spec, engine.base_url, PALADIN_API_KEY=engine.api_key)


async def test_a_reply_streams_with_real_usage(llm):
    *deltas, reply = await events_of(llm, request(QUESTION, temperature=0))
    assert len(deltas) > 1
    assert text_of(deltas) == reply.message.content
    assert not reply.usage.estimated
    assert 20 < reply.usage.prompt_tokens < 60
    assert reply.usage.completion_tokens >= len(deltas)


async def test_a_history_with_tools_and_a_stopped_turn_is_accepted(llm):
    asking = said("Adding.", calls=(pal.ToolCall(id="a", name="add", arguments='{"a": 1'),))
    history = ((user_message("Add 1 and 2."), asking, *results(asking, "3")),)
    reply = await reply_of(llm, request(QUESTION, history=history, tools=(ADD,), temperature=0))
    assert reply.usage.prompt_tokens > 60


async def test_the_schema_mode_constrains_the_reply(engine):
    city = {"type": "string", "enum": ["Paris", "Rome"]}
    schema = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    llm = model("compatible:smol", engine.base_url, PALADIN_API_KEY=engine.api_key)
    reply = await reply_of(llm, request(QUESTION, output_schema=schema, temperature=0))
    assert json.loads(reply.message.content)["city"] in city["enum"]


async def test_an_overflow_is_recognised(llm):
    with pytest.raises(pal.ContextOverflow):
        await reply_of(llm, request("word " * 20_000))


async def test_a_refused_image_is_left_out(llm):
    task = pal.Message(role="user", content=QUESTION, images=(picture(),))
    assert "cannot see" in (await reply_of(llm, request(task, temperature=0))).doubts[-1]


async def test_a_wrong_key_is_recognised(engine, spec):
    with pytest.raises(pal.ModelUnavailable, match="did not accept the key"):
        await reply_of(model(spec, engine.base_url, PALADIN_API_KEY="not-the-right-key"))
