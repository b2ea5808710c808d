"""A `<think>` block that opens a Chat Completions reply."""

import pytest

import paladin_nb as pal
from tests.support.chat_server import ChatServer, Say
from tests.support.llm import ADD, adapter, events_of, request, text_of


def served(server, **options):
    return pal.Paladin(system_prompt="Add.", model="compatible:m", base_url=server.url, **options)


@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
@pytest.mark.parametrize("tools", [(), (ADD,)])
@pytest.mark.parametrize(
    ("sent", "reasoning", "answer"),
    [
        ("<think>1 < 2 </b></think>\n\nYes.", "1 < 2 </b>", "Yes."),
        ("\n <think></think>Yes.", "", "Yes."),
        ("<think>Hm</think>Use <think>a</think>.", "Hm", "Use <think>a</think>."),
        ("Use <think>a</think>.", "", "Use <think>a</think>."),
        (" <thinker>", "", " <thinker>"),
        ("<thi", "", "<thi"),
        ("<think>Hm </th", "Hm </th", ""),
    ],
)
async def test_only_a_leading_block_is_reasoning(sent, reasoning, answer, size, tools):
    with ChatServer(Say(sent, size=size)) as server:
        events = await events_of(adapter("compatible:m", server.url), request(tools=tools))
    thought = "".join(each.text for each in events if isinstance(each, pal.ReasoningDelta))
    message = events[-1].message
    assert (thought, text_of(events)) == (message.reasoning, message.content) == (reasoning, answer)


def test_it_is_in_no_stream_or_typed_answer_and_its_stop_word_stops_nothing():
    with ChatServer('<think>{"value": 1}, DONE?</think>{"value": 2}') as server:
        *chunks, last = pal.stream(served(server, output=int, stop_words=["DONE"]), "Go")
    assert (last.result.value, last.result.stop_reason, last.result.doubts) == (2, "Completed", [])
    assert "".join(chunk.text for chunk in chunks) == '{"value": 2}'


@pytest.mark.parametrize(
    "step",
    [
        Say("<think>Secret</think>\n", calls=[("add", {"a": 1, "b": 2})]),
        Say("<think>Secret", calls=[("add", {"a": 1, "b": 2})]),
        Say('<think>Secret</think><tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}'),
    ],
)
def test_a_call_after_it_is_made_and_it_is_not_sent_back(step):
    def add(a: int, b: int) -> int:
        return a + b

    with ChatServer(step, "<think>So</think>3") as server:
        result = pal.run(served(server, tools=[add]), "Go")
    assert (result.output, result.steps[0].output, result.doubts) == ("3", "3", [])
    assert "Secret" not in str(server.requests[1])


def test_a_block_that_never_closes_is_no_answer():
    with ChatServer("<think>It is 4", Say("<think>It is 4", finish="length")) as server:
        result = pal.run(served(server), "Go")
        with pytest.raises(pal.LlmError, match="token limit") as raised:
            pal.run(served(server), "Go")
    assert (result.output, raised.value.partial_text) == ("", "")
    assert "never closed" in result.doubts[0]
