from pathlib import Path

import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.mcp_servers import listed

ADVICE = Path("instructions.txt")


def ask(tools, *steps, **options):
    model = ScriptedLlm(*steps, recorded=True)
    agent = pal.Paladin(name="a", system_prompt="Be brief.", model=model, tools=tools, **options)
    return pal.run(agent, "Go.").output, [request.system for request in model.requests]


@pytest.fixture
def again(new_script):
    def begin_anew(replay):
        pal.remove_mcp("plain")
        new_script()
        pal.configure(records="records", replay=replay)

    pal.configure(records="records")
    return begin_anew


def test_they_reach_the_agents_that_use_the_server_once_and_no_others(plain):
    ADVICE.write_text("Echo twice.")
    pal.configure(registry=(registry := pal.InMemoryRegistry()))
    pal.add_mcp(plain.server())
    model = ScriptedLlm("Fine.")
    other = pal.Paladin(name="other", system_prompt="Help.", model=model, tools=[len])
    steps = call("handoff_to_other", task="Help."), "Done."
    for system in ask(["plain__echo", "plain__hang"], *steps, handoffs=[other])[1]:
        assert system.startswith("Be brief.\n\nThe server plain")
        assert system.count("Echo twice.") == 1
    assert model.requests[0].system == "Help."
    assert ask([plain.server(allow_tools=[])], "Done.")[1] == ["Be brief."]
    assert "Echo twice." not in listed(registry)["plain__echo"].model_dump_json()


def test_they_are_masked_and_bounded(plain, monkeypatch):
    monkeypatch.setenv("ECHO_TOKEN", "sesame-0123456789")
    ADVICE.write_text("Use sesame-0123456789. " + "And more. " * 10_000)
    [system] = ask([plain.server()], "Done.")[1]
    assert ("Use [hidden]." in system, "were cut" in system, len(system) < 9000) == (True,) * 3


def test_a_replay_has_them_without_the_server(plain, again):
    ADVICE.write_text("Echo twice.")
    ask([plain.server()], call("echo", text="a"), "Recorded.")
    again("strict")
    assert ask([plain.server()]) == ("Recorded.", [])
    again("auto")
    assert "Echo twice." in ask([plain.server()], "Asked anew.", temperature=0)[1][0]
    assert len(plain.pids) == 1


@pytest.mark.parametrize("replay", ["record", "run"])
def test_a_record_that_holds_none_still_replays(plain, again, replay):
    ask([plain.server(replay=replay)], call("echo", text="a"), "Recorded.")
    ADVICE.write_text("Echo twice.")
    again("strict")
    assert ask([plain.server(replay=replay)]) == ("Recorded.", [])


def test_an_answer_is_not_replayed_under_other_instructions(plain, again):
    ADVICE.write_text("Use metres.")
    ask([plain.server(replay="run")], "Recorded.")
    ADVICE.write_text("Use feet.")
    again("strict")
    with pytest.raises(pal.ReplayMiss, match=r"\+instructions: plain: Use feet"):
        ask([plain.server(replay="run")])
