"""What a team or a plan says when part of it did not work."""

import asyncio

import pandas as pd
import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.agents import typing_in
from tests.support.teams import failing, late, member, never, plan, tasks_of


def planner(*steps, **options):
    return member("p", *steps, max_loops="auto", tools="python", **options)


@pytest.mark.parametrize(("approve", "cause"), [("auto", "ZeroDivisionError"), ("deny", "refused")])
def test_a_subtask_whose_only_code_came_to_nothing_has_failed(approve, cause):
    pal.configure(approve=approve)
    steps = plan([], [1], [2]), "Fine.", call("python", code="1 / 0"), "It is 7.", "Partly."
    result = pal.run(planner(*steps), "go")
    first, second, third = result.plan.subtasks
    assert (first.completed, second.completed, third.completed) == (True, False, False)
    assert (cause in second.error, second.result) == (True, None)
    assert cause in result.doubts[0]
    assert "skipped subtask 3" in result.doubts[1]


def test_a_subtask_that_mends_its_code_is_done():
    pal.configure(approve="auto")
    calls = call("python", code="1 / 0"), call("python", code="7")
    result = pal.run(planner(plan([]), *calls, "7", "It is 7."), "go")
    assert (result.plan.subtasks[0].completed, result.doubts) == (True, [])


def test_a_subtask_at_its_loop_limit_is_not_told_to_raise_max_loops():
    pal.configure(approve="auto")
    with pytest.raises(pal.ExecutionError, match="smaller steps") as raised:
        pal.run(planner(plan([]), *[call("python", code="1")] * 10), "go")
    assert "max_loops" not in str(raised.value)


@pytest.mark.parametrize("pattern", [pal.Formation, lambda m, **o: pal.Campaign(m, "d -> c", **o)])
def test_an_unchecked_draft_is_not_the_answer(pattern):
    def team(checker, **options):
        return pattern([member("d", "Draft."), checker], **options)

    with pytest.raises(pal.LlmError) as raised:
        pal.run(team(failing("c")), "go")
    went_on = pal.run(team(failing("c"), on_error="continue"), "go")
    timed_out = pal.run(team(member("c", gate=never), timeout=0.5), "go")
    for result in (raised.value.result, went_on, timed_out):
        assert (result.output, result.value) == ("", None)
        assert result.members["d"].output == "Draft."
    assert (went_on.stop_reason, went_on.error) == ("Failed", "c failed: c is down.")


def test_the_policy_applies_to_a_ports_own_error():
    team = pal.Phalanx([member("x", KeyError("k")), member("y", ConnectionError()), member("a")])
    result = pal.run(team.replace(on_error="continue"), "go")
    assert result.output == "## a\na(go)"
    assert result.members["x"].error == "KeyError: 'k'"
    assert "without y, which failed: ConnectionError" in result.doubts[1]


def test_a_failure_in_a_nested_team_passes_up_as_a_doubt():
    inner = pal.Phalanx([member("a"), failing("x")], name="inner", on_error="continue")
    result = pal.run(pal.Formation([inner, member("b")]), "go")
    assert result.doubts == ["inner went on without x, which failed: x is down."]


def test_a_map_names_the_member_that_failed_on_a_row(capsys):
    def check(request):
        if "bad" in request.turn[0].content:
            raise pal.LlmError("Down.")
        return "Checked."

    checker = member("checker").replace(model=ScriptedLlm(otherwise=check))
    team = pal.Formation([member("drafter"), checker], on_error="continue")
    rows = pal.map_rows(team, pd.DataFrame({"text": ["good", "bad"]}), "{text}")
    assert rows.error.isna().tolist() == [True, False]
    assert "checker failed: Down." in rows.error[1]
    assert "1 of 2 rows failed" in capsys.readouterr().err


def test_a_routers_word_is_in_doubt_when_no_branch_was_taken():
    members = [member("router", "other"), member("tech"), member("sales")]
    team = pal.Campaign(members, 'router -> tech if "technical", sales if "price"')
    [doubt] = pal.run(team, "go").doubts
    assert 'No branch was taken (tech if "technical", sales if "price")' in doubt


def test_an_agent_behind_a_condition_gets_the_work_that_was_judged():
    members = [member("writer", "The draft."), member("critic", "ACCEPT"), member("publish")]
    pal.run(pal.Campaign(members, 'writer -> critic -> publish if "ACCEPT"'), "Write.")
    assert all(text in tasks_of(members[2])[0] for text in ("The draft.", "ACCEPT", "Write."))


def test_a_member_that_a_sibling_stopped_says_so():
    with pytest.raises(pal.LlmError) as raised:
        pal.run(pal.Phalanx([member("slow", gate=never), failing("x", gate=late())]), "go")
    assert raised.value.result.members["slow"].error == "Stopped. x failed."


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda reader: pal.Formation({"cleaner": reader}), "cleaner"),
        (lambda reader: planner(plan([]), call("python", code="1")), "p's subtask 1 (do 1)"),
    ],
)
def test_a_request_for_approval_names_the_member_or_the_subtask(make, name):
    with typing_in(lambda: "y") as prompts:
        pal.run(make(member("reader", call("python", code="1"), tools="python")), "go")
    assert prompts[0].startswith(f"{name} wants to")


SPEAKERS = {
    "formation": lambda a, b: pal.Formation([a, b]),
    "nested": lambda a, b: pal.Formation([a, pal.Formation([b])]),
    "branch": lambda a, b: pal.Campaign([a, b, member("c")], 'a -> b if "a", c if not "a"'),
    "chain": lambda a, b: pal.ChainOfCommand(b, [a], delegate="broadcast"),
    "council": lambda a, b: pal.Council([a, b], rounds=1),
}


@pytest.mark.parametrize("kind", SPEAKERS)
def test_a_team_streams_the_member_that_has_the_last_word(kind):
    team = SPEAKERS[kind](member("a"), member("b", "One two three."))
    texts = [chunk.text for chunk in pal.stream(team, "go") if chunk.text]
    assert ("".join(texts), len(texts) > 1) == ("One two three.", True)


def test_a_draft_is_not_streamed_before_it_is_accepted():
    writer, critic = member("writer", "Bad draft.", "Good draft."), member("critic", "No.", "OK")
    chunks = pal.stream(pal.Council([writer, critic], until="OK"), "go")
    assert "".join(chunk.text for chunk in chunks) == "Good draft."


async def test_a_stopped_team_has_no_answer():
    began = asyncio.Event()

    async def hold():
        began.set()
        await never()

    events = []
    service = pal.PaladinExecutionService(lambda agent: agent.model)
    team = pal.Formation([member("d", "Draft."), member("c", gate=hold)])
    running = asyncio.create_task(service.run(team, pal.Message(role="user"), sink=events.append))
    await began.wait()
    running.cancel()
    await asyncio.wait([running])
    assert (events[-1].result.output, events[-1].result.members["d"].output) == ("", "Draft.")


@pytest.mark.parametrize(
    ("verdict", "is_denied"),
    [
        ("NOT ACCEPTABLE", True),
        ("Unacceptable", True),
        ("I can't accept it", True),
        ("Accepted", False),
    ],
)
def test_a_condition_that_only_a_denial_meets_is_a_doubt(verdict, is_denied):
    team = pal.Campaign([member("c", verdict), member("p")], 'c -> p if "ACCEPT"')
    assert ["but what c said is" in each for each in pal.run(team, "go").doubts] == [
        True
    ] * is_denied


def test_a_subtask_whose_last_code_raised_is_in_doubt():
    pal.configure(approve="auto")
    calls = call("python", code="import math"), call("python", code="1 / 0")
    [doubt] = pal.run(planner(plan([]), *calls, "It is 42.", "42."), "go").doubts
    assert "subtask 1 (do 1) answered although its last tool call" in doubt
