"""A run that went on after a failure replays, and one that could not be asked again says why."""

import pandas as pd
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.chat_server import ChatServer, Fail, Say
from tests.support.kernel import Kernel
from tests.support.maps import texts
from tests.support.mcp_servers import Plain, closing_servers  # noqa: F401
from tests.support.records import files, model, notes, restart
from tests.support.teams import Gated, late, member, never, plan

CUT_OFF = pal.Reply(pal.Message(role="assistant", content="Ha"), pal.Usage(3, 4), finish="length")


def agent(name, *steps, **options):
    return member(name, *steps, recorded=True, **options)


def down():
    return pal.LlmError("It is down.", status=500)


def echo(text: str) -> str:
    return text


def using_a_tool(name, *steps, **options):
    return agent(name, call("echo", text="x"), *steps, tools=[echo], **options)


def beside_b(first, **options):
    return pal.Phalanx([first, agent("b")], on_error="continue", **options)


RETRIED = {
    "retry": lambda: pal.Formation([agent("a", down(), down()), agent("b")], on_error="retry"),
    "retry at step 2": lambda: pal.Formation([using_a_tool("a", down())], on_error="retry"),
    "retry of a team": lambda: pal.Formation(
        [pal.Formation([agent("a"), agent("b", down())], name="inner")], on_error="retry"
    ),
}
WENT_ON = {
    **RETRIED,
    "continue": lambda: beside_b(agent("a", down())),
    "no key": lambda: beside_b(agent("a", pal.ModelUnavailable("No key."))),
    "cut off": lambda: beside_b(agent("a", CUT_OFF)),
    "out of time": lambda: beside_b(agent("a", gate=never, timeout=0.2)),
    "race": lambda: pal.Phalanx([agent("a", down()), agent("b", gate=late())], merge="first"),
    "plan": lambda: agent("p", plan([], []), down(), "y", "Done.", max_loops="auto"),
    "handoff": lambda: agent("d", call("handoff_to_a", task="x"), handoffs=[agent("a", down())]),
}


def summary(result):
    members = {name: (each.output, each.error) for name, each in result.members.items()}
    return result.output, result.token_count, result.plan, members


@pytest.mark.parametrize("make", WENT_ON.values(), ids=WENT_ON)
def test_a_run_that_went_on_after_a_failure_replays(make):
    restart()
    live = pal.run(make(), "go")
    restart("strict")
    assert summary(pal.run(make(), "go")) == summary(live)


@pytest.mark.parametrize("name", WENT_ON)
def test_its_cell_looks_the_same_and_keeps_its_records_from_pruning(name, kernel, tmp_path):
    def shown(mode):
        kernel.run(
            f"%paladin records {tmp_path}\n%paladin replay {mode}\ncrew = WENT_ON[{name!r}]()"
        )
        [output] = kernel.run("%%paladin crew\ngo", cell_id="go").outputs
        on_disk = {f"{path.parent.name}/{path.name}" for path in tmp_path.glob("*/*.json")}
        assert {*output["metadata"]["paladin"]["records"]} == on_disk
        return output["data"]

    assert shown("auto") == shown("strict")


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("notebook")) as kernel:
        setup = "%load_ext paladin_nb\nfrom tests.adapters.records.test_failures import WENT_ON"
        assert kernel.run(setup).error is None
        yield kernel


@pytest.mark.parametrize("make", RETRIED.values(), ids=RETRIED)
def test_a_failure_that_a_retry_made_good_is_not_asked_again(make):
    for _ in range(2):
        restart()
        pal.run(make(), "go")
    assert pal.usage().spent.tokens == 0 < pal.usage().saved.tokens


def test_a_member_that_failed_is_asked_again_unless_its_model_is_out_of_reach():
    def error_of_a(*steps):
        restart()
        return pal.run(beside_b(agent("a", *steps)), "go").members["a"].error

    assert error_of_a(down()) == error_of_a(down()) == "It is down."
    assert len(files()) == 2
    assert error_of_a(pal.ModelUnavailable("No key.")) == "It is down."
    assert error_of_a() is error_of_a(down()) is None


def test_a_program_s_own_retry_replays():
    def retrying(asked):
        try:
            return pal.run(asked, "go").output
        except pal.LlmError as error:
            return error.status, pal.run(asked, "go").output

    restart()
    live = retrying(agent("a", down(), "Second try."))
    restart("strict")
    assert retrying(agent("a")) == live == (500, "Second try.")


def test_a_map_whose_team_went_on_replays():
    restart()
    live = pal.map_rows(WENT_ON["continue"](), texts("x", "y"), "{text}")
    restart("strict")
    pd.testing.assert_frame_equal(
        pal.map_rows(beside_b(agent("a")), texts("x", "y"), "{text}"), live
    )


def test_a_run_that_went_on_after_a_server_died_replays(tmp_path):
    plain = Plain(tmp_path)
    for mode, steps in (("auto", [call("plain__crash_once"), "It died."]), ("strict", [])):
        restart(mode)
        assert pal.run(agent("a", *steps, tools=[plain.server()]), "go").output == "It died."
    restart()
    assert pal.run(agent("a", "It works.", tools=[plain.server()]), "go").output == "It works."


@pytest.mark.parametrize("concurrency", [2, 100])
@pytest.mark.parametrize("is_nested", [False, True])
def test_those_who_lost_a_race_make_no_live_call(concurrency, is_nested, tmp_path):
    plain, asked = Plain(tmp_path), []

    async def stuck():
        asked.append(1)
        await never()

    def race():
        loser = agent("a", gate=stuck, tools=[plain.server()])
        loser = pal.Phalanx([loser, loser], merge="first") if is_nested else loser
        unrecorded = member("c").replace(model=Gated(gate=stuck))
        members = [loser, using_a_tool("b", gate=late(0.5)), unrecorded]
        restart()
        return pal.run(pal.Phalanx(members, merge="first", concurrency=concurrency), "go").output

    assert race() == "b(go)"
    assert asked
    asked.clear()
    assert (race(), asked, len(plain.pids)) == ("b(go)", [], 1)


def test_a_race_whose_winner_s_record_no_longer_holds_is_run_live(namespace):
    def race(a_gate, b_gate):
        restart()
        b = agent("b", call("python", code="n"), tools=["python"], gate=b_gate)
        return pal.run(pal.Phalanx([agent("a", gate=a_gate), b], merge="first"), "go").output

    namespace["n"] = 1
    assert race(never, None) == "b(go)"
    namespace["n"] = 2
    assert race(None, never) == "a(go)"


SALES = "%load_ext paladin_nb\nimport pandas as pd\nsales = pd.DataFrame({{'eur': [1, 2, 3, {}]}})"
CELLS = ["%%paladin\nWhat is the total of `sales`?", "%%paladin\nIs that much?"]


def test_a_finished_cell_says_what_changed_whether_or_not_the_model_answers(tmp_path):
    def shown(last, *steps):
        with ChatServer(*steps) as server:
            settings = {"PALADIN_MODEL": "compatible:m", "PALADIN_BASE_URL": server.url}
            with Kernel(tmp_path, {**settings, "PALADIN_APPROVE": "auto"}) as kernel:
                kernel.run(SALES.format(last))
                cells = CELLS[: max(len(steps), 1)] if steps else CELLS
                return [kernel.run(cell, cell_id=cell[-5:], answers=[]) for cell in cells]

    shown(4, Say(calls=[("python", {"code": "sales.eur.sum()"})]), "It is 10.", "No.")
    difference = "for `sales.eur.sum()`:\n--- recorded\n+++ now\n-returned: 10\n+returned: 46"
    [failed] = shown(40, Fail(401, "Bad key."))
    assert "Bad key" in failed.error
    assert difference in failed.text
    assert "It is 10." not in failed.text
    first, follow_up = shown(40, "It is 46.", "Yes.")
    assert difference in first.text
    assert "“What is the total of `sales`?” was asked again, since the result" in follow_up.text
    assert [cell.text for cell in shown(40)] == [first.text, follow_up.text]


def test_a_follow_up_says_so_when_an_earlier_turn_is_gone_but_not_when_it_is_only_repeated(
    new_cell,
):
    def talk(*tasks):
        restart()
        clerk = agent("a").replace(model=model(otherwise="Fine."), memory=True)
        return [new_cell() or notes(pal.run(clerk, task)) for task in tasks]

    assert talk("One", "More", "More") == [[], [], []]
    [[note]] = talk("More")
    assert "the conversation changed (2 earlier turns then, 0 now)" in note
