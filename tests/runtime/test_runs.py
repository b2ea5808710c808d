import asyncio
import threading
import time

import pytest

import paladin_nb as pal
from benchmarks.overhead import server as overhead_server
from benchmarks.overhead.script import Script
from paladin_nb.runtime.frontend import ScriptView
from paladin_nb.testing import call
from tests.support.agents import results_seen, scripted, told
from tests.support.chat_server import ChatServer, Say


def thread_name():
    return threading.current_thread().name


async def test_run_works_under_a_running_loop():
    assert pal.run(scripted("hi"), "Go").output == "hi"


async def test_under_arun_plain_functions_run_on_the_caller_s_thread():
    agents = [scripted(call("thread_name"), str(n), tools=[thread_name]) for n in range(3)]
    results = await asyncio.gather(*(pal.arun(agent, "Go") for agent in agents))
    assert [result.output for result in results] == ["0", "1", "2"]
    assert {results_seen(agent)[0].content for agent in agents} == {thread_name()}


async def test_stream_and_astream_give_the_same_chunks():
    def agent():
        return scripted(["a b", call("thread_name")], "c", tools=[thread_name])

    chunks = [(c.text, c.is_final) for c in pal.stream(agent(), "Go")]
    assert chunks == [(c.text, c.is_final) async for c in pal.astream(agent(), "Go")]
    assert chunks == [("a ", False), ("b", False), ("\n\nc", False), ("", True)]


def served_by(server):
    return pal.Paladin(system_prompt="Be brief.", model="compatible:m", base_url=server.url)


def test_a_backlog_of_text_is_streamed_piece_by_piece():
    with overhead_server.running() as url:
        script = Script(chunks=500)
        agent = pal.Paladin(system_prompt="Hi.", model=f"compatible:{script.name}", base_url=url)
        *chunks, last = pal.stream(agent, "Go")
    assert [chunk.text for chunk in chunks] == script.pieces
    assert last.result.output == "".join(script.pieces)


def test_leaving_a_stream_closes_the_connection():
    with ChatServer(Say("endless", hold=threading.Event())) as server:
        for _ in pal.stream(served_by(server), "Go"):
            break
        assert server.hung_up.wait(30)


async def test_cancelling_arun_closes_the_connection():
    with ChatServer(Say("endless", hold=threading.Event())) as server:
        task = asyncio.create_task(pal.arun(served_by(server), "Go"))
        await asyncio.to_thread(server.wait_for_requests, 1)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        assert server.hung_up.wait(30)


@pytest.mark.parametrize("kind", ["plain", "threaded", "async"])
def test_a_run_inside_a_tool_works_and_its_tokens_count(kind):
    inner, results = scripted(call("thread_name"), "inner answer", tools=[thread_name]), []

    @pal.tool(threaded=kind == "threaded")
    def ask():
        results.append(pal.run(inner, "Go"))

    async def ask_async():
        results.append(await pal.arun(inner, "Go"))

    tool = ask_async if kind == "async" else ask
    outer = pal.run(scripted(call(tool.__name__), "ok", tools=[tool]), "Go")
    alone = pal.run(scripted(call("print_nothing"), "ok"), "Go")
    assert results[0].output == "inner answer"
    assert outer.token_count > results[0].token_count > 0
    assert outer.loop_count == alone.loop_count
    assert (results_seen(inner)[0].content == thread_name()) == (kind != "threaded")


def test_an_async_tool_that_blocks_is_told_to_use_arun():
    async def ask():
        return pal.run(scripted("never"), "Go").output

    assert "pal.arun" in told(call("ask"), ask)


def test_the_outer_timeout_ends_a_tool_of_a_run_inside_a_tool():
    def sleep():
        time.sleep(600)

    def ask():
        pal.run(scripted(call("sleep"), tools=[sleep]), "Go")

    assert pal.run(scripted(call("ask"), tools=[ask], timeout=0.3), "Go").stop_reason == "Timeout"


@pytest.mark.parametrize(("memory", "turns"), [(None, 0), (True, 1), (pal.InMemoryGarrison(), 1)])
def test_python_calls_remember_only_with_memory(memory, turns):
    agent = scripted("a", "b", memory=memory)
    pal.run(agent, "One")
    pal.run(agent, "Two")
    assert len(agent.model.requests[1].history) == turns


class TestApproval:
    @pytest.fixture
    def ran(self):
        ran = []

        @pal.tool(approve=True)
        def act(n: int):
            ran.append(n)

        return ran

    def answer_with(self, monkeypatch, *answers, pause=0):
        asked, answers = [], iter(answers)

        def ask(view, approval, trace):
            asked.append(approval)
            time.sleep(pause)
            return next(answers)

        monkeypatch.setattr(ScriptView, "ask_approval", ask)
        return asked

    def test_with_no_one_to_ask_the_error_names_the_fix(self, ran):
        with pytest.raises(pal.ApprovalRequired, match="%paladin approve auto"):
            pal.run(scripted(call("act", n=1), tools=["act"]), "Go")
        assert ran == []

    def test_it_ends_the_outer_run_too(self, ran):
        def ask():
            pal.run(scripted(call("act", n=1), tools=["act"]), "Go")

        with pytest.raises(pal.ApprovalRequired):
            pal.run(scripted(call("ask"), tools=[ask]), "Go")

    def test_deny_tells_the_model(self, ran):
        pal.configure(approve="deny")
        assert "refused" in told(call("act", n=1), "act")
        assert ran == []

    def test_each_answer_has_its_effect_and_an_unclear_one_is_asked_again(self, ran, monkeypatch):
        asked = self.answer_with(monkeypatch, "", "Y", "no", "always")
        pal.run(scripted([call("act", n=n) for n in range(4)], "ok", tools=["act"]), "Go")
        assert (ran, len(asked)) == ([0, 2, 3], 4)
        pal.configure(approve="ask")
        self.answer_with(monkeypatch, "n")
        assert "refused" in told(call("act", n=9), "act")

    def test_the_clock_stops_while_the_user_thinks(self, ran, monkeypatch):
        self.answer_with(monkeypatch, "y", pause=1.5)
        result = pal.run(scripted(call("act", n=1), "ok", tools=["act"], timeout=1), "Go")
        assert (result.stop_reason, ran) == ("Completed", [1])
