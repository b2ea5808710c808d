import asyncio
import re

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.teams import failing, late, member, never, tasks_of


def test_a_formation_passes_each_output_on_and_adds_up_tokens():
    result = pal.run(pal.Formation([member("a"), member("b", '{"value": 3}', output=int)]), "go")
    assert (result.output, result.value, result.loop_count) == ("3", 3, 2)
    assert result.members["a"].output == "a(go)"
    assert result.token_count == sum(each.token_count for each in result.members.values()) > 0


def test_teams_nest_and_take_handoffs():
    inner = pal.Formation([member("a"), member("b")], name="inner")
    desk = member("desk", call("handoff_to_inner", task="x"), "ok", handoffs=inner)
    result = pal.run(pal.Formation([desk, inner]), "go")
    assert result.handoff_history[0].result == "b(a(x))"
    assert result.members["inner"].members["b"].output == result.output == "b(a(ok))"


def test_a_phalanx_labels_answers_in_declared_order():
    result = pal.run(pal.Phalanx([member("a", gate=late()), member("b")]), "go")
    assert result.output == "## a\na(go)\n\n## b\nb(go)"
    assert list(result.members) == ["a", "b"]


@pytest.mark.parametrize("pattern", [pal.Phalanx, pal.Campaign])
@pytest.mark.parametrize(("options", "most"), [({}, 6), ({"concurrency": 2}, 2)])
def test_concurrency_caps_the_members_running_at_once(pattern, options, most):
    running, seen = [], []

    async def gate():
        running.append(1)
        await asyncio.sleep(0.01)
        seen.append(len(running))
        running.pop()

    result = pal.run(pattern([member("a", gate=gate)] * 6, **options), "go")
    assert (max(seen), len(result.members)) == (most, 6)


def test_the_first_success_wins_and_cancels_the_rest():
    stuck = member("stuck", gate=never)
    result = pal.run(
        pal.Phalanx([failing("x"), stuck, member("b", gate=late())], merge="first"), "go"
    )
    assert result.output == "b(go)"
    assert result.members["x"].error == "x is down."
    assert stuck.model.cancelled


def test_a_majority_ignores_case_and_a_full_stop():
    voters = [member("a", "No"), member("b", "Yes."), member("c", " yes")]
    assert pal.run(pal.Phalanx(voters, merge="majority"), "go").output == "Yes."


def test_a_tie_goes_to_the_first_answer_with_a_doubt():
    result = pal.run(pal.Phalanx([member("a", "No"), member("b", "Yes")], merge="majority"), "go")
    assert result.output == "No"
    assert result.doubts == ["The vote was a tie, so the first of the answers, a's, won."]


def test_a_function_merges_the_results():
    team = pal.Phalanx([member("a", "2"), member("b", "3")], merge=lambda r: int(r["b"].output) * 2)
    assert pal.run(team, "go").value == 6


@pytest.mark.parametrize("when", ["REFUND", re.compile("ref.nd"), lambda text: "refund" in text])
def test_a_join_runs_after_an_either_or_branch(when):
    triage, billing, tech, close = member("triage", "refund"), *map(member, "btc")
    edges = [(triage, billing, when), (triage, tech, "crash"), (billing, close), (tech, close)]
    result = pal.run(pal.Campaign(edges=edges), "My money!")
    assert list(result.members) == ["triage", "b", "c"]
    assert "My money!" in tasks_of(billing)[0]
    assert tasks_of(close) == [result.members["b"].output]


def test_a_campaign_starts_a_node_without_waiting_for_other_branches():
    reached = asyncio.Event()

    async def arrive():
        reached.set()

    members = [member("slow", gate=reached.wait), member("a"), member("b", gate=arrive)]
    assert pal.run(pal.Campaign(members, "a -> b", timeout=30), "go").stop_reason == "Completed"


def test_a_campaign_merges_the_members_that_it_ends_in():
    members = [member("a"), member("b", "no"), member("c", "yes"), member("d", "yes")]
    assert pal.run(pal.Campaign(members, "a -> b, c, d", merge="majority"), "go").output == "yes"


def test_a_lead_picks_specialists_and_sums_up():
    lead = member("lead", '{"specialists": ["nobody"]}', '{"specialists": ["b"]}', "Summary.")
    result = pal.run(
        pal.ChainOfCommand(lead, [member("a"), member("b", description="Bees.")]), "go"
    )
    assert (result.output, list(result.members)) == ("Summary.", ["b", "lead"])
    assert "b: Bees." in lead.model.requests[0].system
    assert "b(go)" in tasks_of(lead)[-1]


@pytest.mark.parametrize(("delegate", "sees_first"), [("broadcast", False), ("turns", True)])
def test_a_lead_may_ask_everyone(delegate, sees_first):
    b = member("b")
    result = pal.run(pal.ChainOfCommand(member("lead"), [member("a"), b], delegate=delegate), "go")
    assert list(result.members) == ["a", "b", "lead"]
    assert ("a(go)" in tasks_of(b)[0]) == sees_first


@pytest.mark.parametrize(
    ("pattern", "more", "output"),
    [
        ("formation", [], "b(a(go))"),
        ("phalanx", [], "## a\na(go)\n\n## b\nb(go)"),
        ("campaign", ['{"edges": [{"agent": "a", "needs": "b"}]}'], "a(b(go))"),
        ("chain_of_command", [], "Summary."),
    ],
)
def test_a_commander_reports_the_pattern_that_it_ran(pattern, more, output):
    model = ScriptedLlm(f'{{"pattern": "{pattern}", "reason": "It fits."}}', *more)
    steps = ['{"specialists": ["b"]}', "Summary."] * (output == "Summary.")
    result = pal.run(pal.Commander([member("a", *steps), member("b")], model=model), "go")
    assert (result.output, result.pattern, result.reason) == (output, pattern, "It fits.")


def test_a_commander_with_no_usable_choice_fails():
    with pytest.raises(pal.ExecutionError, match="no usable choice"):
        pal.run(pal.Commander([member("a", "?", "?"), member("b")]), "go")


def test_failing_fast_cancels_the_rest_and_keeps_what_there_is():
    stuck = member("stuck", gate=never)
    with pytest.raises(pal.LlmError, match=r"^x failed: x is down") as raised:
        pal.run(pal.Phalanx([member("a"), failing("x", gate=late()), stuck]), "go")
    assert stuck.model.cancelled
    assert raised.value.result.members["a"].output == "a(go)"
    assert raised.value.result.members["x"].stop_reason == "Failed"


@pytest.mark.parametrize(
    ("on_error", "failures", "output"),
    [("continue", 1, "b(a(go))"), ("retry", 2, "b(x(a(go)))"), ("retry", 3, "b(a(go))")],
)
def test_a_failure_never_becomes_the_next_members_input(on_error, failures, output):
    team = pal.Formation([member("a"), failing("x", failures), member("b")], on_error=on_error)
    result = pal.run(team, "go")
    assert result.output == output
    assert (result.members["x"].error is None) == ("x(" in output)


def test_a_join_is_told_which_parent_failed():
    team = pal.Campaign([member("a"), failing("x"), member("j")], "a, x -> j", on_error="continue")
    assert "## x\n(This failed" in pal.run(team, "go").output


def test_an_empty_answer_is_not_passed_on_as_an_empty_task():
    assert "go" in pal.run(pal.Formation([member("a", " "), member("b")]), "go").output


def test_a_member_that_ends_on_a_limit_has_failed():
    with pytest.raises(pal.ExecutionError, match="a failed: It used all its loops"):
        pal.run(pal.Formation([member("a", call("x"), max_loops=1), member("b")]), "go")


@pytest.mark.parametrize("pattern", [pal.Formation, pal.Phalanx, pal.Campaign])
def test_a_team_with_no_success_raises_and_a_halt_beats_the_policy(pattern):
    with pytest.raises(pal.LlmError, match="x failed"):
        pal.run(pattern([failing("x"), failing("y")], on_error="continue"), "go")
    with pytest.raises(pal.BudgetExceeded):
        pal.run(
            pattern([member("x", pal.BudgetExceeded("!")), member("y")], on_error="retry"), "go"
        )


def test_one_timeout_covers_nested_teams_and_nothing_keeps_running():
    stuck = member("stuck", gate=never)
    result = pal.run(
        pal.Formation([member("a"), pal.Phalanx([stuck]), member("c")], timeout=1), "go"
    )
    assert (result.stop_reason, result.output) == ("Timeout", "")
    assert result.members["a"].output == "a(go)"
    assert list(result.members) == ["a", "phalanx"]
    assert stuck.model.cancelled


def test_a_members_name_is_looked_up_at_each_run_before_anyone_starts(namespace):
    first = member("a")
    team = pal.Formation([first, pal.Phalanx(["b"], merge="first")])
    with pytest.raises(pal.ConfigurationError, match="no agent named 'b'"):
        pal.run(team, "go")
    assert not first.model.requests
    namespace["b"] = member("b")
    assert pal.run(team, "go").output == "b(a(go))"


def test_a_team_that_names_itself_is_refused(namespace):
    namespace["loop"] = pal.Phalanx(["loop", "loop"])
    with pytest.raises(pal.ConfigurationError, match="member of itself"):
        pal.run("loop", "go")


def nested(depth, width):
    return pal.Phalanx([nested(depth - 1, width)] * width) if depth else "a"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pal.Formation([]), "no members"),
        (lambda: pal.Formation("ab"), "give a list"),
        (lambda: pal.Formation([3]), "not a int"),
        (lambda: pal.Formation(["a"], timeout=0), "timeout"),
        (lambda: pal.Formation(["a"], on_eror="fail"), "Did you mean 'on_error'"),
        (lambda: pal.Phalanx(["a"], merge="frist"), "Did you mean 'first'"),
        (lambda: pal.Phalanx(["a"], concurrency=0), "concurrency"),
        (lambda: pal.Phalanx(["a"] * 2001), "at most 2,000"),
        (lambda: nested(11, 1), "10 deep"),
        (lambda: nested(5, 10), "at most 2,000"),
        (lambda: pal.Campaign(edges=[("a", "b"), ("b", "a")]), "cycle, a -> b -> a"),
        (lambda: pal.Campaign(["ant"], [("ant", "and")]), "Did you mean 'ant'"),
        (lambda: pal.Campaign(edges=[("a", "b", 3)]), "condition"),
        (lambda: pal.Campaign(["a"], 3), "edges"),
        (lambda: pal.ChainOfCommand(["a", "b"]), "lead first"),
        (lambda: pal.Commander(["a"]), "two members"),
    ],
)
def test_a_wrong_team_is_refused_when_it_is_built(build, message):
    with pytest.raises(pal.ConfigurationError, match=message):
        build()


@pytest.mark.parametrize("team", [pal.Campaign('a -> b if "x"'), pal.ChainOfCommand("a", ["b"])])
def test_a_copy_keeps_all_but_what_was_changed(team):
    assert team.replace(timeout=5).chart() == team.chart()
