import asyncio
import dataclasses
import enum
from typing import Literal

import pydantic
import pytest
from hypothesis import given, settings, strategies as st

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, ScriptError, call
from tests.support.agents import results_seen, scripted, told, without_jitter

AGENT = pal.Paladin(system_prompt="Be brief.")


def add(a: int, b: int = 0) -> int:
    return a + b


async def hang():
    await asyncio.Event().wait()


def reply(text, **fields):
    return pal.Reply(pal.Message(role="assistant", content=text), **fields)


class Emitting:
    """A port that yields these events, and then ends or hangs."""

    model_id = "emitting"

    def __init__(self, *events, hangs=False):
        self.events, self.hangs, self.closed = events, hangs, False

    async def stream(self, request):
        try:
            for event in self.events:
                yield event
            if self.hangs:
                await hang()
        finally:
            self.closed = True


async def test_a_reply_with_no_call_completes_and_is_counted():
    service = pal.PaladinExecutionService(
        ScriptedLlm(reply("Hi", usage=pal.Usage(7, 2)), delay=0.01)
    )
    result = await service.execute(AGENT, "Hello")
    assert isinstance(service, pal.PaladinPort)
    assert (result.output, result.token_count, result.loop_count) == ("Hi", 9, 1)
    assert result.stop_reason == "Completed"
    assert result.execution_time_ms >= 10


def test_several_calls_are_answered_in_the_order_they_were_written():
    async def slow() -> str:
        await asyncio.sleep(0.02)
        return "slow"

    agent = scripted([call("slow"), call("add", a=1, b=2)], "3", tools=[slow, add])
    assert pal.run(agent, "Go").loop_count == 2
    assert [(m.call_id, m.content) for m in results_seen(agent)] == [
        ("call_1", "slow"),
        ("call_2", "3"),
    ]


def test_a_stop_word_ends_the_run_before_its_calls_run():
    ran, memory = [], pal.InMemoryGarrison()

    def act():
        ran.append(1)

    agent = scripted(["All DONE", call("act")], tools=[act], stop_words=["DONE"], memory=memory)
    result = pal.run(agent, "Say DONE when done")
    assert (result.output, result.stop_reason, ran) == ("All DONE", {"StopWord": "DONE"}, [])
    assert [e.message.role for e in asyncio.run(memory.recall_recent())] == [
        "user",
        "assistant",
        "tool",
    ]


def test_a_stop_word_in_a_tool_result_does_not_count():
    def act():
        return "DONE"

    result = pal.run(scripted(call("act"), "fine", tools=[act], stop_words=["DONE"]), "Go")
    assert result.stop_reason == "Completed"


def test_the_loop_limit_returns_the_text_so_far():
    agent = scripted(["one", call("add", a=1)], ["two", call("add", a=2)], tools=[add], max_loops=2)
    result = pal.run(agent, "Go")
    assert (result.output, result.stop_reason, result.loop_count) == ("one\n\ntwo", "MaxLoops", 2)


async def test_a_timeout_returns_the_text_so_far_and_closes_the_stream():
    port = Emitting(pal.TextDelta("Half an"), hangs=True)
    result = await pal.PaladinExecutionService(port).execute(AGENT.replace(timeout=0.1), "Go")
    assert (result.output, result.stop_reason, port.closed) == ("Half an", "Timeout", True)


@pytest.mark.parametrize("end", [(), (reply("Half an", finish="length"),)])
async def test_a_reply_that_was_cut_off_is_an_error_that_keeps_its_text(end):
    with pytest.raises(pal.LlmError, match="cut off") as raised:
        await pal.PaladinExecutionService(Emitting(pal.TextDelta("Half an"), *end)).execute(
            AGENT, "Go"
        )
    assert raised.value.partial_text == raised.value.result.output == "Half an"
    assert not raised.value.result.stop_reason.is_successful()


def test_a_call_in_a_cut_off_reply_never_runs():
    ran = []

    def act(a: int):
        ran.append(a)

    message = pal.Message(role="assistant", calls=[call("act", a=12)])
    with pytest.raises(pal.LlmError):
        pal.run(scripted(pal.Reply(message, finish="length"), tools=[act]), "Go")
    assert ran == []


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("add", '{"a": 1, "b": 12', "not valid JSON"),
        ("add", "[1]", "must be a JSON object"),
        ("add", "", "needs a value for a"),
        ("add", '{"a": "one"}', "a: "),
        ("add", '{"a": 1, "c": 1}', "'c'"),
        ("ad", "{}", "Did you mean 'add'"),
    ],
)
def test_a_bad_call_goes_back_to_the_model(name, arguments, expected):
    assert expected in told(pal.ToolCall(id="", name=name, arguments=arguments), add)


def test_a_call_by_an_agent_with_no_tools_goes_back_to_the_model():
    assert "no tools" in told(call("add", a=1))


def test_a_huge_result_is_cut_and_says_so():
    def flood():
        return "start" + "x" * 5_000_000 + "end"

    text = told(call("flood"), flood)
    assert len(text) <= 20_000
    assert (text[:5], text[-3:]) == ("start", "end")
    assert "of 5,000,008 characters were cut" in text


def test_after_a_timeout_every_call_has_one_result_and_finished_ones_are_kept():
    steps = [call("add", a=5), call("hang"), call("add", a=6)]
    agent = scripted(steps, "next", tools=[add, hang], timeout=1, memory=True)
    assert pal.run(agent, "Go").stop_reason == "Timeout"
    pal.run(agent, "Again")
    [turn] = agent.model.requests[-1].history
    assert [(m.call_id, m.failed) for m in turn[2:]] == [
        ("call_1", False),
        ("call_2", True),
        ("call_3", False),
    ]


async def test_a_stream_has_deltas_and_exactly_one_final_chunk():
    service = pal.PaladinExecutionService(ScriptedLlm("one two three"))
    chunks = [chunk async for chunk in service.execute_stream(AGENT, "Go")]
    assert [(c.text, c.is_final) for c in chunks] == [
        ("one ", False),
        ("two ", False),
        ("three", False),
        ("", True),
    ]
    assert chunks[-1].metadata.tokens == chunks[-1].result.token_count == 4


async def test_leaving_a_stream_cancels_the_run():
    port = Emitting(pal.TextDelta("a"), hangs=True)
    stream = pal.PaladinExecutionService(port).execute_stream(AGENT, "Go")
    await anext(stream)
    await stream.aclose()
    assert port.closed


class Flaky:
    """A port that streams each try's pieces, and fails at the end of all but the last."""

    model_id = "flaky"

    def __init__(self, *tries):
        self.tries = [*tries]

    async def stream(self, request):
        pieces = self.tries.pop(0)
        for piece in pieces:
            yield pal.TextDelta(piece)
        if self.tries:
            raise pal.LlmError("Cut.", is_retryable=True, retry_after=0)
        yield reply("".join(pieces))


def streamed_text(*tries):
    with without_jitter():
        return "".join(chunk.text for chunk in pal.stream(AGENT.replace(model=Flaky(*tries)), "Go"))


PIECES = st.lists(st.text("ab", min_size=1, max_size=3), max_size=5)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(PIECES, st.integers(0, 15))
def test_a_retry_that_repeats_itself_streams_no_text_twice(pieces, cut):
    whole = "".join(pieces)
    assert streamed_text([*whole[:cut]], pieces) == whole


def test_a_retry_that_says_something_else_starts_a_new_paragraph():
    assert streamed_text(["It is ", "4"], ["It is ", "five"]) == "It is 4\n\nIt is five"


class Finding(pydantic.BaseModel):
    count: int


@dataclasses.dataclass
class Point:
    x: float


class Mood(enum.Enum):
    GLAD = "glad"


@pytest.mark.parametrize(
    ("output", "text", "value"),
    [
        (Finding, '{"count": 2}', Finding(count=2)),
        (Finding, '```json\n{"count": 2}\n```', Finding(count=2)),
        (Point, '{"x": 1.5}', Point(1.5)),
        (Mood, '{"value": "glad"}', Mood.GLAD),
        (Literal["yes", "no"], '{"value": "no"}', "no"),
        (bool, '{"value": false}', False),
        (list[Finding], '{"value": [{"count": 1}]}', [Finding(count=1)]),
    ],
)
def test_a_typed_answer_is_validated_into_value(output, text, value):
    agent = scripted(text, output=output)
    assert pal.run(agent, "Go").value == value
    assert agent.model.requests[0].output_schema["type"] == "object"


def test_a_wrong_typed_answer_goes_back_with_the_reason():
    agent = scripted('{"count": "many"}', '{"count": 3}', output=Finding)
    assert pal.run(agent, "Go").value.count == 3
    assert "count: Input should be a valid integer" in agent.model.requests[1].turn[-1].content


def test_a_wrong_typed_answer_goes_back_twice_at_most():
    agent = scripted("no", "no", "no", output=Finding)
    with pytest.raises(pal.ExecutionError, match="does not fit"):
        pal.run(agent, "Go")
    assert len(agent.model.requests) == 3


def test_the_scripted_model_refuses_too_many_requests_and_too_few():
    with pytest.raises(ScriptError, match="no step for request 2"):
        pal.run(scripted(call("add", a=1), tools=[add]), "Go")
    with pytest.raises(ScriptError, match="never used"), ScriptedLlm("a", "b") as model:
        pal.run(AGENT.replace(model=model), "Go")
