"""What is particular to the Responses and Messages formats."""

import json

import pytest
from pydantic import BaseModel

import paladin_nb as pal
from tests.support.chat_server import Fail, Raw, Say
from tests.support.llm import (
    ADD,
    events_of,
    model,
    reply_of,
    request,
    restarts,
    results,
    said,
    user_message,
)
from tests.support.provider_servers import SERVERS, ClaudeServer, ResponsesServer

THINKS = Say("Adding.", calls=[("add", {})], reasoning="Let me think.")


class Counts(BaseModel):
    by_name: dict[str, int]


class Count(BaseModel):
    total: int = 0


async def test_openai_gets_its_items_back_unchanged():
    with ResponsesServer(THINKS, "3") as server:
        llm = model("openai:m", server.url)
        message = (await reply_of(llm, request(tools=(ADD,)))).message
        await reply_of(llm, request("Hi", message, *results(message), tools=(ADD,)))
    _, reasoning, text, call, _ = server.requests[1]["input"]
    assert reasoning["encrypted_content"] == "sealed rs_1"
    assert (text["phase"], call["id"]) == ("commentary", "fc_1_0_after_rs_1")


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_a_message_whose_text_was_changed_goes_back_as_changed(provider):
    with SERVERS[provider](Say("Before", reasoning="Hm."), "Fine") as server:
        llm = model(f"{provider}:m", server.url)
        message = (await reply_of(llm)).message.model_copy(update={"content": "After"})
        await reply_of(llm, request("Hi", message, "Well?"))
    assert "After" in json.dumps(server.requests[1])
    assert "Before" not in json.dumps(server.requests[1])


@pytest.mark.parametrize(("kind", "is_closed"), [(Count, True), (Counts, False)])
async def test_only_a_closed_schema_is_enforced(kind, is_closed):
    asked = request(tools=(ADD,), output_schema=kind.model_json_schema())
    with ResponsesServer("{}") as openai, ClaudeServer("{}") as claude:
        await reply_of(model("openai:m", openai.url), asked)
        await reply_of(model("anthropic:m", claude.url), asked)
    assert openai.requests[0]["text"]["format"]["strict"] is is_closed
    assert ("output_config" in claude.requests[0]) is is_closed
    assert kind.__name__ in claude.requests[0]["system"][0]["text"]


async def test_a_model_known_not_to_reason_is_not_asked_to():
    with ResponsesServer("Hi", "Hi") as server:
        await reply_of(model("openai:gpt-4o", server.url))
        await reply_of(model("openai:gpt-5", server.url))
    assert ["reasoning" in body for body in server.requests] == [False, True]


async def test_a_failed_response_gives_its_reason():
    error = {"code": "invalid_prompt", "message": "It breaks a rule."}
    with ResponsesServer(
        Raw([{"type": "response.failed", "response": {"error": error}}])
    ) as server:
        with pytest.raises(pal.LlmError, match=r"refused the request .*It breaks a rule"):
            await reply_of(model("openai:m", server.url))
        assert len(server.requests) == 1


async def test_anthropic_caches_what_will_be_read_again():
    with ClaudeServer("One", "Two") as server:
        await reply_of(model("anthropic:m", server.url), request())
        await reply_of(model("anthropic:m", server.url), request(tools=(ADD,)))
    marks = [
        (
            "cache_control" in body["system"][0],
            "cache_control" in body["messages"][-1]["content"][-1],
        )
        for body in server.requests
    ]
    assert marks == [(True, False), (True, True)]


@pytest.mark.parametrize("stop", ["pause_turn", "schema_enforcement_failed"])
async def test_anthropic_is_asked_again_after_an_unfinished_reply(stop):
    with ClaudeServer(Say("Half", finish=stop), "Whole") as server:
        events = await events_of(model("anthropic:m", server.url))
    assert [stop in event.reason for event in restarts(events)] == [True]
    assert events[-1].message.content == "Whole"


async def test_running_out_of_context_while_writing_is_an_overflow():
    with ClaudeServer(Say("Half", finish="model_context_window_exceeded")) as server:
        llm = model("anthropic:m", server.url)
        with pytest.raises(pal.ContextOverflow):
            await reply_of(llm)


@pytest.mark.parametrize(
    ("provider", "key", "complaint", "then"),
    [
        ("openai", "reasoning", "You must be verified to generate reasoning summaries.", None),
        ("openai", "include", "Encrypted content is not supported with this model.", None),
        ("openai", "text", "'text.format' of type 'json_schema' is not supported.", None),
        ("anthropic", "thinking", "adaptive thinking is not supported on this model", None),
        ("anthropic", "max_tokens", "max_tokens: 32000 > 8192, which is the maximum", 4096),
        ("anthropic", "output_config", "This model does not support output format.", None),
        ("compatible", "stream_options", "Unknown field: stream_options", None),
        ("compatible", "response_format", "This response_format type is unavailable", None),
    ],
)
async def test_a_rejected_extra_is_withdrawn_and_not_offered_again(provider, key, complaint, then):
    asked = request(output_schema=Count.model_json_schema())
    with SERVERS[provider](Fail(400, complaint), "{}", "{}") as server:
        for _ in range(2):
            await reply_of(model(f"{provider}:no-{key[:3]}-7", server.url), asked)
    first, second, third = server.requests
    assert first[key] != then == second.get(key)
    assert {name for name in first if first[name] != second.get(name)} == {key}
    assert third == second


@pytest.mark.parametrize(
    ("provider", "complaint"),
    [
        ("openai", "The encrypted content for item rs_1 could not be verified."),
        ("anthropic", "messages.1.content.0: Invalid `signature` in `thinking` block"),
    ],
)
async def test_reasoning_that_no_longer_verifies_is_left_out_oldest_first(provider, complaint):
    old = Say("Hello", reasoning="Old thought.")
    with SERVERS[provider](old, THINKS, Fail(400, complaint), Fail(400, complaint), "3") as server:
        llm = model(f"{provider}:m", server.url)
        history = (
            (user_message("Hi"), (await reply_of(llm)).message),
            (user_message("?"), said("!")),
        )
        message = (await reply_of(llm)).message
        reply = await reply_of(llm, request("Add", message, *results(message), history=history))
    bodies = map(json.dumps, server.requests[2:])
    kept = [("Old thought." in body, "Let me think." in body) for body in bodies]
    assert kept == [(True, True), (False, True), (False, False)]
    assert reply.message.content == "3"
