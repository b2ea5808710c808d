"""Resuming and replaying a map."""

import json
import shutil
from pathlib import Path
from typing import Literal

import pandas
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support import maps
from tests.support.chat_server import ChatServer, Fail
from tests.support.kernel import Kernel
from tests.support.maps import agent, asked, numbered, prompt_in, row_files, texts, values
from tests.support.mcp_servers import Plain, closing_servers  # noqa: F401
from tests.support.records import FOLDER, model, restart

VERSION_1 = Path(__file__).parent / "records_v1"


@pytest.fixture(autouse=True)
def recording():
    restart()


def answering(answer=str.upper, **options):
    return maps.answering(answer, recorded=True, **options)


def lines():
    return [json.loads(line) for file in row_files() for line in file.read_bytes().splitlines()]


def test_a_finished_map_replays_from_one_file():
    live = pal.map_rows(agent(answering()), numbered(30), "{text}")
    restart("strict")
    pandas.testing.assert_frame_equal(pal.map_rows(agent(model()), numbered(30), "{text}"), live)
    assert (len(row_files()), len(lines())) == (1, 30)
    assert (pal.usage().spent.tokens, pal.usage().saved.tokens) == (0, live.tokens.sum())


def test_doubts_get_a_column_of_their_own_and_replay(capsys):
    frame = texts("a", "b", "b").assign(doubts=0)
    tagger = agent(maps.doubting("b", recorded=True))
    live = pal.map_rows(tagger, frame, "{text}")
    restart("strict")
    pandas.testing.assert_frame_equal(pal.map_rows(tagger, frame, "{text}"), live)
    assert ([*live.doubts], [*live.doubts_.notna()]) == ([0, 0, 0], [False, True, True])
    assert capsys.readouterr().err.count("2 of 3 rows in doubt. See the column doubts_.") == 2
    assert [*pal.map_rows(tagger, texts("a"), "{text}")] == ["text", "output", "error", "tokens"]


def test_a_map_that_stops_at_a_new_row_still_has_the_recorded_rows_below_it():
    pal.map_rows(agent(answering()), texts("b", "c"), "{text}")
    restart("strict")
    with pytest.raises(pal.ReplayMiss, match="Row 0") as raised:
        pal.map_rows(agent(model()), texts("a", "b", "c"), "{text}", concurrency=1)
    assert values(raised.value.frame.output) == [None, "B", "C"]


def test_typed_answers_replay_whatever_line_ends_a_row_has():
    typed = answering(lambda text: json.dumps({"value": len(text)}))
    live = pal.map_rows(agent(typed, output=int, temperature=0), texts("a", "b\r\nc"), "{text}")
    restart("strict")
    tagger = agent(model(), output=int, temperature=0)
    pandas.testing.assert_frame_equal(pal.map_rows(tagger, texts("a", "b\r\nc"), "{text}"), live)


def test_only_added_and_failed_rows_are_paid_for():
    flaky = answering(lambda text: pal.LlmError("Down.") if text == "b" else text)
    pal.map_rows(agent(flaky), texts("a", "b", "c"), "{text}")
    llm = answering()
    mapped = pal.map_rows(agent(llm), texts("d", "c", "b", "a"), "{text}")
    assert sorted(asked(llm)) == ["b", "d"]
    assert values(mapped.output) == ["D", "c", "B", "a"]


def test_a_limit_and_a_budget_stop_are_both_resumed():
    llm = answering()
    pal.map_rows(agent(llm), numbered(10), "{text}", limit=2)
    pal.configure(budget_tokens=20)
    with pytest.raises(pal.BudgetExceeded) as stop:
        pal.map_rows(agent(llm), numbered(10), "{text}", concurrency=1)
    assert stop.value.frame.output.count() == 5
    restart()
    assert pal.map_rows(agent(llm), numbered(10), "{text}").output.count() == 10
    assert sorted(asked(llm)) == list(numbered(10).text)


def test_a_row_whose_recorded_answers_do_not_fit_is_asked_anew():
    first = pal.map_rows(agent(answering(), output=int), texts("a"), "{text}")
    assert "does not fit the output type" in first.error[0]
    restart("strict")
    pandas.testing.assert_frame_equal(
        pal.map_rows(agent(model(), output=int), texts("a"), "{text}"), first
    )
    restart()
    assert (
        pal.map_rows(agent(model('{"value": 3}'), output=int), texts("a"), "{text}").output[0] == 3
    )
    restart()
    assert pal.map_rows(agent(model(), output=int), texts("a"), "{text}").output[0] == 3


@pytest.mark.parametrize("mode", ["strict", "auto"])
def test_a_map_with_a_failed_row_replays_with_no_key(monkeypatch, mode):
    with ChatServer(lambda body: Fail(413, "Big.") if prompt_in(body) == "b" else "ok") as server:
        monkeypatch.setenv("DEEPSEEK_BASE_URL", server.url)
        monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-map-0123456789")
        live = pal.map_rows(agent("deepseek:any"), texts("a", "b"), "{text}")
        pal.map_rows(agent("deepseek:any"), texts("a", "b"), "{text}")
        assert (len(server.requests), len(row_files())) == (3, 1)
        monkeypatch.delenv("DEEPSEEK_API_KEY")
        restart(mode)
        replayed = pal.map_rows(agent("deepseek:any"), texts("a", "b"), "{text}")
        pandas.testing.assert_frame_equal(replayed, live)
        with pytest.raises((pal.ReplayMiss, pal.ModelUnavailable)):
            pal.map_rows(agent("deepseek:any", system_prompt="New."), texts("b"), "{text}")


def test_strict_names_the_row_and_what_changed():
    pal.map_rows(agent(answering()), texts("a"), "{text}")
    restart("strict")
    with pytest.raises(pal.ReplayMiss, match=r"Row 1: Replay is strict") as stop:
        pal.map_rows(agent(model()), texts("a", "new"), "{text}", fresh=True)
    assert stop.value.frame.output[0] == "A"
    with pytest.raises(pal.ReplayMiss, match="the agent changed"):
        pal.map_rows(agent(model(), system_prompt="Other."), texts("a"), "{text}")


def test_fresh_records_anew_and_leaves_the_old_file_to_prune(tmp_path):
    pal.map_rows(agent(answering()), texts("Ab"), "{text}")
    [old] = row_files()
    restart()
    pal.map_rows(agent(answering(str.lower)), texts("Ab"), "{text}", fresh=True)
    [new] = {*row_files()} - {old}
    with Kernel(tmp_path, {"PALADIN_REPLAY": "strict"}) as kernel:
        kernel.run(
            "%load_ext paladin_nb\nimport paladin_nb as pal\n"
            "from tests.support.maps import agent, answering, texts\n"
            "mapped = pal.map_rows(agent(answering(recorded=True)), texts('Ab'), '{text}')"
        )
        assert kernel.value("mapped.output[0]") == "ab"
        assert "Deleted 1." in kernel.run("%paladin replay prune", answers=["y"]).text
    assert row_files() == [new]


def test_the_model_counts_only_when_it_is_named():
    pal.map_rows(agent(answering(model_id="one")), texts("Ab"), "{text}")
    restart("strict")
    assert pal.map_rows(agent(None), texts("Ab"), "{text}").output[0] == "AB"
    with pytest.raises(pal.ReplayMiss, match="model changed from one to two"):
        pal.map_rows(agent(model(model_id="two")), texts("Ab"), "{text}")


def test_replay_off_writes_nothing():
    restart("off")
    pal.map_rows(agent(answering()), texts("a"), "{text}")
    assert not FOLDER.exists()


def test_tools_run_again_or_replay_as_they_ask():
    calls = []

    def runs(text: str) -> str:
        calls.append("runs")
        return text

    @pal.tool(replay="record")
    def kept(text: str) -> str:
        calls.append("kept")
        return text

    both = [call("runs", text="x"), call("kept", text="y")]
    pal.map_rows(agent(model(both, "done"), tools=[runs, kept]), texts("a"), "{text}")
    restart("strict")
    assert (
        pal.map_rows(agent(model(), tools=[runs, kept]), texts("a"), "{text}").output[0] == "done"
    )
    assert calls == ["runs", "kept", "runs"]


def test_a_servers_tool_list_is_kept_once_and_a_replay_starts_no_server(tmp_path):
    def step(request):
        last = request.turn[-1]
        return last.content if last.role == "tool" else call("plain__echo", text=last.content)

    plain = Plain(tmp_path)
    live = pal.map_rows(agent(model(otherwise=step), tools=[plain.server()]), numbered(4), "{text}")
    pal.remove_mcp("plain")
    restart("strict")
    replayed = pal.map_rows(agent(model(), tools=[plain.server()]), numbered(4), "{text}")
    assert values(replayed.output) == values(live.output) == list(live.text)
    assert [line["record"]["kind"] for line in lines()].count("tools") == len(plain.pids) == 1


def test_rows_whose_members_get_equal_tasks_keep_their_own_replies():
    def team(first, second):
        return pal.Formation([agent(first, name="first"), agent(second, name="second")])

    live = pal.map_rows(
        team(answering(lambda text: "same"), model("1", "2")), texts("a", "b"), "{text}"
    )
    restart("strict")
    replayed = pal.map_rows(team(model(), model()), texts("a", "b"), "{text}")
    assert sorted(live.output) == ["1", "2"]
    pandas.testing.assert_frame_equal(replayed, live)


@pytest.mark.parametrize("cut", [2, 3, 40, 400])
def test_a_torn_last_line_costs_that_row_alone(cut, capsys, new_cell):
    pal.map_rows(agent(answering()), texts("a", "b", "c"), "{text}", concurrency=1)
    [file] = row_files()
    file.write_bytes(file.read_bytes()[:-cut])
    new_cell()
    capsys.readouterr()
    llm = answering()
    assert values(pal.map_rows(agent(llm), texts("a", "b", "c"), "{text}").output) == [
        "A",
        "B",
        "C",
    ]
    assert asked(llm) == ["c"]
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.rstrip(),
        lambda data: data.replace(b"\n", b" \n\n"),
        lambda data: data.replace(b'": ', b'":').replace(b', "', b',"'),
    ],
)
def test_a_file_that_an_editor_or_git_saved_again_still_replays(resave, capsys):
    pal.map_rows(agent(answering()), texts("é", "b"), "{text}")
    [file] = row_files()
    file.write_bytes(resave(file.read_bytes()))
    restart("strict")
    capsys.readouterr()
    assert values(pal.map_rows(agent(model()), texts("é", "b"), "{text}").output) == ["É", "B"]
    assert not capsys.readouterr().err


def test_damaged_lines_are_named_and_the_rest_replay(capsys):
    pal.map_rows(agent(answering()), texts("a", "b"), "{text}", concurrency=1)
    [file] = row_files()
    file.write_bytes(
        b"<<<<<<< HEAD\n" + file.read_bytes().replace(b'"format": 2', b'"format": 9', 1)
    )
    restart()
    llm = answering()
    pal.map_rows(agent(llm), texts("a", "b"), "{text}")
    assert asked(llm) == ["a"]
    said = capsys.readouterr().err
    assert f"{file.name} has lines that are not records, first line 1" in said
    assert "has the newer format 9" in said


def test_files_are_kept_small():
    long = answering(lambda text: pal.Reply(pal.Message(role="assistant", content="é" * 2**21)))
    pal.map_rows(agent(long), numbered(6), "{text}")
    assert len(row_files()) == 2
    assert max(file.stat().st_size for file in row_files()) <= 20 * 2**20
    restart("strict")
    assert pal.map_rows(agent(model()), numbered(6), "{text}").output.count() == 6


def test_a_folder_that_cannot_be_written_costs_one_warning(capsys):
    Path("file").write_text("")
    pal.configure(records="file/records")
    assert pal.map_rows(agent(answering()), numbered(5), "{text}").output.count() == 5
    assert capsys.readouterr().err.count("This was not recorded") == 1


def test_a_key_in_a_reply_reaches_neither_the_frame_nor_a_file(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-leak-0123456789")
    mapped = pal.map_rows(agent(model("sk-leak-0123456789")), texts("a"), "{text}")
    assert mapped.output[0] == "[hidden]"
    assert "sk-leak" not in json.dumps(lines())


def map_of_version_1():
    """The records were made by calling this with replay set to auto."""
    sorter = pal.Paladin(
        name="sorter",
        system_prompt="You say what kind of thing a word names.",
        model="local:HuggingFaceTB/SmolLM2-360M-Instruct",
        output=Literal["animal", "fruit", "city"],
    )
    frame = texts("dog", "banana", "Paris", "dog", "and so on " * 20_000)
    return pal.map_rows(sorter, frame, "Is this an animal, a fruit or a city? {text}")


def test_records_of_format_1_still_replay():
    shutil.copytree(VERSION_1, FOLDER)
    restart("strict")
    mapped = map_of_version_1()
    replies = [line["record"] for line in lines() if "record" in line]
    said = {
        each["match"]["task"].split()[-1]: json.loads(each["content"]["message"]["content"])[
            "value"
        ]
        for each in replies
    }
    assert values(mapped.output) == [*(said[word] for word in mapped.text[:4]), None]
    assert [mapped.error[4]] == [line["failure"]["error"] for line in lines() if "failure" in line]


@pytest.mark.parametrize("empty", ["", " \n"])
def test_an_empty_reply_fails_its_row_which_is_asked_again(empty):
    def mapped(mode, answer):
        restart(mode)
        llm = answering(answer)
        return pal.map_rows(agent(llm), texts("a", "b"), "{text}"), asked(llm)

    first, _ = mapped("auto", lambda text: empty if text == "a" else "B")
    assert values(first.output) == [None, "B"]
    assert first.error[0] == "tagger's answer was empty."
    assert mapped("strict", str.upper)[0].equals(first)
    second, prompts = mapped("auto", str.upper)
    assert (values(second.output), prompts) == (["A", "B"], ["a"])
    assert mapped("strict", str.lower)[0].equals(second)
