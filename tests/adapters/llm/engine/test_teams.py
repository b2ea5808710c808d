"""A plan, a handoff and a Council on the smallest real model that can call a function."""

import pytest

import paladin_nb as pal
from tests.support.engine import one_thread as one_thread, weights as weights

pytestmark = pytest.mark.engine

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PEOPLE = {"Ashby": 14200, "Corve": 27600}


def population(town: str) -> int:
    """How many people live in a town."""
    return PEOPLE[town]


def agent(name, prompt="Be brief.", **options):
    return pal.Paladin(name=name, system_prompt=prompt, model=f"local:{MODEL}", **options)


def test_a_plan_of_two_look_ups_by_one_tool_finds_both():
    planner = agent("planner", tools=[population], max_loops=pal.MaxLoops.auto(3))
    result = pal.run(planner, "Look up the population of Ashby and of Corve.")
    assert all(need < id for id, needs in result.plan.dependencies.items() for need in needs)
    assert {step.output for step in result.steps if not step.error} == {"14200", "27600"}
    assert all(str(each) in result.output.replace(",", "") for each in PEOPLE.values())


def test_a_handoff_brings_back_what_the_specialist_looked_up():
    census = agent("census", description="Knows the population of towns.", tools=[population])
    desk = agent("desk", "Pass each question to a specialist.", handoffs=[census])
    result = pal.run(desk, "What is the population of Corve?")
    assert [hop.to_agent for hop in result.handoff_history] == ["census"]
    assert "27600" in result.output.replace(",", "")


def test_a_council_goes_round_until_its_judge_accepts_a_right_draft():
    drafts = []

    def judge(draft):
        drafts.append(draft)
        is_good = len(drafts) > 1 and "Paris" in draft
        return "ACCEPT" if is_good else "Name the capital of France in a full sentence."

    team = pal.Council([agent("writer"), judge], until="ACCEPT", rounds=4)
    result = pal.run(team, "What is the capital of France?")
    assert (result.stop_reason, result.output) == ("Completed", drafts[-1])
    assert len(result.rounds) == len(drafts)
