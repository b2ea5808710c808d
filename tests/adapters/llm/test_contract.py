"""What every HTTP adapter must do, each against a strict server of its provider."""

import asyncio
import json
import threading
from contextlib import aclosing

import pytest
from pydantic import BaseModel, Field

import paladin_nb as pal
from tests.support.chat_server import Fail, Raw, Say
from tests.support.llm import (
    ADD,
    adapter,
    allow_silence,
    events_of,
    picture,
    reply_of,
    request,
    results,
    said,
    text_of,
    until,
    user_message,
)
from tests.support.provider_servers import SERVERS

KEY = "key-for-the-contract"
SUM = ("add", {"a": 1, "b": 2})


@pytest.fixture(params=SERVERS)
def provider(request):
    return request.param


@pytest.fixture
def server(provider):
    with SERVERS[provider]() as server:
        yield server


@pytest.fixture
def llm(provider, server):
    return adapter(f"{provider}:m1", server.url, KEY)


def sent(server):
    return json.dumps(server.requests[-1])


async def test_streams_text_and_reports_usage(llm, server, provider):
    text = "Grüße\u2028from 東京 🐧\n\ndata: [DONE]"
    server.add(Say(text, size=3, usage=(30, 7), cached=20))
    *deltas, reply = await events_of(llm)
    assert len(deltas) > 3
    assert text_of(deltas) == reply.message.content == text
    assert reply.usage == pal.Usage(30, 7, cache_read_tokens=20)
    assert (reply.model, reply.finish) == (f"{provider}:m1", "stop")
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


async def test_missing_usage_is_estimated_and_marked(llm, server):
    server.add(Say("Four words are here.", usage=None))
    usage = (await reply_of(llm)).usage
    assert usage.estimated
    assert 0 < usage.prompt_tokens < 40
    assert 4 < usage.completion_tokens < 20


async def test_streams_parallel_calls(llm, server):
    server.add(Say("Adding.", calls=[SUM, ("add", {"a": 3, "b": 4}), ("add", "")]))
    *deltas, reply = await events_of(llm, request(tools=(ADD,)))
    assert [call.parsed() for call in reply.message.calls] == [SUM[1], {"a": 3, "b": 4}, {}]
    assert len({call.id for call in reply.message.calls}) == 3
    second = [each for each in deltas if isinstance(each, pal.CallDelta) and each.index == 1]
    assert json.loads("".join(each.arguments for each in second)) == {"a": 3, "b": 4}
    assert {each.name for each in second} == {"add"}


async def test_reasoning_goes_back_after_being_stored(llm, server):
    server.add(Say("Adding.", calls=[SUM], reasoning="I had better add."), "3", "Yes")
    *deltas, reply = await events_of(llm, request(tools=(ADD,)))
    assert text_of(deltas, pal.ReasoningDelta) == reply.message.reasoning == "I had better add."
    stored = pal.Message.model_validate_json(reply.message.model_dump_json())
    second = request("Hi", stored, *results(stored), tools=(ADD,))
    answer = (await reply_of(llm, second)).message
    assert "I had better add." in sent(server)
    await reply_of(llm, request("Sure?", history=((*second.turn, answer),), tools=(ADD,)))
    assert "I had better add." in sent(server)


async def test_a_conversation_moves_on_to_any_provider_without_its_reasoning(llm, server, provider):
    server.add(Say("Adding.", calls=[SUM], reasoning="A private thought."))
    message = (await reply_of(llm, request(tools=(ADD,)))).message
    for other, kind in SERVERS.items():
        with kind("3") as elsewhere:
            next_llm = adapter(f"{other}:{'m2' if other == provider else 'm1'}", elsewhere.url)
            await reply_of(next_llm, request("Hi", message, *results(message), tools=(ADD,)))
        assert "Adding." in sent(elsewhere)
        assert "private" not in sent(elsewhere)
        assert "authorization" not in elsewhere.headers[0]


async def test_awkward_tool_names_are_legal_on_the_wire_and_come_back(llm, server):
    names = ["files.read", "files_read", "files/read", "x" * 80, "x" * 81, "größe"]

    def call_each(body):
        return Say(calls=[(tool.get("function", tool)["name"], {}) for tool in body["tools"]])

    server.add(call_each, "Done")
    tools = tuple(pal.Armament(name=name) for name in names)
    message = (await reply_of(llm, request(tools=tools))).message
    assert [call.name for call in message.calls] == names
    await reply_of(llm, request("Hi", message, *results(message), tools=tools))


@pytest.mark.parametrize("arguments", ['{"a": 1, "b": 12', "[1]"])
async def test_bad_arguments_are_kept_for_the_loop_and_mended_in_history(llm, server, arguments):
    server.add(Say(calls=[("add", arguments)], reasoning="Hm."), "Sorry")
    message = (await reply_of(llm, request(tools=(ADD,)))).message
    assert message.calls[0].arguments == arguments
    reply = await reply_of(llm, request("Hi", message, *results(message, failed=True)))
    assert reply.message.content == "Sorry"


async def test_turns_that_ended_early_still_make_a_valid_request(llm, server):
    asking = said(
        calls=(pal.ToolCall(id="call_0", name="add"), pal.ToolCall(id="add:1", name="made up"))
    )
    history = (
        (user_message("Never answered"),),
        (user_message("Stopped after the tools"), asking, *results(asking, "")),
        (user_message("Stopped in the tools"), asking, results(asking)[0]),
        (user_message(" "), said("")),
    )
    server.add("Fine")
    reply = await reply_of(llm, request("Go on \udcff", history=history, tools=(ADD,)))
    assert reply.message.content == "Fine"
    assert "Never answered" in sent(server)


async def test_unset_options_are_not_sent(llm, server):
    server.add("Hello")
    await reply_of(llm, request(system=""))
    unset = {"temperature", "tools", "stop", "response_format", "system", "instructions", "text"}
    assert not unset & server.requests[0].keys()


class Place(BaseModel):
    city: str = Field(max_length=20)


class Trip(BaseModel):
    stops: list[Place]
    start: Place = Field(description="Where it starts")
    days: int | None = None


async def test_an_output_schema_goes_in_the_schema_mode(llm, server):
    server.add("{}")
    await reply_of(llm, request(output_schema=Trip.model_json_schema()))
    assert {"response_format", "text", "output_config"} & server.requests[0].keys()


async def test_tools_can_be_called_on_the_way_to_a_typed_answer(llm, server):
    server.add(Say(calls=[SUM]), '{"city": "Faro"}')
    options = {"tools": (ADD,), "output_schema": Place.model_json_schema()}
    message = (await reply_of(llm, request(**options))).message
    reply = await reply_of(llm, request("Hi", message, *results(message), **options))
    assert reply.message.content == '{"city": "Faro"}'
    assert all("tools" in body and "city" in json.dumps(body) for body in server.requests)


async def test_images_go_with_tasks_and_tool_results(llm, server):
    server.add("Teal")
    small, large = picture((4, 4)), picture((90, 90))
    asking = said(calls=(pal.ToolCall(id="a", name="add"), pal.ToolCall(id="b", name="add")))
    task = pal.Message(role="user", content="Look", images=(small,))
    await reply_of(llm, request(task, asking, *results(asking, "", images=(large,))))
    assert (sent(server).count(small.data), sent(server).count(large.data)) == (1, 2)


@pytest.mark.parametrize("cut", ["drop", "end"])
async def test_a_cut_stream_is_never_a_reply(llm, server, cut):
    server.add(Say("So far", calls=[("add", '{"a": 1, "b": 12')], cut=cut))
    with pytest.raises(pal.LlmError, match="cut off") as caught:
        await events_of(llm, request(tools=(ADD,)))
    assert (caught.value.is_retryable, caught.value.partial_text) == (True, "So far")


async def test_the_token_limit_is_reported(llm, server):
    server.add(Say("So far", finish="length"))
    reply = await reply_of(llm)
    assert (reply.finish, reply.message.content) == ("length", "So far")


async def test_a_refusal_is_final(llm, server):
    server.add(Say("No", finish="refusal"))
    with pytest.raises(
        pal.LlmError, match=r"refused to answer \((That is not|content_f)"
    ) as caught:
        await events_of(llm)
    assert not caught.value.is_retryable


async def test_an_error_or_garbage_inside_a_stream_is_transient(llm, server):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    server.add(Raw([overloaded]), Raw([b"data: {nonsense\n\n"]), Raw([b"data: 7\n\n"]))
    for words in ("Overloaded", "cannot be read", "cannot be read"):
        with pytest.raises(pal.LlmError, match=words) as caught:
            await events_of(llm)
        assert caught.value.is_retryable


async def test_errors_are_ours_and_the_sdk_does_not_retry(llm, server):
    failures = {
        pal.ModelUnavailable: Fail(401, f"Incorrect API key provided:\n{KEY}"),
        pal.ContextOverflow: Fail(400, "prompt is too long: 9 tokens > 8 maximum"),
        pal.LlmError: Fail(503),
    }
    for kind, step in failures.items():
        server.add(step)
        with pytest.raises(kind) as caught:
            await events_of(llm)
        assert KEY not in repr(caught.value) + repr(vars(llm))
        assert "\n" not in str(caught.value)
        assert caught.value.__context__ is None
    assert len(server.requests) == 3


async def test_a_stall_is_transient(llm, server, monkeypatch):
    allow_silence(monkeypatch, 0.1)
    server.add(Say("So far", hold=threading.Event()))
    with pytest.raises(pal.LlmError, match=r"sent nothing for 0\.1 s") as caught:
        await events_of(llm)
    assert caught.value.is_retryable


async def test_closing_a_stream_closes_its_connection(llm, server):
    server.add(Say("So far", hold=threading.Event()))
    async with aclosing(llm.stream(request())) as events:
        await anext(events)
    await until(server.hung_up.is_set)


async def test_cancelling_closes_the_connection_and_the_next_request_works(llm, server):
    server.add(Say("So far", hold=threading.Event()), "Again")
    task = asyncio.create_task(events_of(llm))
    await until(lambda: server.requests)
    task.cancel()
    await until(server.hung_up.is_set)
    assert (await reply_of(llm)).message.content == "Again"


async def test_a_new_adapter_reuses_the_connection(provider, server):
    server.add("One", "Two", "Three")
    for _ in range(3):
        await reply_of(adapter(f"{provider}:m1", server.url))
    assert server.connections == 1


def test_the_strict_server_refuses_what_the_sdk_does_not_know(server, provider):
    body = {"model": "m1", "stream": True, "max_tokens": 9}
    body["messages"] = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
    if provider == "openai":
        body = {"model": "m1", "stream": True, "store": False, "input": []}
    server.check(body, {"anthropic-version": "1"})
    with pytest.raises(ValueError, match="made_up"):
        server.check({**body, "made_up": 1}, {"anthropic-version": "1"})
