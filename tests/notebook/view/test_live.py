"""The widgets of a run that is under way, on a clock that the test moves."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, suppress

import pytest

import paladin_nb as pal
from paladin_nb import CallDelta, ReasoningDelta, TextDelta
from paladin_nb.testing import ScriptedLlm, call
from tests.notebook.shell import analyst, reply
from tests.notebook.view.puppet import Puppet
from tests.support.agents import without_jitter

BUSY = {"is_retryable": True, "retry_after": 0.2}


class Stage:
    """The run is awaited on the test's own loop, so it draws only while the test waits."""

    def __init__(self, shell):
        self.shell, self.now = shell, float(int(time.monotonic()) + 1)

    @asynccontextmanager
    async def running(self, *tools):
        self.shell.run("pass")
        self.model = Puppet()
        run = asyncio.create_task(pal.arun(analyst(model=self.model, tools=tools), "Which?"))
        await self.until(self.model.is_waiting.is_set)
        await self.after(0.5)
        try:
            yield
        finally:
            run.cancel()
            with suppress(asyncio.CancelledError):
                await run

    async def send(self, step, seconds=0.1):
        """Has the model take the step, and then lets some time pass."""
        self.model.send(step)
        await self.until(self.model.is_waiting.is_set)
        await self.after(seconds)

    async def after(self, seconds):
        self.now += seconds
        for _ in range(5):
            await asyncio.sleep(0)

    async def until(self, is_so, tick=0):
        give_up = time.time() + 60
        while not is_so():
            assert time.time() < give_up, self.shell.live_text
            time.sleep(0.0002)  # noqa: ASYNC251
            self.now += tick
            await asyncio.sleep(0)


@pytest.fixture
def stage(shell, monkeypatch):
    stage = Stage(shell)
    monkeypatch.setattr(time, "monotonic", lambda: stage.now)
    monkeypatch.setattr(time, "thread_time", lambda: 0.0)
    return stage


SHAPES = {
    "one paragraph": lambda n: "".join(f"w{i:06}z " for i in range(n // 9)),
    "one word": lambda n: "".join(f"w{i:06}z" for i in range(n // 8)),
    "paragraphs": lambda n: "".join(
        f"w{i:06}z **b** {'and so on ' * 8}\n\n" for i in range(n // 97)
    ),
    "code block": lambda n: "```text\n" + "".join(f"w{i:06}z\n\n" for i in range(n // 10)),
    "tool call": lambda n: '{"code": "' + "".join(f"w{i:06}z\\n" for i in range(n // 10)),
}


@pytest.mark.parametrize("shape", SHAPES)
async def test_traffic_is_linear_and_nothing_is_lost(shell, stage, shape):
    async def traffic(length):
        shell.traffic, said = 0, SHAPES[shape](length)
        async with stage.running():
            for start in range(0, len(said), 400):
                piece, before = said[start : start + 400], shell.traffic
                is_call = shape == "tool call"
                await stage.send(CallDelta(0, "python", piece) if is_call else TextDelta(piece))
                assert shell.traffic > before
            assert shell.live_text.count("z") == said.count("z")
            assert "```" not in shell.live_text
            return shell.traffic

    short, long = await traffic(10_000), await traffic(100_000)
    assert long < 11 * short
    assert long < 1_000_000


async def test_it_draws_about_ten_times_a_second(shell, stage):
    seen = set()
    async with stage.running():
        for _ in range(200):
            await stage.send(TextDelta("z"), seconds=0.005)
            seen.add(shell.live_text.count("z"))
    assert 9 <= len(seen) <= 11


async def test_a_call_is_drawn_at_once_because_its_tool_will_hold_the_thread(shell, stage):
    seen = []
    shell.variables["slow"] = lambda: seen.append(shell.live_text)
    async with stage.running("python"):
        await stage.send(reply("", call("python", code="slow()")))
    assert "python · running…slow()" in seen[0]


async def test_code_shows_as_its_json_arrives(shell, stage):
    code = 'print("é 🐧")\nx = 1'
    async with stage.running():
        for character in json.dumps({"code": code}):
            await stage.send(CallDelta(0, "python", character))
            text = shell.live_text
            assert code.startswith(text.partition("writing…")[2].partition("asked-model")[0])
    assert code in text


async def test_a_retry_is_announced_and_shows_no_text_twice(shell, stage):
    async with stage.running():
        await stage.send(TextDelta("First try. " * 300))
        assert "First try." in shell.live_text
        with without_jitter():
            stage.model.send(pal.LlmError("Busy.", **BUSY))
            await stage.until(lambda: "First" not in shell.live_text, tick=0.002)
        assert "Trying again in 0.2 s: Busy." in shell.live_text
        await stage.until(stage.model.is_waiting.is_set, tick=0.01)
        await stage.send(TextDelta("Second try."))
        assert "Second try." in shell.live_text
        assert "First" not in shell.live_text
        assert "Trying" not in shell.live_text


async def test_notices_progress_reasoning_and_the_totals_are_shown(shell, stage):
    def lookup():
        print("rain")

    async with stage.running(lookup):
        await stage.send(Puppet.notice("Took the small model."))
        await stage.send(Puppet.progress("Loading", 1, 4))
        assert "Took the small model.Waiting for the model…Loading · 25%" in shell.live_text
        await stage.send(Puppet.progress(""))
        await stage.send(reply("", call("lookup")))
        await stage.send(ReasoningDelta("Hmm."), seconds=2.5)
        text = shell.live_text
    assert text.endswith("✓ donerainThinking… · Hmm.asked-model · loop 2 · 15 tokens · 3 s")
    assert "Loading" not in text


async def test_finished_work_is_not_sent_again(shell, stage):
    def lookup():
        return "x" * 10_000

    async with stage.running(lookup):
        await stage.send(reply("", call("lookup"), reasoning="Let me see."))
        await stage.send(TextDelta("It"))
        shell.traffic = 0
        await stage.send(TextDelta(" rains."))
        assert 0 < shell.traffic < 300


async def test_every_widget_is_closed(shell, stage):
    async with stage.running():
        await stage.send(TextDelta("word " * 2000))
        most = len(shell.models)
        stage.model.send(pal.LlmError("Busy.", **BUSY))
        await stage.until(lambda: "word" not in shell.live_text, tick=0.002)
        assert len(shell.models) < most
    assert shell.models == {}


def test_a_replay_is_drawn_only_once_its_call_has_lasted(shell, stage):
    seen = []

    def slow():
        seen.append(shell.live_text)
        stage.now += 1
        give_up = time.time() + 60
        while not shell.live_text and time.time() < give_up:
            time.sleep(0.01)
            stage.now += 0.01
        seen.append(shell.live_text)

    shell.variables["slow"] = slow
    pal.configure(replay="auto")
    for _ in range(2):
        model = ScriptedLlm(call("python", code="slow()"), "Done.", recorded=True)
        shell.ask(analyst(model=model, tools=["python"]))
    assert [text.count("python · running…slow()") for text in seen] == [1, 1, 0, 1]
