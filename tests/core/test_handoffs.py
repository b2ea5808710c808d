import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import results_seen
from tests.support.teams import failing, late, member, never


def to(name, task="help"):
    return call(f"handoff_to_{name}", task=task)


def hops(result):
    return [(hop.from_agent, hop.to_agent, hop.depth) for hop in result.handoff_history]


def test_the_specialists_answer_returns_and_tokens_add_up():
    tax = member("tax", "23 percent", description="Knows VAT.")
    desk = member("desk", to("tax", "Check the VAT"), "Done.", handoffs=[tax])
    result = pal.run(desk, "Go.")
    assert results_seen(desk)[0].content == "23 percent"
    assert result.handoff_history == [
        pal.HandoffRecord(
            from_agent="desk", to_agent="tax", task="Check the VAT", result="23 percent"
        )
    ]
    assert "Knows VAT." in desk.model.requests[0].tools[0].description
    assert tax.model.requests[0].system == "You are tax."
    assert result.token_count == (1 + 1) + (3 + 2) + (3 + 1)


def test_hops_are_in_call_order_with_nested_ones_whoever_finishes_first():
    def shout(text: str):
        return text.upper()

    slow = member("slow", to("c"), gate=late(), handoffs=[member("c")])
    fast = member("fast", to("d"), handoffs=[member("d")])
    calls = [to("slow"), call("shout", text="a"), to("fast")]
    desk = member("desk", calls, handoffs=[slow, fast], tools=[shout])
    result = pal.run(desk, "Go.")
    assert hops(result) == [
        ("desk", "slow", 1),
        ("slow", "c", 2),
        ("desk", "fast", 1),
        ("fast", "d", 2),
    ]
    assert [m.content for m in results_seen(desk)] == ["slow(help)", "A", "fast(help)"]


def test_two_agents_may_name_each_other_and_the_cycle_is_refused(namespace):
    namespace["a"] = member("a", to("b"), handoffs="b")
    namespace["b"] = member("b", to("a"), handoffs="a")
    assert hops(pal.run(namespace["a"].replace(memory=True), "Go.")) == [("a", "b", 1)]
    assert "already working" in results_seen(namespace["b"])[0].content


def test_agents_without_names_are_not_taken_for_each_other():
    other = member("paladin").replace(system_prompt="Another.")
    assert pal.run(member("paladin", to("paladin"), handoffs=other), "Go.").handoff_count() == 1


def test_a_name_is_looked_up_at_each_run(namespace):
    desk = member("desk", to("tax"), "ok", to("tax"), handoffs="tax")
    for answer in ("old", "new"):
        namespace["tax"] = member("tax", answer)
        assert pal.run(desk, "Go.").handoff_history[0].result == answer


def test_the_sixth_hop_is_refused():
    agents = [member("a6")]
    for n in range(5, -1, -1):
        agents.append(member(f"a{n}", to(f"a{n + 1}"), handoffs=agents[-1]))
    assert [depth for *_, depth in hops(pal.run(agents[-1], "Go."))] == [1, 2, 3, 4, 5]
    assert "5 deep" in results_seen(agents[1])[0].content
    assert not agents[0].model.requests


@pytest.mark.parametrize(
    ("specialist", "step", "told"),
    [
        (failing("s"), to("s"), "s is down"),
        (member("s", gate=never, timeout=0.05), to("s"), "ran out of time"),
        (member("s", call("x"), max_loops=1), to("s"), "all its loops"),
        (member("s"), call("handoff_to_s"), '"task"'),
        (member("s"), to("z"), "Did you mean 'handoff_to_s'"),
    ],
)
def test_what_goes_wrong_goes_back_to_the_model(specialist, step, told):
    desk = member("desk", step, "Sorry.", handoffs=specialist)
    result = pal.run(desk, "Go.")
    assert result.output == "Sorry."
    assert told in results_seen(desk)[0].content
    assert all(hop.result is None for hop in result.handoff_history)


def test_the_callers_timeout_stops_the_specialist_and_keeps_the_hop():
    stuck = member("s", gate=never)
    result = pal.run(member("desk", to("s"), handoffs=stuck, timeout=1), "Go.")
    assert (result.stop_reason, hops(result)) == ("Timeout", [("desk", "s", 1)])
    assert stuck.model.cancelled


def test_a_halt_in_the_specialist_ends_the_run():
    with pytest.raises(pal.BudgetExceeded):
        pal.run(member("desk", to("s"), handoffs=member("s", pal.BudgetExceeded("Spent."))), "Go.")


@pytest.mark.parametrize(
    ("handoffs", "message"),
    [("nobody", "no agent named"), (len, "Expected an agent"), ([member("s"), member("s")], "Two")],
)
def test_a_wrong_handoff_is_refused_before_any_request(handoffs, message):
    desk = member("desk", handoffs=handoffs)
    with pytest.raises(pal.ConfigurationError, match=message):
        pal.run(desk, "Go.")
    assert not desk.model.requests
