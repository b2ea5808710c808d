"""The names that members bind while they run side by side."""

import random

import pandas as pd
import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.notebook.conftest import shell as shell
from tests.support.teams import late, member, plan


def coder(name, *programs, pause=0.01):
    """Runs each program, and answers with what the last one gave."""
    calls = (call("python", code=each) for each in programs)
    return member(name, *calls, last_result, tools="python", gate=late(pause))


def last_result(request):
    return request.turn[-1].content


def run(shell, team, **variables):
    cell = shell.run("%%paladin crew --into result\ngo", crew=team, **variables)
    assert cell.error is None
    return shell.variables["result"], cell.text


@pytest.mark.parametrize("wait", ["", "import asyncio; await asyncio.sleep(0.02); "])
def test_each_has_its_own_names_and_the_last_declared_wins_a_clash(shell, wait):
    slow = coder("a", "subset = [1, 2]; only_a = 1", f"{wait}sum(subset)", pause=0.03)
    quick = coder("b", "subset = [10, 20]", f"{wait}sum(subset)")
    result, shown = run(shell, pal.Phalanx([slow, quick]))
    assert [each.output for each in result.members.values()] == ["3", "30"]
    assert (shell.variables["subset"], shell.variables["only_a"]) == ([10, 20], 1)
    assert "Both a and b bound `subset`" in shown


def test_a_name_that_one_rebinds_stays_as_it_was_for_the_other(shell):
    data = [1, 2]
    team = pal.Phalanx([coder("a", "data = [5]"), coder("b", "1", "seen = data", pause=0.03)])
    _, shown = run(shell, team, data=data)
    assert shell.variables["seen"] is data
    assert (shell.variables["data"], "Both" in shown) == ([5], False)


def test_importing_the_same_module_is_no_clash(shell):
    _, shown = run(shell, pal.Phalanx([coder(name, "import json") for name in "ab"]))
    assert ("json" in shell.variables, "Both" in shown) == (True, False)


def test_a_function_that_a_member_defines_reads_that_members_names(shell):
    members = [coder(n, f"k = {n!r}\ndef f(): return k", "print(f())") for n in "ab"]
    result, _ = run(shell, pal.Phalanx(members))
    assert [each.output.strip() for each in result.members.values()] == ["a", "b"]


def test_subtasks_and_specialists_have_their_own_names_too(shell):
    def work(request):
        number = 1 if "do 1" in request.turn[0].content else 2
        code = [f"subset = {number}", "subset"][len(request.turn) // 2 :]
        return call("python", code=code[0]) if code else last_result(request)

    steps = plan([], []), *[work] * 6
    result, _ = run(shell, member("p", *steps, max_loops="auto", tools="python", gate=late(0.01)))
    assert [each.result for each in result.plan.subtasks] == ["1", "2"]
    specialists = [coder(n, f"subset = {i}", "subset") for i, n in enumerate("ab")]
    calls = [call(f"handoff_to_{n}", task="x") for n in "ab"]
    result, _ = run(shell, member("desk", calls, handoffs=specialists))
    assert [each.result for each in result.handoff_history] == ["0", "1"]


def test_an_export_computes_what_each_member_did(shell):
    members = [coder(n, f"subset = {i}", f"{n}_saw = subset") for i, n in enumerate("ab")]
    names = {}
    exec(pal.export(run(shell, pal.Phalanx(members))[0]), names)
    assert (names["a_saw"], names["b_saw"], names["subset"]) == (0, 1, 1)


@pytest.mark.parametrize("seed", range(8))
def test_in_any_graph_a_member_sees_the_names_of_those_that_lead_to_it_alone(shell, seed):
    chance, names = random.Random(seed), "abcdef"
    edges = [(a, b) for a in names for b in names if a < b and chance.random() < 0.3]
    before = {name: set() for name in names}
    for source, target in edges:
        before[target] |= {source} | before[source]
    look = "print(*sorted(n[-1] for n in globals() if n.startswith('mark_')), sep='')"
    members = [coder(n, f"mark_{n} = 1", look, pause=chance.random() / 50) for n in names]
    result, _ = run(shell, pal.Campaign(members, edges))
    assert {n: set(result.members[n].output.strip()) - {n} for n in names} == before
    assert all(f"mark_{n}" in shell.variables for n in names)


@pytest.mark.parametrize("body", ["def f(text):", "async def f(text):\n    await asyncio.sleep(0)"])
def test_a_function_sees_the_names_of_the_member_before_it(shell, body):
    shell.run(f"import asyncio\ntotal = 'stale'\n{body}\n    return total")
    members = [coder("a", "total = 5"), "f", coder("b", "total = 6", "1", "2", pause=0.05)]
    result, _ = run(shell, pal.Campaign(members, "a -> f\nb"))
    assert result.members["f"].output == "5"


def test_the_rows_of_a_map_have_their_own_names_and_the_last_rows_stay(shell):
    def work(request):
        code = [f"v = {request.turn[0].content}", "v"][len(request.turn) // 2 :]
        return call("python", code=code[0]) if code else last_result(request)

    agent = member("a", tools="python").replace(model=ScriptedLlm(otherwise=work, delay=0.02))
    shell.run("%%paladin map a t --into rows\n{n}", a=agent, t=pd.DataFrame({"n": [1, 2, 3]}))
    assert (shell.variables["rows"].output.tolist(), shell.variables["v"]) == (["1", "2", "3"], 3)


def test_an_export_keeps_the_winners_value_and_warns_of_a_name_that_was_not_shared(shell):
    loser = coder("lose", "best = 2", *["1"] * 6, pause=0.05)
    race = pal.Phalanx([coder("win", "best = 1", pause=0.1), loser], merge="first")
    names = {}
    exec(source := pal.export(run(shell, race)[0]), names)
    assert (names["best"], shell.variables["best"], "Warning" in source) == (1, 1, False)
    result, _ = run(shell, pal.Phalanx([coder("a", "q = 1"), coder("b", "r = q")]), q=0)
    assert "each had their own `q`" in pal.export(result)
