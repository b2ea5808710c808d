import math

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.agents import scripted


def costing(dollars, *calls, estimated=False):
    message = pal.Message(role="assistant", content="so far", calls=calls)
    return pal.Reply(message, pal.Usage(90, 10, dollars=dollars, estimated=estimated), "priced")


@pytest.mark.parametrize("budget", [{"budget_tokens": 150}, {"budget_dollars": 0.03}])
def test_a_budget_stops_before_the_next_call_and_keeps_the_work(budget):
    pal.configure(**budget)
    agent = scripted(*[costing(0.02, call("any"))] * 2, "done")
    with pytest.raises(pal.BudgetExceeded, match="%paladin budget") as raised:
        pal.run(agent, "Go")
    assert (len(agent.model.requests), raised.value.result.token_count) == (2, 200)
    pal.configure(**dict.fromkeys(budget, math.inf))
    assert pal.run(agent, "Go").output == "done"


def test_a_dollar_budget_says_when_it_cannot_count(capsys):
    pal.configure(budget_dollars=1)
    pal.run(scripted(costing(None)), "Go")
    assert "price of priced is unknown" in capsys.readouterr().err


def test_a_replay_is_free_and_counted_as_saved(new_cell):
    pal.configure(records="records")
    agent = scripted(name="clerk", model=ScriptedLlm(costing(0.25), recorded=True))
    pal.run(agent, "Go")
    pal.configure(budget_tokens=0)
    new_cell()
    pal.run(agent, "Go")
    assert (pal.usage().spent.dollars, pal.usage().saved.tokens) == (0.25, 100)
    row = ["clerk", "priced", "1", "100", "$0.2500", "1", "100", "$0.2500"]
    assert repr(pal.usage()).splitlines()[1].split() == row


def test_the_table_marks_unknown_prices_and_estimated_counts():
    pal.run(scripted(costing(None, estimated=True)), "Go")
    assert "100 (estimated)  unknown" in repr(pal.usage())


def test_a_negative_budget_is_refused():
    with pytest.raises(pal.ConfigurationError, match="budget_tokens"):
        pal.configure(budget_tokens=-1)
