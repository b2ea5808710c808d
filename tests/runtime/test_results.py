"""A result's steps and doubts, and the variables that a caller gives a run."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import scripted
from tests.support.records import model, restart


def double(n: int) -> int:
    """Doubles."""
    print("doubling")
    return 2 * n


def flood() -> str:
    """Says too much."""
    return "x" * 30_000


def coder(*codes):
    return scripted(*(call("python", code=code) for code in codes), "ok", tools=["python"])


def test_steps_are_in_order_with_those_of_nested_runs():
    helper = scripted(call("double", n=2), "4", name="helper", tools=[double])
    lead = scripted(
        call("double", n="many"),
        call("handoff_to_helper", task="Double 2."),
        call("double", n=4),
        "8",
        name="lead",
        tools=[double],
        handoffs=[helper],
    )
    steps = pal.run(lead, "Go").steps
    assert [(s.agent, s.tool, s.arguments, s.output) for s in steps] == [
        ("lead", "double", {"n": "many"}, ""),
        ("lead", "handoff_to_helper", {"task": "Double 2."}, "4"),
        ("helper", "double", {"n": 2}, "doubling\n4"),
        ("lead", "double", {"n": 4}, "doubling\n8"),
    ]
    assert [step.error is None for step in steps] == [False, True, True, True]


def test_a_team_s_steps_follow_its_members_and_each_member_has_its_own():
    members = [scripted(call("double", n=n), "ok", name=f"m{n}", tools=[double]) for n in range(4)]
    result = pal.run(pal.Phalanx(members), "Go")
    assert [step.agent for step in result.steps] == ["m0", "m1", "m2", "m3"]
    assert result.members["m2"].steps == result.steps[2:3]


def test_steps_include_a_run_that_a_tool_started():
    inner = scripted(call("double", n=1), "2", name="inner", tools=[double])

    def consult() -> str:
        """Asks."""
        return pal.run(inner, "Go").output

    result = pal.run(scripted(call("consult"), "ok", tools=[consult]), "Go")
    assert [step.tool for step in result.steps] == ["consult", "double"]


def test_a_sound_run_has_no_doubts_and_its_json_names_none():
    result = pal.run(scripted(call("double", n=1), "2", tools=[double]), "Go")
    assert result.doubts == []
    assert "doubts" not in result.model_dump_json()


def test_doubts_pass_up_and_they_and_the_steps_replay(namespace):
    def ask(*steps):
        first = pal.Paladin(name="a", system_prompt="A.", model=model(*steps[:2]), tools=[flood])
        second = pal.Paladin(name="b", system_prompt="B.", model=model(*steps[2:]))
        return pal.run(pal.Formation([first, second]), "Go")

    restart()
    live = ask(call("flood"), "Read.", "Done.")
    restart("strict")
    replayed = ask()
    assert ["output of flood was too long" in doubt for doubt in live.doubts] == [True]
    assert (replayed.doubts, replayed.steps) == (live.doubts, live.steps)


def test_given_variables_are_the_only_ones_that_are_described_or_reached(namespace):
    namespace.update(df=pd.DataFrame({"global_column": [1]}), salary=pd.DataFrame({"pay": [1]}))
    given = {"df": pd.DataFrame({"own_column": [2, 3]})}
    agent = coder("total = int(df.own_column.sum())", "total", "salary")
    result = pal.run(agent, "Sum `df` and `salary`.", variables=given)
    sent = agent.model.requests[0].turn[0].content
    assert "own_column" in sent
    assert "global_column" not in sent
    assert "pay" not in sent
    assert [step.output for step in result.steps[:2]] == ["5", "5"]
    assert "NameError" in result.steps[2].error
    assert (set(given), "total" in namespace) == ({"df"}, False)


def test_no_variables_means_none(namespace):
    namespace["n"] = 1
    assert "NameError" in pal.run(coder("n"), "Go", variables={}).steps[0].error


async def test_the_siblings_of_run_take_variables(namespace):
    def seen(agent):
        return agent.model.requests[-1].turn[-1].content

    agents, given = [coder("n") for _ in range(5)], {"variables": {"n": 7}}
    rows = pd.DataFrame({"a": [1]})
    await pal.arun(agents[0], "Go", **given)
    list(pal.stream(agents[1], "Go", **given))
    [chunk async for chunk in pal.astream(agents[2], "Go", **given)]
    pal.map_rows(agents[3], rows, "Go {a}", **given)
    await pal.amap_rows(agents[4], rows, "Go {a}", **given)
    assert [*map(seen, agents)] == ["7"] * 5


def test_a_team_s_members_share_the_given_variables(namespace):
    team = pal.Formation(
        [
            scripted(call("python", code=code), "ok", name=name, tools=["python"])
            for name, code in [("a", "m = n + 1"), ("b", "m * 2")]
        ]
    )
    assert pal.run(team, "Go", variables={"n": 1}).steps[1].output == "4"


def test_handlers_on_several_threads_keep_their_variables_and_prints_apart(namespace):
    def handle(n):
        agent = coder("import time\nmine = n\ntime.sleep(0.05)\nprint(mine)")
        return pal.run(agent, "Go", variables={"n": n}).steps[0].output

    with ThreadPoolExecutor(8) as pool:
        assert [*pool.map(handle, range(8))] == [*map(str, range(8))]


@pytest.mark.parametrize("variables", [["df"], {"my data": 1}, {1: 1}, pd.DataFrame({"a": [1]})])
def test_variables_that_code_could_not_name_are_refused(variables):
    with pytest.raises(pal.ConfigurationError, match="variables"):
        pal.run(scripted(), "Go", variables=variables)
