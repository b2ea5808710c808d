import pytest

import paladin_nb as pal
from paladin_nb.battalions import Campaign, ChainOfCommand, Commander, Phalanx
from paladin_nb.core import prompts
from paladin_nb.notebook.view.elements import bundle
from paladin_nb.notebook.view.run_card import run_card
from paladin_nb.runtime.session import session
from paladin_nb.testing import call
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
    "equal members": lambda: Phalanx([agent("v", "1", "2", "3", gate=countdown())] * 3),
    "campaign": lambda: Campaign(
        [agent("a", gate=late()), *map(agent, "bcd")], 'a, b -> d\nb -> c if "b"\nc -> d'
    ),
    "race": lambda: Phalanx(
        [agent("a", gate=never), agent("b"), agent("c", gate=never)], merge="first"
    ),
    "chain": lambda: ChainOfCommand(
        agent("lead", '{"specialists": ["b", "a"]}'), [agent("a", gate=late()), agent("b")]
    ),
    "commander": lambda: Commander(
        [agent("a", '{"pattern": "phalanx", "reason": "Quick."}', gate=late()), agent("b")]
    ),
    "plan": lambda: agent(
        "p", plan([], [], [2]), "x", "y", "z", "Done.", max_loops="auto", gate=countdown()
    ),
    "handoffs": handoffs,
}


def run_in(mode, team, folder):
    session.__init__()
    pal.configure(records=folder, replay=mode)
    return pal.run(team, "go")


@pytest.mark.parametrize("make", TEAMS.values(), ids=TEAMS)
def test_a_replay_gives_the_same_result_and_output_in_another_order(make, tmp_path):
    live, replayed = (run_in(mode, make(), tmp_path) for mode in ("auto", "strict"))
    assert (replayed.output, replayed.plan) == (live.output, live.plan)
    assert replayed.handoff_history == live.handoff_history
    assert bundle(run_card(replayed._trace.root)) == bundle(run_card(live._trace.root))


@pytest.mark.parametrize("name", ["campaign", "chain", "commander", "plan", "handoffs"])
def test_records_outlive_a_change_of_our_wording(name, tmp_path, monkeypatch):
    live = run_in("auto", TEAMS[name](), tmp_path)
    for key, text in vars(prompts).copy().items():
        if key.isupper() and isinstance(text, str) and key != "LABELLED":
            monkeypatch.setattr(prompts, key, f"Now: {text}")
    assert run_in("strict", TEAMS[name](), tmp_path).output == live.output


def test_a_race_with_no_record_is_a_miss(tmp_path):
    with pytest.raises(pal.ReplayMiss):
        run_in("strict", TEAMS["race"](), tmp_path)
