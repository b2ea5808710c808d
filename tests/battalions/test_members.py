"""Functions and people as members."""

import asyncio
import time
from functools import partial

import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import typing_in
from tests.support.kernel import Kernel
from tests.support.records import files, restart
from tests.support.teams import member, tasks_of


async def shout(text):
    await asyncio.sleep(0)
    return text.upper()


def broken(text):
    raise OSError("The disk is full.")


def test_plain_and_async_functions_get_their_input_and_give_their_value():
    result = pal.run(pal.Formation([member("a"), shout, len]), "go")
    assert (result.members["shout"].output, result.output, result.value) == ("A(GO)", "5", 5)


def test_a_function_is_a_member_of_any_team():
    assert pal.run(pal.Phalanx([shout, str.title]), "go").output == "## shout\nGO\n\n## title\nGo"
    assert pal.run(pal.Campaign(edges=[(str.title, shout)]), "go").output == "GO"
    lead = member("lead")
    pal.run(pal.ChainOfCommand(lead, [shout], delegate="broadcast"), "go")
    assert "GO" in tasks_of(lead)[0]


def test_a_function_that_raises_is_a_failed_member():
    with pytest.raises(pal.ExecutionError, match="broken failed: OSError: The disk is full"):
        pal.run(pal.Formation([member("a"), broken]), "go")


def test_a_function_of_two_arguments_is_refused_until_one_is_bound():
    def join(glue, text):
        return glue.join(text)

    with pytest.raises(pal.ConfigurationError, match=r"join: .*one argument"):
        pal.Formation([member("a"), join])
    assert pal.run(pal.Formation([partial(join, "-")]), "go").output == "g-o"


def test_a_function_replays_by_running():
    seen = []
    for mode in ("auto", "strict"):
        restart(mode)
        pal.run(pal.Formation([member("a", recorded=True), seen.append]), "go")
    assert seen == ["a(go)", "a(go)"]


def test_a_function_that_needs_approval_asks_for_it():
    published = []

    @pal.tool(approve=True)
    def publish(text: str):
        published.append(text)

    with typing_in(lambda: "n") as prompts, pytest.raises(pal.ExecutionError, match="refused"):
        pal.run(pal.Formation([member("a"), publish]), "go")
    assert ("a(go)" in prompts[0], published) == (True, [])


@pytest.mark.parametrize(("typed", "output"), [("", "A(GO)"), ("  ", "A(GO)"), ("mine", "MINE")])
def test_a_person_passes_the_input_on_or_replaces_it(typed, output):
    with typing_in(lambda: typed) as prompts:
        assert pal.run(pal.Formation([member("a"), pal.HUMAN, shout]), "go").output == output
    assert "a(go)" in prompts[0]


def test_the_clock_stops_while_a_person_thinks():
    with typing_in(lambda: time.sleep(1.5) or ""):
        result = pal.run(pal.Formation([pal.HUMAN, shout], timeout=1), "go")
    assert (result.stop_reason, result.output) == ("Completed", "GO")


def test_an_answer_replays_only_for_the_text_that_the_person_read():
    team = pal.Formation([pal.HUMAN, shout])
    restart()
    with typing_in(lambda: "mine"):
        pal.run(team, "go")
    restart("strict")
    assert pal.run(team, "go").output == "MINE"
    with pytest.raises(pal.ReplayMiss, match="human has no recorded answer"):
        pal.run(team, "go on")


def no_one():
    raise EOFError


@pytest.mark.parametrize("approve", ["auto", "deny"])
def test_with_no_one_to_ask_and_no_record_the_error_says_so_whatever_the_policy(approve):
    restart()
    pal.configure(approve=approve)
    with typing_in(no_one), pytest.raises(pal.AnswerRequired, match="No one can be asked"):
        pal.run(pal.Formation([pal.HUMAN, shout], on_error="continue"), "go")
    assert files() == []


def test_an_answer_is_never_an_approval():
    coder = member("coder", call("python", code="1"), tools="python")
    answers = iter(["always", "n"])
    with typing_in(answers.__next__) as prompts:
        result = pal.run(pal.Formation([pal.HUMAN, coder]), "go")
    assert "coder wants to" in prompts[1]
    assert "was refused" in result.doubts[0]


def test_a_person_who_judges_accepts_with_an_empty_line():
    team = pal.Council([member("writer", "one", "two"), pal.HUMAN], until="ACCEPT")
    with typing_in(iter(["Shorter.", ""]).__next__):
        assert pal.run(team, "go").output == "two"
    assert "Shorter." in tasks_of(team.members["writer"])[1]


def test_a_person_who_writes_keeps_their_draft_with_an_empty_line():
    team = pal.Council([pal.HUMAN, member("critic", "Too short.", "OK")], until="OK")
    with typing_in(iter(["Mine.", ""]).__next__) as prompts:
        assert pal.run(team, "go").output == "Mine."
    assert "Too short." in prompts[1]


def test_a_person_who_leads_passes_on_the_answers_and_no_words_of_ours():
    with typing_in(lambda: ""):
        team = pal.ChainOfCommand(pal.HUMAN, [member("a")], delegate="broadcast")
        assert pal.run(team, "go").output == "## a\na(go)"


def test_the_same_input_for_another_task_is_asked_again_and_the_task_is_shown():
    team = pal.Formation([lambda task: "Yes", pal.HUMAN])
    for task, typed, output in [("Is 9 prime?", "No", "No"), ("Is 11 prime?", "", "Yes")]:
        restart()
        with typing_in(lambda typed=typed: typed) as prompts:
            assert pal.run(team, task).output == output
        assert task in prompts[0]


def test_a_person_sees_the_doubts_before_they_answer():
    tie = pal.Phalanx([member("a", "No"), member("b", "Yes")], merge="majority")
    with typing_in(lambda: "") as prompts:
        pal.run(pal.Formation([tie, pal.HUMAN]), "go")
    assert "⚠ Doubt: The vote was a tie" in prompts[0]


def test_nothing_is_published_when_the_member_before_failed():
    published = []
    members = [member("a"), broken, pal.HUMAN, published.append]
    result = pal.run(pal.Formation(members, on_error="continue"), "go")
    assert (result.stop_reason, published) == ("Failed", [])
    assert result.error.startswith("broken failed")


@pytest.mark.parametrize("pattern", [pal.Formation, lambda m: pal.Campaign(m, "log -> shout")])
def test_a_forgotten_return_gives_the_next_function_nothing_and_a_doubt(pattern):
    def log(text):
        print(text)

    result = pal.run(pattern([log, shout]), "go")
    assert (result.output, result.doubts) == ("", ["shout got no input, as log gave nothing."])


def test_a_function_may_return_a_run():
    team = pal.Formation([lambda text: pal.run(member("a"), text), shout])
    assert pal.run(team, "go").output == "A(GO)"


def double(number: int):
    return number * 2


def words(text):
    yield from text.split()


@pytest.mark.parametrize(("function", "said"), [(double, "text, not int"), (words, "not yield")])
def test_a_function_that_would_give_nonsense_is_refused(function, said):
    with pytest.raises(pal.ConfigurationError, match=said):
        pal.Formation([function])


SETUP = """%load_ext paladin_nb
from tests.support.teams import member
script = lambda *steps: steps if LIVE else [AssertionError("A model was asked.")]
writer = member("writer", *script("one", "two"), recorded=True)
critic = member("critic", *script("NOT ACCEPTABLE", "**Accept**"), recorded=True)
published = []
def publish(text):
    published.append(text)
    return "Published."
"""
TEAMS = [
    "%%paladin team revise --until ACCEPT --rounds 4\nwriter -> critic",
    "%%paladin team release\nrevise -> human -> publish",
]


def test_a_draft_is_revised_confirmed_and_published_and_all_of_it_replays(tmp_path):
    def run_all(is_live, answers):
        with Kernel(tmp_path) as kernel:
            for code in (f"LIVE = {is_live}", SETUP, *TEAMS):
                assert kernel.run(code).error is None
            cell = kernel.run("%%paladin release\nWrite.", answers=answers)
            assert (cell.error, kernel.value("published")) == (None, ["two"])
            return cell

    live, replayed = run_all(True, [""]), run_all(False, [])
    assert (len(live.prompts), replayed.prompts) == (1, [])
    assert live.html == replayed.html
    for shown in ("Round 1", "NOT ACCEPTABLE", "Round 2", "as it was · answer recorded 20"):
        assert shown in replayed.text
