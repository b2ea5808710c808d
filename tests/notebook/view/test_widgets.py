import json
import random
from datetime import UTC, datetime

import comm
import pytest
from comm.base_comm import BaseComm

from paladin_nb.core import events
from paladin_nb.core.llm import CallDelta, ReasoningDelta, Restart, TextDelta
from paladin_nb.core.messages import Recording
from paladin_nb.notebook.view import live
from paladin_nb.notebook.view.parts import MARKDOWN, Text
from paladin_nb.notebook.view.pieces import LONGEST, Cutter
from tests.notebook.view.traces import Parsed, Run


class Browser:
    """Keeps the widgets' state from their messages, as a front end does."""

    def __init__(self):
        self.models, self.traffic, self.now = {}, 0, 0.0

    def receive(self, kind, model, data):
        self.traffic += len(json.dumps(data))
        if kind == "comm_close":
            del self.models[model]
        else:
            self.models.setdefault(model, {}).update(data["state"])

    def html(self, model):
        state = self.models[model.removeprefix("IPY_MODEL_")]
        return state.get("value") or "".join(map(self.html, state.get("children", ())))

    def text(self, view):
        [reference] = view.outputs[-1].values()
        return Parsed(self.html(reference["model_id"])).text


@pytest.fixture
def browser(monkeypatch):
    browser = Browser()

    class Comm(BaseComm):
        def publish_msg(self, msg_type, data=None, **_):
            browser.receive(msg_type, self.comm_id, data)

    monkeypatch.setattr(comm, "create_comm", Comm)
    return browser


@pytest.fixture
def view(browser, monkeypatch):
    class Clock:
        monotonic = staticmethod(lambda: browser.now)
        thread_time = staticmethod(lambda: 0.0)

    monkeypatch.setattr(live, "time", Clock)
    view = live.LiveView()
    yield view
    view.close()


def shown(browser, view, run):
    view.draw(run.trace)
    return browser.text(view)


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
def test_traffic_is_linear_and_nothing_is_lost(browser, view, shape):
    def traffic(length):
        view.close()
        browser.traffic, run, reply = 0, Run().ask(), SHAPES[shape](length)
        for start in range(0, len(reply), 400):
            piece = reply[start : start + 400]
            run.stream(CallDelta(0, "python", piece) if shape == "tool call" else TextDelta(piece))
            view.draw(run.trace)
        text = browser.text(view)
        assert text.count("z") == reply.count("z")
        assert "```" not in text
        return browser.traffic

    short, long = traffic(10_000), traffic(100_000)
    assert long < 11 * short
    assert long < 1_000_000


def test_it_draws_about_ten_times_a_second(browser, view):
    run, seen = Run().ask(), set()
    for tick in range(1000):
        browser.now = tick / 1000
        view.refresh(run.stream(TextDelta("a")).trace)
        seen.add(browser.text(view))
    assert 9 <= len(seen) <= 11


def test_a_call_is_drawn_at_once_because_its_tool_will_hold_the_thread(browser, view):
    run = Run()
    view.refresh(run.trace)
    run.call("python", {"code": "slow()"})
    view.refresh(run.trace)
    assert "python · running…slow()" in browser.text(view)


def test_code_shows_as_its_json_arrives(browser, view):
    run, code = Run().ask(), 'print("é 🐧")\nx = 1'
    for character in json.dumps({"code": code}):
        text = shown(browser, view, run.stream(CallDelta(0, "python", character)))
        assert code.startswith(text.partition("writing…")[2].partition("asked-model")[0])
    assert code in text


def test_a_retry_is_announced_and_shows_no_text_twice(browser, view):
    run = Run().ask().stream(TextDelta("First try. " * 300))
    assert "First try." in shown(browser, view, run)
    assert "Trying again in 2.0 s: Busy." in shown(browser, view, run.stream(Restart("Busy.", 2)))
    text = shown(browser, view, run.stream(TextDelta("Second try.")))
    assert "Second try." in text
    assert "First" not in text
    assert "Trying" not in text


def test_notices_progress_reasoning_and_the_tally_are_shown(browser, view):
    run = Run().emit(events.Notice, "Took the small model.").emit(events.Progress, "Loading", 1, 4)
    assert "Took the small model.Loading · 25%" in shown(browser, view, run)
    run.emit(events.Progress, "").call("lookup", {})
    browser.now = 3.5
    text = shown(browser, view, run.result(printed="rain").ask().stream(ReasoningDelta("Hmm.")))
    assert text.endswith("✓ donerainThinking… · Hmm.asked-model · loop 2 · 15 tokens · 3 s")
    assert "Loading" not in text


def test_finished_work_is_not_sent_again(browser, view):
    run = Run()
    run.call("lookup", {}, reasoning="Let me see.")
    view.draw(run.result(output="x" * 10_000).ask().stream(TextDelta("It")).trace)
    browser.traffic = 0
    view.draw(run.stream(TextDelta(" rains.")).trace)
    assert 0 < browser.traffic < 300


def test_a_brief_replay_takes_few_widgets_and_a_long_one_shows_the_same(browser, view):
    run, recording = Run(), Recording("a/b.json", datetime.now(UTC), replayed=True)
    run.call("python", {"code": "sales.sum()"}, recording=recording)
    brief, few = shown(browser, view, run), len(browser.models)
    browser.now = 0.3
    assert shown(browser, view, run) == brief
    assert brief.count("sales.sum()") == 1
    assert few == 4 < len(browser.models)


def test_every_widget_is_closed(browser, view):
    run = Run().ask()
    view.draw(run.stream(TextDelta("word " * 2000)).trace)
    most = len(browser.models)
    view.draw(run.stream(Restart("Busy.")).trace)
    assert len(browser.models) < most
    view.close()
    assert browser.models == {}


@pytest.mark.parametrize("seed", range(20))
def test_pieces_are_bounded_and_keep_every_word_in_order(seed):
    rng = random.Random(seed)
    marks = ["\n", "\n\n", "\n```\n", "\n|a|b|\n|-|-|\n", *[" "] * rng.choice([3, 300])]
    whole = "".join(f"w{number}z{rng.choice(marks)}" for number in range(2000))
    cutter, pieces, end = Cutter(MARKDOWN), [], 0
    while end < len(whole):
        end += rng.randrange(1, 3000)
        finished, rest = cutter.advance(Text(whole[:end], MARKDOWN))
        pieces += finished
        assert len(rest.text) < 2 * LONGEST
    words = [word for piece in [*pieces, rest] for word in piece.text.split() if word[0] == "w"]
    assert words == [f"w{number}z" for number in range(2000)]
