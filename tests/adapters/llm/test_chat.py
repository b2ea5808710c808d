import json

import pytest

import paladin_nb as pal
from tests.support.chat_format import chunk
from tests.support.chat_server import ChatServer, Fail, Raw, Say
from tests.support.llm import ADD, adapter, events_of, reply_of, request, restarts, text_of

CALL = '{"name": "add", "arguments": {"a": 1, "b": 2}}'
DONE = b"data: [DONE]\n\n"
SCHEMA = {"type": "object", "properties": {"value": {"type": "integer"}}}


async def answer(step, asked=None):
    with ChatServer(step) as server:
        llm = adapter("compatible:m", server.url)
        return await events_of(llm, asked or request(tools=(ADD,)))


def part(index=None, id=None, name=None, arguments=""):
    call = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return chunk({"tool_calls": [call]})


A1, A2 = '{"a": 1}', '{"a": 2}'
TWO_CALLS = {
    "same index": [part(0, "x", "add", A1), part(0, "y", "add", '{"a"'), part(0, arguments=": 2}")],
    "no index": [part(None, "x", "add"), part(arguments=A1), part(None, "y", "add", A2)],
    "no ids": [part(0, None, "add", A1), part(1, None, "add", A2)],
    "neither": [part(name="add", arguments=A1), part(name="add", arguments=A2)],
    "same id": [part(0, "x", "add", A1), part(1, "x", "add", A2)],
    "same both": [part(0, "x", "add", A1), part(0, "x", "add", A2)],
    "interleaved": [
        part(0, "x", "add"),
        part(1, "y", "add"),
        part(0, arguments=A1),
        part(1, arguments=A2),
    ],
    "repeated name": [
        part(0, "x", "add", '{"a"'),
        part(0, "x", "add", ": 1}"),
        part(0, "x", "add"),
        part(1, "y", "add", A2),
    ],
    "split name": [part(0, "x", "a"), part(0, None, "dd", A1), part(1, "y", "add", A2)],
    "object arguments": [part(0, "x", "add", {"a": 1}), part(1, "y", "add", {"a": 2})],
}


@pytest.mark.parametrize("style", TWO_CALLS)
async def test_two_calls_are_told_apart(style):
    calls = (await answer(Raw([*TWO_CALLS[style], chunk(finish="stop")])))[-1].message.calls
    assert [(call.name, call.arguments) for call in calls] == [("add", A1), ("add", A2)]
    assert len({call.id for call in calls if call.id}) == 2


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"\n<tool_call>\n{CALL}\n</tool_call>",
        f"```json\n{CALL}\n```",
        f"<tool_call>[{CALL}]</tool_call>",
        CALL.replace("arguments", "parameters"),
        f'{{"type": "function", "function": {CALL}}}',
    ],
)
async def test_a_call_written_as_the_whole_reply_is_a_call(text):
    *deltas, reply = await answer(Say(text, size=1))
    assert [(call.name, call.parsed()) for call in reply.message.calls] == [
        ("add", {"a": 1, "b": 2})
    ]
    assert reply.message.content == text_of(deltas) == ""


@pytest.mark.parametrize(
    "text",
    [
        CALL.replace("add", "erase"),
        f"You could write {CALL}",
        f"{CALL} is what you could write." * 9,
        '{"name": "add", "age": 3}',
        "```python\nprint(1)\n```",
        CALL[:-1],
    ],
)
async def test_other_text_stays_text(text):
    *deltas, reply = await answer(Say(text, size=1))
    assert (reply.message.calls, reply.message.content, text_of(deltas)) == ((), text, text)


async def test_a_written_call_is_text_when_no_tool_was_offered():
    assert (await answer(CALL, request()))[-1].message.content == CALL


async def test_events_may_be_split_anywhere_and_hold_comments():
    event = json.dumps(chunk({"content": "né"}, finish="stop"), ensure_ascii=False)
    data = f": keep-alive\r\n\r\ndata:{event}\r\n\r\n".encode()
    assert text_of(await answer(Raw([bytes([byte]) for byte in data]))) == "né"


@pytest.mark.parametrize("done", [DONE, b"data: [DONE]"])
async def test_done_without_a_finish_reason_ends_a_whole_reply(done):
    reply = (await answer(Raw([chunk({"content": "Whole"}), done])))[-1]
    assert (reply.message.content, reply.finish) == ("Whole", "stop")
    reply = (await answer(Raw([part(0, "x", "add", A1), done])))[-1]
    assert [call.parsed() for call in reply.message.calls] == [{"a": 1}]


@pytest.mark.parametrize(
    "events",
    [
        [],
        [chunk({"reasoning_content": "Let me"})],
        [part(0, "x", "add", '{"a": 1, "b": 2')],
        [part(0, "x", "add")],
        [part(0, "x", "add", A1), part(1, "y", "add", '{"a"')],
        [chunk({"content": CALL[:-5]})],
    ],
)
async def test_done_does_not_make_a_whole_reply_of_a_cut_call_or_of_nothing(events):
    with pytest.raises(pal.LlmError, match="cut off") as caught:
        await answer(Raw([*events, DONE]))
    assert caught.value.is_retryable


async def test_a_tool_that_takes_nothing_needs_no_arguments_before_done():
    now = pal.Armament(name="now", description="The time.", parameters={"type": "object"})
    reply = (await answer(Raw([part(0, "x", "now"), DONE]), request(tools=(now,))))[-1]
    assert [call.name for call in reply.message.calls] == ["now"]


async def test_a_reply_that_used_all_of_max_tokens_and_gives_no_reason_was_cut():
    usage = {"prompt_tokens": 9, "completion_tokens": 5}
    step = Raw([chunk({"content": "The answer is 1"}, usage=usage), DONE])
    assert (await answer(step, request(max_tokens=5)))[-1].finish == "length"
    assert (await answer(step, request(max_tokens=6)))[-1].finish == "stop"
    by_option = request(options={"max_completion_tokens": 5})
    assert (await answer(step, by_option))[-1].finish == "length"
    uncounted = Raw([chunk({"content": "The answer is 1"}), DONE])
    assert "cut short" in (await answer(uncounted, by_option))[-1].doubts[0]
    assert not (await answer(uncounted, request(max_tokens=500)))[-1].doubts


@pytest.mark.parametrize(
    "failure",
    [
        b'event: error\ndata: {"why": "it timed out"}\n\n',
        b"event: error\r\ndata: it timed out\r\n\r\n",
        b'error: {"code": 500, "message": "it timed out"}\n\n',
        {"object": "error", "message": "it timed out", "code": 500},
        {"message": "it timed out"},
        chunk(x_groq={"error": "it timed out"}),
    ],
)
async def test_an_error_before_done_is_never_a_whole_reply(failure):
    with pytest.raises(pal.LlmError, match="it timed out") as caught:
        await answer(Raw([chunk({"content": "The answer is"}), failure, DONE]))
    assert caught.value.is_retryable


async def test_only_a_finish_reason_that_means_a_whole_reply_passes_with_no_doubt():
    async def ending(reason):
        return (await answer(Raw([chunk({"content": "The answer is"}, reason), DONE])))[-1]

    for reason in ("stop", "STOP", "end_turn", "eos_token", "stop_sequence"):
        assert not (await ending(reason)).doubts
    assert "ended it with 'other'" in (await ending("OTHER")).doubts[0]
    with pytest.raises(pal.ContextOverflow):
        await ending("model_context_window_exceeded")
    with pytest.raises(pal.LlmError, match="refused to answer"):
        await ending("guardrail_intervened")


@pytest.mark.parametrize("reason", ["error", "abort", "insufficient_system_resource"])
async def test_a_finish_reason_that_means_failure_is_transient(reason):
    with pytest.raises(pal.LlmError, match=reason) as caught:
        await answer(Say("Half", finish=reason))
    assert (caught.value.is_retryable, caught.value.partial_text) == (True, "Half")


async def test_a_web_page_points_at_the_base_url():
    with pytest.raises(pal.ModelUnavailable, match="often ends in /v1"):
        await answer(Fail(200, body="<html>Welcome</html>", headers={"content-type": "text/html"}))


async def test_an_error_sent_with_status_200_is_still_that_error():
    with pytest.raises(pal.ModelUnavailable, match="no quota"):
        await answer(Fail(200, "Pay up", "insufficient_quota"))


async def test_prose_beside_tools_is_asked_for_again_in_schema_mode():
    with ChatServer("It is three.", '{"value": 3}') as server:
        llm = adapter("compatible:m", server.url)
        events = await events_of(llm, request(tools=(ADD,), output_schema=SCHEMA))
    free, constrained = server.requests
    assert "response_format" not in free
    assert constrained["response_format"]["json_schema"]["schema"] == SCHEMA
    assert len(restarts(events)) == 1
    assert (events[-1].message.content, events[-1].usage.tokens) == ('{"value": 3}', 30)


async def test_thinking_counted_only_in_the_total_is_counted():
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 40}
    reply = (await answer(Raw([chunk({"content": "Hi"}, "stop", usage=usage)])))[-1]
    assert reply.usage.completion_tokens == 30


async def test_reasoning_details_go_back_whole():
    details = [
        {"type": "reasoning.text", "index": 0, "text": "One "},
        {"type": "reasoning.text", "index": 0, "text": "two", "signature": "s"},
        {"type": "reasoning.encrypted", "index": 0, "data": "abc"},
    ]
    events = [chunk({"reasoning_details": [detail]}) for detail in details]
    with ChatServer(Raw([*events, chunk({"content": "Hi"}, "stop")]), "Bye") as server:
        llm = adapter("openrouter:m", server.url)
        await reply_of(llm, request("Hi", (await reply_of(llm)).message, "Bye"))
    back = server.requests[1]["messages"][2]["reasoning_details"]
    assert back == [details[1] | {"text": "One two"}, details[2]]
