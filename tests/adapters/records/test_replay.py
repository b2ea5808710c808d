import asyncio
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call
from tests.support.chat_server import ChatServer
from tests.support.records import files, model, notes, restart, reword_everything, trace_of

TASK = "What is the total of `sales`?"
SUM = call("python", code="total = sales.eur.sum()")
CLERK = pal.Paladin(name="clerk", system_prompt="Be brief.")


@pytest.fixture(autouse=True)
def recording(namespace):
    namespace["sales"] = pd.DataFrame({"eur": [1, 2, 3, 4]})
    restart()


def analyst(*steps):
    return pal.ANALYST.replace(model=model(*steps))


def clerk(*steps, **options):
    return CLERK.replace(model=model(*steps), **options)


def test_a_replay_asks_no_model_and_really_runs_the_code(namespace):
    live = pal.run(analyst(SUM, "It is 10."), TASK)
    del namespace["total"]
    restart("strict")
    replayed = pal.run(analyst(), TASK)
    assert (replayed.output, replayed.token_count) == (live.output, live.token_count)
    assert namespace["total"] == 10


def test_a_stream_replays():
    pal.run(clerk("one two"), "Count")
    restart("strict")
    assert "".join(chunk.text for chunk in pal.stream(clerk(), "Count")) == "one two"


def test_replayed_code_needs_approval():
    pal.run(analyst(SUM, "It is 10."), TASK)
    restart("strict")
    pal.configure(approve="ask")
    with pytest.raises(pal.ApprovalRequired):
        pal.run(analyst(), TASK)


def test_when_the_data_changes_strict_shows_which_result_differs(namespace):
    pal.run(analyst(SUM, "It is 10."), TASK)
    namespace["sales"].loc[3, "eur"] = 40
    restart("strict")
    with pytest.raises(
        pal.ReplayMiss, match=r"(?s)step 2.*result of python.*-returned: 10\n\+returned: 46"
    ):
        pal.run(analyst(), TASK)


def test_when_the_data_changes_auto_says_so_and_goes_live_from_that_step(namespace, capsys):
    pal.run(analyst(SUM, "It is 10."), TASK)
    namespace["sales"].loc[3, "eur"] = 40
    restart()
    result = pal.run(analyst("It is 46."), TASK)
    assert "+returned: 46" in capsys.readouterr().err
    assert notes(result) == [
        "Recorded anew from step 2, because the result of python changed, for "
        "`total = sales.eur.sum()`:\n--- recorded\n+++ now\n-returned: 10\n+returned: 46"
    ]
    restart("strict")
    assert notes(pal.run(analyst(), TASK)) == notes(result)


@pytest.mark.parametrize(
    ("change", "task", "says"),
    [
        (
            {},
            "What is the sum of `sales`?",
            r"(?s)prompt changed.*-What is the total.*\+What is the sum",
        ),
        ({"system_prompt": "Be long."}, TASK, r"(?s)agent changed.*\+system_prompt: Be long"),
        ({"name": "clerks"}, TASK, r"(?s)agent changed.*\+name: clerks"),
        ({"temperature": 1}, TASK, r"\+temperature: 1"),
        ({"tools": ["python"]}, TASK, r"\+tools: python"),
        ({"output": int}, TASK, r"\+output"),
        ({"model": model(model_id="other")}, TASK, "model changed from scripted to other"),
    ],
)
def test_strict_says_what_changed(change, task, says):
    pal.run(clerk("10"), TASK)
    restart("strict")
    with pytest.raises(pal.ReplayMiss, match=says):
        pal.run(clerk().replace(**change), task)


def test_a_sampled_value_counts(namespace):
    pal.run(clerk("10"), TASK)
    namespace["sales"].loc[0, "eur"] = 7
    restart("strict")
    with pytest.raises(pal.ReplayMiss, match=r"(?s)data described to the model.*\[7, 2, 3\]"):
        pal.run(clerk(), TASK)


def test_the_conversation_counts():
    agent = clerk("a", "b", memory=True)
    pal.run(agent, "One")
    pal.run(agent, "Two")
    restart("strict")
    with pytest.raises(pal.ReplayMiss, match=r"conversation changed \(1 earlier turns then, 0 now"):
        pal.run(agent, "Two")
    assert [pal.run(agent, task).output for task in ("One", "Two")] == ["a", "b"]


def test_our_own_wording_does_not_count(monkeypatch):
    steps = [
        call("python", code="sales['EUR']"),
        call("nothing"),
        call("python", code="x = None"),
        SUM,
    ]
    pal.run(analyst(*steps, "It is 10."), TASK)
    restart("strict")
    result = pal.run(analyst().replace(system_prompt=reword_everything(monkeypatch)), TASK)
    assert result.output == "It is 10."
    assert "Reworded." in trace_of(result).root.task.content
    assert "Reworded." in trace_of(result).ended_calls[0].sent


def test_the_folder_and_memory_addresses_do_not_count(tmp_path_factory, monkeypatch):
    here = Path.cwd()
    where = call("python", code="import os; print(os.getcwd(), object())")
    agent = analyst(where, f"In {here}.", "Yes.").replace(memory=True)
    pal.run(agent, "Where is `sales`?")
    pal.run(agent, "Sure?")
    monkeypatch.chdir(shutil.copytree(here, tmp_path_factory.mktemp("clone") / "elsewhere"))
    restart("strict")
    pal.run(agent, "Where is `sales`?")
    assert pal.run(agent, "Sure?").output == "Yes."


def test_the_model_counts_only_when_it_is_named(monkeypatch):
    with ChatServer("from a", "from b") as server:
        for name in "ab":
            restart()
            pal.run(CLERK.replace(model=f"compatible:{name}", base_url=server.url), "Who?")
    restart("strict")
    assert pal.run(CLERK.replace(model="compatible:a"), "Who?").output == "from a"
    monkeypatch.setenv("PALADIN_MODEL", "compatible:c")
    assert pal.run(CLERK, "Who?").output == "from b"
    restart("strict")
    pal.configure(model="compatible:c")
    with pytest.raises(pal.ReplayMiss, match="model changed"):
        pal.run(CLERK, "Who?")


def test_the_nth_equal_request_gets_the_nth_reply():
    agent = clerk(*"abcde")
    assert [pal.run(agent, "Pick").output for _ in range(5)] == [*"abcde"]
    restart("strict")
    assert [pal.run(agent, "Pick").output for _ in range(5)] == [*"abcde"]
    with pytest.raises(pal.ReplayMiss, match="not recorded this many times"):
        pal.run(agent, "Pick")


async def test_parallel_and_nested_runs_replay_whatever_order_they_finish_in():
    async def outputs(delays, *inner_answers):
        inner = clerk(*inner_answers, name="inner")

        async def ask(n: int):
            await asyncio.sleep(delays[n])
            return (await pal.arun(inner, "Pick")).output

        steps = [
            [call("ask", n=0), call("ask", n=1)],
            lambda r: str([m.content for m in r.turn[2:]]),
        ]
        outer = clerk(*(steps if inner_answers else ()), tools=[ask])
        return (await pal.arun(outer, "Go")).output

    assert await outputs([0.2, 0], "first", "second") == "['second', 'first']"
    restart("strict")
    assert await outputs([0, 0.2]) == "['second', 'first']"


def test_fresh_replaces_a_record_except_under_strict():
    pal.run(clerk("old"), "Go")
    restart()
    assert pal.run(clerk("new"), "Go", fresh=True).output == "new"
    restart("strict")
    assert (pal.run(clerk(), "Go", fresh=True).output, len(files())) == ("new", 1)


def test_off_neither_reads_nor_writes():
    pal.run(clerk("old"), "Go")
    before = files()
    restart("off")
    assert (pal.run(clerk("new"), "Go").output, files()) == ("new", before)


def test_a_plain_scripted_model_is_never_recorded():
    pal.run(CLERK.replace(model=ScriptedLlm("a")), "Go")
    assert files() == []


def test_a_cut_off_reply_is_not_recorded():
    with pytest.raises(pal.LlmError):
        pal.run(
            clerk(pal.Reply(pal.Message(role="assistant", content="Ha"), finish="length")), "Go"
        )
    assert files() == []


def test_a_tool_that_replays_by_record_is_not_run_or_approved_again():
    sent = []

    @pal.tool(replay="record", approve=True)
    def send(to: str):
        sent.append(to)
        return {"receipt": len(sent)}

    pal.run(clerk([call("send", to="x")] * 2, "Sent.", tools=[send]), "Send")
    restart("strict")
    pal.configure(approve="ask")
    calls = trace_of(pal.run(clerk(tools=[send]), "Send")).ended_calls
    assert [each.result.output["receipt"] for each in calls] == [1, 2]
    assert (sent, calls[0].result.recording.replayed) == (["x", "x"], True)


def test_a_record_holds_no_key_and_keeps_the_provider_s_state(monkeypatch):
    key = "sk-0123456789-not-real"
    monkeypatch.setenv("ACME_API_KEY", key)
    opaque = {"provider": "acme", "data": {"signature": "é\ud800"}}
    message = pal.Message(role="assistant", content=f"It is {key}", opaque=opaque)
    pal.run(clerk(pal.Reply(message)), f"Repeat {key}")
    assert key not in files()[0].read_text("utf-8")
    restart("strict")
    [reply] = trace_of(pal.run(clerk(), f"Repeat {key}")).root.replies()
    assert reply.message.opaque == message.opaque


def test_a_record_does_not_grow_with_the_conversation():
    agent = clerk(*["ok"] * 30, memory=True)
    for number in range(30):
        pal.run(agent, f"{number:02} " + "word " * 100)
    sizes = [path.stat().st_size for path in files()]
    assert max(sizes) < min(sizes) + 150
    assert json.loads(files()[-1].read_bytes())["match"]["earlier_turns"]["count"] == 29
