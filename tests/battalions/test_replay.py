import pytest

import paladin_nb as pal
from paladin_nb.core import prompts
from paladin_nb.testing import call
from tests.support.kernel import Kernel
from tests.support.records import restart, save_version_1
from tests.support.teams import late, member, never, plan


def agent(name, *steps, **options):
    return member(name, *steps, recorded=True, **options)


def countdown():
    """A gate at which later requests pass first, while a replay answers them in order."""
    delays = iter([0.09, 0.06, 0.03] * 9)
    return lambda: late(next(delays))()


def handoffs():
    slow = agent("slow", call("handoff_to_c", task="x"), gate=late(), handoffs=agent("c"))
    calls = [call("handoff_to_slow", task="y"), call("handoff_to_fast", task="z")]
    return agent("desk", calls, handoffs=[slow, agent("fast")])


TEAMS = {
    "equal members": lambda: pal.Phalanx([agent("v", "1", "2", "3", gate=countdown())] * 3),
    "campaign": lambda: pal.Campaign(
        [agent("a", gate=late()), *map(agent, "bcd")], 'a, b -> d\nb -> c if "b"\nc -> d'
    ),
    "race": lambda: pal.Phalanx(
        [agent("a", gate=never), agent("b"), agent("c", gate=never)], merge="first"
    ),
    "chain": lambda: pal.ChainOfCommand(
        agent("lead", '{"specialists": ["b", "a"]}'), [agent("a", gate=late()), agent("b")]
    ),
    "commander": lambda: pal.Commander(
        [agent("a", '{"pattern": "phalanx", "reason": "Quick."}', gate=late()), agent("b")]
    ),
    "plan": lambda: agent(
        "p", plan([], [], [2]), "x", "y", "z", "Done.", max_loops="auto", gate=countdown()
    ),
    "handoffs": handoffs,
}


@pytest.fixture
def run_in(new_script, tmp_path):
    def run_in(mode, team):
        new_script()
        pal.configure(records=tmp_path, replay=mode)
        return pal.run(team, "go")

    return run_in


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("notebook")) as kernel:
        setup = "%load_ext paladin_nb\nfrom tests.battalions.test_replay import TEAMS"
        assert kernel.run(setup).error is None
        yield kernel


@pytest.mark.parametrize("make", TEAMS.values(), ids=TEAMS)
def test_a_replay_gives_the_same_result_in_another_order(make, run_in):
    live, replayed = (run_in(mode, make()) for mode in ("auto", "strict"))
    assert (replayed.output, replayed.plan) == (live.output, live.plan)
    assert replayed.handoff_history == live.handoff_history


@pytest.mark.parametrize("name", TEAMS)
def test_a_replay_shows_the_same_output_in_another_order(name, kernel, tmp_path):
    def shown(mode):
        kernel.run(f"%paladin records {tmp_path}\n%paladin replay {mode}\ncrew = TEAMS[{name!r}]()")
        cell = kernel.run("%%paladin crew\ngo", cell_id="go")
        assert cell.error is None
        [output] = cell.outputs
        assert output["metadata"]["paladin"]["replayed"] == (mode == "strict")
        return output["data"]

    assert shown("auto") == shown("strict")


@pytest.mark.parametrize("name", ["campaign", "chain", "commander", "plan", "handoffs"])
def test_records_outlive_a_change_of_our_wording(name, run_in, monkeypatch):
    live = run_in("auto", TEAMS[name]())
    for key, text in vars(prompts).copy().items():
        if key.isupper() and isinstance(text, str) and key != "LABELLED":
            monkeypatch.setattr(prompts, key, f"Now: {text}")
    assert run_in("strict", TEAMS[name]()).output == live.output


def test_a_race_with_no_record_is_a_miss(run_in):
    with pytest.raises(pal.ReplayMiss):
        run_in("strict", TEAMS["race"]())


def test_a_version_1_record_of_an_agent_behind_a_condition_still_matches():
    told = {"task": "Write.", "answers": [["critic", "ACCEPT"]]}
    turns = {"writer": ("Write.", "Draft."), "critic": ("Draft.", "ACCEPT"), "last": (told, "Out.")}
    for name, (task, said) in turns.items():
        who = {"name": name, "system_prompt": f"You are {name}."}
        save_version_1({"task": task, "agent": who, "lane": [name]}, said)
    restart("strict")
    team = pal.Campaign([*map(agent, turns)], 'writer -> critic -> last if "ACCEPT"')
    assert pal.run(team, "Write.").output == "Out."
