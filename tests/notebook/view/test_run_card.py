"""The output that a `%%paladin` cell saves."""

import base64
import io
import json
import re
import sys
from datetime import UTC, datetime, timedelta, timezone
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace

import pytest
from IPython.display import display
from PIL import Image

import paladin_nb as pal
from paladin_nb.adapters.records.record import Record
from paladin_nb.notebook.view.html import FOLD_HANDLERS
from paladin_nb.testing import ScriptedLlm, call
from tests.notebook.shell import Parsed, analyst, reply
from tests.notebook.view.puppet import Puppet
from tests.support.documents import pdf, reports, write
from tests.support.teams import late, member

NOON = datetime(2026, 3, 1, 14, 0, 30, tzinfo=timezone(timedelta(hours=2)))


def recording(id, time, replayed):
    return SimpleNamespace(id=id, recorded_at=time, replayed=replayed)


def records():
    return [*Path("paladin_records").glob("*/*.json")]


def png(colour, **options):
    Image.new("RGB", (1, 1), colour).save(file := io.BytesIO(), "png", **options)
    return base64.b64encode(file.getvalue()).decode()


def lookup(city: str = ""):
    return {"rain": 3}


@pytest.fixture
def analyse(shell):
    """Runs the same cell, but for all that may differ between machines and replays."""

    class Axes:
        def __repr__(self):
            return f"<Axes at {id(self):#x}>"

    def analyse(figure, replay, delay=0):
        def plot():
            display({"image/png": figure}, raw=True)
            print(Axes())

        @pal.tool(replay="record")
        def lookup(city: str):
            return {"rain": 3}

        steps = reply("", call("python", code="plot()")), reply("", call("lookup", city="Oslo"))
        model = ScriptedLlm(*steps, reply("Gentoo."), recorded=True, delay=delay)
        pal.configure(replay=replay)
        shell.variables["plot"] = plot
        return shell.ask(analyst(model=model, tools=["python", lookup]))

    return analyse


def test_a_replay_differs_only_in_metadata_and_figure_bytes(analyse):
    live, replay = analyse(png("red", dpi=(9, 9)), "auto", delay=0.1), analyse(png("red"), "strict")
    assert live.outputs[0]["data"] == replay.outputs[0]["data"]
    facts = [cell.outputs[0]["metadata"]["paladin"] for cell in (live, replay)]
    assert facts[0].pop("elapsed_ms") >= 300
    assert facts[1].pop("elapsed_ms") >= 0
    ids = facts[0]["records"]
    assert facts == [{"records": ids, "replayed": False}, {"records": ids, "replayed": True}]
    kinds = [json.loads(Path("paladin_records", id).read_text())["kind"] for id in ids]
    assert (sorted(kinds), len(records())) == (["reply", "reply", "reply", "result"], 4)
    assert [output["data"] for output in replay.outputs[1:]] == [
        {"image/png": png("red"), "text/plain": "<Figure 1>"}
    ]


def test_the_plain_form_has_the_work_the_answer_and_the_footer(analyse):
    analyse(png("red"), "auto")
    made = sorted(
        (json.loads(path.read_text()) for path in records()), key=itemgetter("recorded_at")
    )
    result, answer = (each["recorded_at"][:16].replace("T", " ") for each in made[2:])
    assert analyse(png("red"), "strict").data("text/plain")[0].splitlines() == [
        "analyst",
        "python · ✓ done",
        "    plot()",
        "<Axes>",
        "Figure 1, below",
        f"lookup · ✓ done · result recorded {result} UTC",
        '    {"city": "Oslo"}',
        '{"rain": 3}',
        "",
        "Gentoo.",
        "",
        f"small · 3 loops · 45 tokens · cost unknown · recorded {answer} UTC",
    ]


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (pal.Usage(1000, 200, dollars=0.0), "1,200 tokens · free"),
        (pal.Usage(1, 1, dollars=0.01234), "2 tokens · $0.0123"),
        (pal.Usage(1, 1, dollars=1e-6), "2 tokens · under $0.0001"),
        (pal.Usage(1, 1, estimated=True), "2 tokens (estimated) · cost unknown"),
    ],
)
def test_the_footer_says_how_sure_tokens_and_cost_are(shell, usage, expected):
    cell = shell.ask(analyst(reply("Yes.", usage=usage)))
    assert cell.text.endswith(f"small · 1 loop · {expected}")


def test_the_footer_gives_both_dates_when_replies_are_far_apart(shell):
    old = reply(
        "", call("lookup"), recording=recording("a", datetime(2026, 1, 1, tzinfo=UTC), True)
    )
    new = reply("Yes.", recording=recording("b", NOON, False))
    cell = shell.ask(analyst(old, new, tools=[lookup]))
    assert cell.text.endswith("recorded 2026-01-01 00:00 UTC to 2026-03-01 12:00 UTC")
    assert cell.outputs[0]["metadata"]["paladin"]["replayed"] is False


def interrupt():
    raise KeyboardInterrupt


HALF = pal.TextDelta("Half an ans")


@pytest.mark.parametrize(
    ("steps", "options", "words"),
    [
        ([reply(HALF.text, call("lookup"))], {"max_loops": 1}, "Loop limit reached."),
        ([HALF], {"timeout": 0.2}, "Time limit reached."),
        ([reply(f"{HALF.text} DONE")], {"stop_words": "DONE"}, "stop word “DONE”"),
        ([HALF, pal.LlmError("No route.")], {}, "✗ failed"),
        ([reply(HALF.text, call("interrupt"))], {}, "■ interrupted"),
    ],
)
def test_an_early_end_is_said_in_words_after_the_text_so_far(shell, steps, options, words):
    cell = shell.ask(analyst(model=Puppet(*steps), tools=[lookup, interrupt], **options))
    for shown in (cell.text, Parsed(cell.html).text):
        assert shown.index("Half an ans") < shown.index(words)


def test_a_call_that_was_cut_off_is_marked_as_not_run(shell):
    model = Puppet(pal.CallDelta(0, "python", '{"code": "x = 1\\ny ='))
    cell = shell.ask(analyst(model=model, timeout=0.2))
    assert "python · not run\n    x = 1\n    y =" in cell.text


def test_a_call_beside_a_stop_word_is_marked_as_not_run_and_not_as_failed(shell):
    step = ["HALT", call("python", code="x = 1")]
    cell = shell.ask(analyst(step, tools=["python"], stop_words="HALT"))
    assert "HALT\npython · not run\n    x = 1\nEnded on the stop word" in cell.text
    assert "failed" not in Parsed(cell.html).text


def test_warnings_and_notes_stay_and_other_notices_go(shell):
    steps = Puppet.notice("Downloading."), Puppet.notice("Not saved.", warning=True)
    model = Puppet(*steps, reply("Yes.", notes=("Two turns were dropped.",)))
    shown = Parsed(shell.ask(analyst(model=model)).html).text
    assert "Not saved." in shown
    assert "Two turns were dropped." in shown
    assert "Downloading." not in shown


def test_what_was_sent_is_complete(shell):
    def lookup():
        return "all of it " * 10_000

    steps = *["0"] * 3, call("lookup"), "seven", '{"value": 7}'
    agent = analyst(*steps, tools=["python", lookup], memory=True)
    for _ in range(3):
        shell.ask(agent)
    cell = shell.run("%%paladin asked --output int\nWhich of `rows`?", rows=[0] * 344)
    work, sent = Parsed(cell.html).text.split("What was sent")
    task, _, result, _, correction = agent.model.requests[-1].turn
    assert "344" in task.content
    assert len(result.content) < len(lookup())
    for part in ("Be careful.", "python, lookup", "Earlier turns: 3", task.content, result.content):
        assert part in sent
    assert f"Correction{correction.content}" in sent
    assert "Answer refused, and asked for againseven" in work


def test_nested_runs_are_under_their_own_names_whatever_order_they_began_in(shell):
    def team(slow):
        def pair(n):
            first = member(f"before{n}", gate=late(0.05 * (n == slow)))
            steps = call("python", code=f"print('line of', {n})"), f"Done {n}."
            return first, member(f"member{n}", *steps, tools=["python"])

        members = [*pair(2), *pair(10), member("merger", "Merged.")]
        flow = "(before2 -> member2), (before10 -> member10) -> merger"
        return shell.ask(pal.Campaign(members, flow))

    one, other = team(slow=2), team(slow=10)
    assert one.html == other.html
    parts = ("  member2\n", "line of 2", "  member10\n", "line of 10", "Merged.")
    places = [one.text.index(part) for part in parts]
    assert places == sorted(places)


def test_a_handoff_is_inside_its_call_and_its_answer_is_not_repeated(shell):
    def hand_off(request):
        [tool] = request.tools
        return call(tool.name, **dict.fromkeys(tool.required_params, "statistician"))

    specialist = member("statistician", "p is small")
    text = shell.ask(analyst(hand_off, "Significant.", handoffs=[specialist])).text
    assert re.search(r"✓ done\n    {.*}\n    statistician\n    p is small\n\nSignificant\.", text)


def test_much_work_is_folded_away(shell):
    def is_open(calls):
        agent = analyst([call("lookup")] * calls, "Yes.", tools=[lookup])
        return 'aria-expanded="true"' in shell.ask(agent).html

    assert is_open(4)
    assert not is_open(5)


@pytest.mark.parametrize(("lines", "is_open"), [(20, True), (40, False)])
def test_long_code_is_folded_away(shell, lines, is_open):
    agent = analyst(call("python", code="total = sum(range(1, 10_000))\n" * lines), "Yes.")
    assert ('aria-expanded="true"' in shell.ask(agent).html) == is_open


def test_outside_text_stays_text_in_every_place(shell):
    bad = '"><script>go()</script><img src=x onerror=go()>\x1b]0;title\x07\ud800'

    def fail():
        print(bad)
        print(bad, file=sys.stderr)
        raise ValueError(bad)

    def give():
        return bad

    def delegate():
        pal.run(analyst(bad, name=bad, stop_words=bad), bad)

    calls = call(bad, **{bad: bad}), call("fail"), call("give"), call("delegate")
    first = reply(bad, *calls, reasoning=bad, model=bad, notes=(bad,), doubts=(bad,))
    model = Puppet(Puppet.notice(bad, warning=True), first, reply(bad), pal.LlmError(bad))
    agent = analyst(name=bad, model=model, tools=[fail, give, delegate], output=int)
    cell = shell.ask(agent, bad[:-1])
    for place in ("Note:", "ValueError", "stop word", "Answer refused", "Doubt:"):
        assert place in Parsed(cell.html).text
    tags = Parsed(cell.html).tags
    assert {tag for tag, _ in tags} <= {"div", "span", "strong", "pre", "blockquote"}
    names = {pair[0] for _, each in tags for pair in each.items() - FOLD_HANDLERS.items()}
    assert names <= {"style", "class", "role", "tabindex", "aria-expanded"}
    assert b"\x1b" not in (cell.html + cell.text).encode()


def test_an_svg_in_a_record_is_not_shown(shell):
    @pal.tool(replay="record")
    def draw():
        display({"image/png": "AAAA"}, raw=True)

    def ask():
        model = ScriptedLlm(call("draw"), "Drawn.", "Drawn.", recorded=True)
        return shell.ask(analyst(model=model, tools=[draw]))

    pal.configure(replay="auto")
    assert len(ask().outputs) == 2
    # A record's digest stops a slip of the hand, and not someone who means harm.
    [path] = [each for each in records() if "image/png" in each.read_text()]
    record = Record.decode(path.read_bytes())
    forged = record.but(content=json.loads(json.dumps(record.content).replace("/png", "/svg+xml")))
    path.with_name(forged.name).write_bytes(forged.encode())
    cell = ask()
    assert len(cell.outputs) == 1
    assert "1 image of a type that is not shown" in cell.text
    assert "svg" not in cell.html


def test_a_key_is_masked(shell, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "view-test-0123456789")
    steps = call("python", code=f"len('{key}')"), f"Use `{key}`."
    cell = shell.ask(analyst(*steps, tools=["python"]), key)
    assert "Use" in cell.text
    assert "0123456789" not in cell.html + cell.text


def test_a_huge_result_is_cut_and_says_so(shell):
    def lookup():
        return "x" * 5_000_000

    cell = shell.ask(analyst(call("lookup"), "Long.", tools=[lookup]))
    assert len(cell.html.partition("What was sent")[0]) < 30_000
    assert len(cell.html) < 50_000
    assert "5,000,000" in cell.text


def test_a_search_is_listed_as_its_passages_which_stay_text(shell):
    write("reports/<b>.md", "Refunds: <img src=x> *soon*.")
    agent = analyst(call("search_reports", query="refunds"), "Soon.", tools=["library"])
    shell.variables["library"] = reports()
    cell = shell.ask(agent)
    assert "[terms.pdf, page 2] Refunds are given within 30 days." in cell.text
    page = Parsed(cell.html)
    assert "<b>.md · Refunds: <img src=x> *soon*." in page.text
    assert not {"img", "b"} & {tag for tag, _ in page.tags}


def test_a_path_in_braces_brings_its_document(shell):
    agent = analyst("Soon.")
    shell.variables["terms"] = pdf("terms.pdf", "Refunds take 30 days.")
    shell.ask(agent, "Sum up {terms}.")
    assert "Refunds take 30 days." in agent.model.requests[0].turn[0].content
