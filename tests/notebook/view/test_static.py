from datetime import UTC, datetime, timedelta, timezone

import pytest

from paladin_nb.adapters.secrets import guard
from paladin_nb.core import events
from paladin_nb.core.llm import CallDelta, TextDelta, Usage
from paladin_nb.core.messages import Image, Recording
from paladin_nb.core.results import StopReason
from paladin_nb.notebook.view import result_bundle
from paladin_nb.notebook.view.static import figure_bundles
from tests.notebook.view.traces import Parsed, Run

NOON = datetime(2026, 3, 1, 14, 0, 30, tzinfo=timezone(timedelta(hours=2)))


def analysis(replayed):
    """The same run twice, but for all that may differ between machines and replays."""
    run = Run()
    run.emit(events.Notice, f"Notice {replayed}")
    run.call("python", {"code": "plot()"}, recording=Recording("r1", NOON, replayed))
    figure = Image(media_type="image/png", data="AAAA" if replayed else "BBBB")
    shown = f"<Axes at 0x7f{replayed:d}0a1b2c3d4>"
    run.result(sent=shown, output=shown, images=(figure,), execution_time_ms=int(replayed))
    run.call("lookup", {"city": "Oslo"}, recording=Recording("r2", NOON, replayed))
    run.result(output={"rain": 3}, recording=Recording("t1", NOON - timedelta(days=1), replayed))
    run.ask(model=f"model-{replayed}").reply("Gentoo.", recording=Recording("r3", NOON, replayed))
    return run.end(output="Gentoo.", execution_time_ms=7 if replayed else 9000)


def test_a_replay_differs_only_in_metadata_and_figure_bytes():
    live, replay = result_bundle(analysis(False).trace), result_bundle(analysis(True).trace)
    records = ["r1", "r2", "r3", "t1"]
    assert live[0] == replay[0]
    assert live[1] == {"paladin": {"records": records, "elapsed_ms": 9000, "replayed": False}}
    assert replay[1] == {"paladin": {"records": records, "elapsed_ms": 7, "replayed": True}}
    assert figure_bundles(analysis(True).trace.root) == [
        {"image/png": "AAAA", "text/plain": "<Figure 1>"}
    ]


def test_the_plain_form_has_the_work_the_answer_and_the_footer():
    assert analysis(False).plain.splitlines() == [
        "analyst",
        "python · ✓ done",
        "    plot()",
        "<Axes>",
        "Figure 1, below",
        "lookup · ✓ done · result recorded 2026-02-28 12:00 UTC",
        '    {"city": "Oslo"}',
        '{"rain": 3}',
        "",
        "Gentoo.",
        "",
        "small · 3 loops · 45 tokens · cost unknown · recorded 2026-03-01 12:00 UTC",
    ]


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (Usage(1000, 200, dollars=0.0), "1,200 tokens · free"),
        (Usage(1, 1, dollars=0.01234), "2 tokens · $0.0123"),
        (Usage(1, 1, dollars=1e-6), "2 tokens · under $0.0001"),
        (Usage(1, 1, estimated=True), "2 tokens (estimated) · cost unknown"),
    ],
)
def test_the_footer_says_how_sure_tokens_and_cost_are(usage, expected):
    assert Run().answer("Yes.", usage=usage).plain.endswith(f"small · 1 loop · {expected}")


def test_the_footer_gives_both_dates_when_replies_are_far_apart():
    run = Run()
    run.call("lookup", {}, recording=Recording("a", datetime(2026, 1, 1, tzinfo=UTC), True))
    run.result().answer("Yes.", recording=Recording("b", NOON, False))
    assert run.plain.endswith("recorded 2026-01-01 00:00 UTC to 2026-03-01 12:00 UTC")
    assert result_bundle(run.trace)[1]["paladin"]["replayed"] is False


@pytest.mark.parametrize(
    ("end", "words"),
    [
        ({"stop_reason": StopReason.MAX_LOOPS}, "Loop limit reached."),
        ({"stop_reason": StopReason.TIMEOUT}, "Time limit reached."),
        ({"stop_reason": StopReason.stop_word("DONE")}, "stop word “DONE”"),
        ({"stop_reason": StopReason.FAILED, "error": "No route."}, "Failed: No route."),
        ({"stop_reason": StopReason.FAILED, "cancelled": True}, "Stopped."),
    ],
)
def test_an_early_end_is_said_in_words_after_the_text_so_far(end, words):
    run = Run().ask().stream(TextDelta("Half an ans")).end(**end)
    for shown in (run.plain, Parsed(run.html).text):
        assert shown.index("Half an ans") < shown.index(words)


def test_a_call_that_was_cut_off_is_marked_as_not_run():
    run = Run().ask().stream(CallDelta(0, "python", '{"code": "x = 1\\ny ='))
    assert "python · not run\n    x = 1\n    y =" in run.end(stop_reason=StopReason.TIMEOUT).plain


def test_a_call_beside_a_stop_word_is_marked_as_not_run_and_not_as_failed():
    run = Run()
    run.call("python", {"code": "x = 1"}, text="HALT")
    run.result(error="Ended.", fault="NotRun").end(stop_reason=StopReason.stop_word("HALT"))
    assert "HALT\npython · not run\n    x = 1\nEnded on the stop word" in run.plain
    assert "failed" not in Parsed(run.html).text


def test_warnings_and_notes_stay_and_other_notices_go():
    run = Run().emit(events.Notice, "Downloading.").emit(events.Notice, "Not saved.", True)
    shown = Parsed(run.answer("Yes.", notes=("Two turns were dropped.",)).html).text
    assert "Not saved." in shown
    assert "Two turns were dropped." in shown
    assert "Downloading." not in shown


def test_what_was_sent_is_complete():
    run = Run(task="`df` has 344 rows.\n\nWhich?")
    run.call("lookup", {})
    run.result(sent="cut for the model", output="all of it").ask().reply("seven")
    run.ask(correction="Give a number.").reply("7").end(output="7", value=7)
    work, sent = Parsed(run.html).text.split("What was sent")
    for part in ("Be careful.", "python, lookup", "Earlier turns: 3", "344 rows", "cut for the"):
        assert part in sent
    assert "CorrectionGive a number." in sent
    assert "Answer refused, and asked for againseven" in work


def test_nested_runs_are_under_their_own_names_whatever_order_they_began_in():
    def team(numbers):
        lead = Run("team")
        for number in numbers:
            member = Run(f"member{number}", parent=lead, label=f"step {number}")
            member.call("lookup", {})
            member.result(printed=f"line of {number}\n").answer(
                f"Done {number}.", model=f"m{number}"
            )
        return lead.end(output="Merged.")

    one, other = team([2, 10]), team([10, 2])
    assert one.html == other.html
    places = [one.plain.index(s) for s in ("member2", "of 2", "member10", "of 10", "Merged.")]
    assert places == sorted(places)


def test_a_handoff_is_inside_its_call_and_its_answer_is_not_repeated():
    run = Run()
    Run("statistician", parent=run, call=run.call("handoff", {})).answer("p is small")
    run.result(output="p is small").answer("Significant.")
    assert "handoff · ✓ done\n    statistician\n    p is small\n\nSignificant." in run.plain


def test_much_work_is_folded_away():
    def is_open(calls):
        run = Run()
        for _ in range(calls):
            run.call("lookup", {})
            run.result()
        return "<details open>" in run.answer("Yes.").html

    assert is_open(4)
    assert not is_open(5)


def test_outside_text_stays_text_in_every_place():
    bad = '"><script>go()</script><img src=x onerror=go()>\x1b]0;title\x07\ud800'
    run = Run(bad, task=bad).emit(events.Notice, bad, True)
    call = run.call(bad, {bad: bad}, text=bad, reasoning=bad, model=bad, notes=(bad,))
    Run(bad, parent=run, call=call).ask().end(stop_reason=StopReason.stop_word(bad))
    svg = Image(media_type="image/svg+xml", data="AAAA")
    run.result(sent=bad, output=bad, printed=bad, error=bad, hints=(bad,), images=(svg,))
    run.ask(correction=bad).reply(bad).end(stop_reason=StopReason.FAILED, error=bad)
    tags = Parsed(run.html).tags
    assert {tag for tag, _ in tags} <= {"div", "span", "p", "pre", "details", "summary"}
    assert {name for _, attributes in tags for name in attributes} <= {"style", "class", "open"}
    assert b"\x1b" not in (run.html + run.plain).encode()
    assert figure_bundles(run.trace.root) == []


def test_a_key_is_masked():
    key = guard("sk-view-test-0123456789")
    run = Run(task=key)
    run.call("python", {"code": f"connect('{key}')"})
    run.result().answer(f"Use `{key}`.")
    assert "0123456789" not in run.html + run.plain


def test_a_huge_result_is_cut_and_says_so():
    run = Run()
    run.call("lookup", {})
    run.result(output="x" * 5_000_000).answer("Long.")
    assert len(run.html) < 30_000
    assert "5,000,000" in run.plain
