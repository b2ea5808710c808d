"""A record may refuse, but never approve."""

import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import typing_in
from tests.support.chat_server import ChatServer, Say
from tests.support.kernel import Kernel
from tests.support.mcp_servers import Plain, closing_servers  # noqa: F401
from tests.support.records import model, restart, save_version_1

WIPE = call("python", code="wiped = True")


def run(*steps, replay="auto", approve="auto", typed=(), tools=("python",)):
    restart(replay)
    pal.configure(approve=approve)
    agent = pal.Paladin(system_prompt="Be brief.", model=model(*steps), tools=tools)
    answers = [*typed]
    with typing_in(lambda: answers.pop(0)) as prompts:
        output = pal.run(agent, "Tidy up").output
    assert len(prompts) == len(typed)
    return output


@pytest.mark.parametrize("refusal", [{"typed": ["n"]}, {"typed": ["n, keep it"]}, {}])
@pytest.mark.parametrize("replay", ["auto", "strict"])
def test_refused_code_stays_refused_and_the_replay_goes_on(refusal, replay, namespace):
    run(WIPE, "Left it.", approve="ask" if refusal else "deny", **refusal)
    assert run(replay=replay) == "Left it."
    assert run(replay="strict", approve="ask") == "Left it."
    assert "wiped" not in namespace


def test_only_the_call_that_was_refused_stays_so(namespace):
    steps = [[call("python", code="a = 1"), WIPE], WIPE, "Done."]
    run(*steps, approve="ask", typed=["y", "n", "y"])
    namespace.clear()
    restart("strict")
    agent = pal.Paladin(system_prompt="Be brief.", model=model(), tools=["python"])
    assert [bool(step.error) for step in pal.run(agent, "Tidy up").steps] == [False, True, False]


def test_a_person_who_is_asked_may_change_their_mind_either_way(namespace):
    run(WIPE, "Left it.", approve="ask", typed=["n, keep it"])
    assert run(approve="ask", typed=["n"]) == "Left it."
    assert run("Later then.", approve="ask", typed=["n, not now"]) == run() == "Later then."
    assert "wiped" not in namespace
    assert run("Wiped.", approve="ask", typed=["y"]) == run(replay="strict") == "Wiped."
    assert run(approve="ask", typed=["n, keep it"]) == run(replay="strict") == "Left it."


def test_it_stays_refused_when_the_data_has_changed_and_the_model_asks_again(namespace):
    look = call("python", code="n")
    namespace["n"] = 1
    run(look, WIPE, "Left it.", approve="ask", typed=["y", "n"])
    namespace["n"] = 2
    assert run(WIPE, "Left it again.") == run(replay="strict") == "Left it again."
    assert "wiped" not in namespace


def test_always_for_other_code_does_not_cover_it(namespace):
    run(call("python", code="1"), WIPE, "Left it.", approve="ask", typed=["y", "n"])
    assert run(approve="ask", typed=["a", "n"]) == "Left it."


def test_a_reader_s_refusal_under_strict_leaves_no_record(namespace):
    run(WIPE, "Wiped.")
    with pytest.raises(pal.ReplayMiss):
        run(replay="strict", approve="deny")
    assert run(replay="strict") == "Wiped."


def test_a_refused_call_to_a_server_replays_with_no_server(tmp_path):
    plain = Plain(tmp_path)
    tools = [plain.server(trust=False)]
    run(call("plain__echo", text="x"), "Not sent.", approve="deny", tools=tools)
    assert run(tools=tools) == run(tools=tools, replay="strict") == "Not sent."
    assert (len(plain.pids), plain.lines.count("call echo")) == (1, 0)


def test_a_refusal_in_version_1_holds_too(namespace):
    agent = {"name": "paladin", "system_prompt": "Be brief.", "tools": {"python": "built-in"}}
    opening = {"task": "Tidy up", "agent": agent}
    after = save_version_1(opening, calls=[WIPE])
    results = [{"tool": "python", "result": {"raised": "Refused"}}]
    save_version_1({**after, "results": results}, "Left it.", opening=opening)
    assert run(replay="strict") == "Left it."
    assert "wiped" not in namespace


def test_a_cell_that_was_refused_by_hand_looks_the_same_when_no_one_is_there(tmp_path):
    def shown(settings, **options):
        with Kernel(tmp_path, settings) as kernel:
            kernel.run("%load_ext paladin_nb")
            cell = kernel.run("%%paladin\nTidy up", **options)
            assert (cell.error, kernel.value("'wiped' in dir()")) == (None, False)
            assert kernel.run("%paladin replay prune").text == "Every record is in use."
        return cell.text

    with ChatServer(Say(calls=[("python", {"code": "wiped = True"})]), "Left it.") as server:
        settings = {"PALADIN_MODEL": "compatible:m", "PALADIN_BASE_URL": server.url}
        live = shown(settings, answers=["n, keep it"])
    assert "refused · refusal recorded" in live
    assert shown({"PALADIN_APPROVE": "auto", "PALADIN_REPLAY": "strict"}) == live
