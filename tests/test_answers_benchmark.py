"""The scoring behind the figures for answer quality."""

import json
import math
import sys

import pytest

import paladin_nb as pal
from benchmarks.answers.calls import pair_up
from benchmarks.answers.cases import cases_of, read_lines
from benchmarks.answers.command import main
from benchmarks.answers.conversations import converse, passes, tables_of
from benchmarks.answers.peer import appears
from benchmarks.answers.scoring import has_values, verdict_on
from benchmarks.answers.summaries import summary
from benchmarks.answers.tables import ask_about_table
from paladin_nb.testing import ScriptedLlm, call
from tests.support.chat_server import ChatServer

TABLE = "| pet | n |\n|---|---|\n| cat | 5 |\n| dog | 6 |\n| eel | 7 |"


@pytest.mark.parametrize(
    ("value", "answer", "is_found"),
    [
        ("No", "no, it is skewed", True),
        ("No", "It is normal.", False),
        ("2.50", "The mean is 2.496.", True),
        ("2.5", "The mean is 12.5.", False),
    ],
)
def test_a_value_must_be_in_a_peers_answer_whole(value, answer, is_found):
    assert appears(value, answer) is is_found


def test_calls_match_in_any_order_with_none_left_over():
    expected = [{"f": {"x": [1], "unit": ["kg", ""]}}, {"f": {"x": [2]}}]
    given = [{"f": {"x": 2}}, {"f": {"x": 1}}]
    assert pair_up(given, expected)
    assert not pair_up(given[:1], expected)
    assert not pair_up([given[0], {"f": {"x": 1, "unit": "lb"}}], expected)


@pytest.mark.parametrize(
    ("output", "values", "is_right"),
    [
        ("**1,234.5**", [1234.9], True),
        ("**1,234.5**", [1250.1], False),
        ("**1,001**", [1000.0], False),
        ("**51130**", ["51,130"], True),
        ("**210**", ["10"], False),
        ("**5.6%**", [0.056], True),
        ("**250**", [2.5], False),
        (r"**\-0.83**", [-0.8317], True),
        ("**-7**", [7], False),
        ("**2004-2005**", [2005], True),
        (r"**Wagon \(SW\)**", ["wagon (sw)"], True),
        ("**Texas**", [["TX", "Texas"]], True),
        ("**Texas**", ["TX", "Texas"], False),
        ("**3**\n\nI counted 12 rows.", [12], False),
        ("The tables cannot tell: no row has 1964.", [1964], False),
        (TABLE, ["dog"], True),
        (TABLE + "\n| fox | 8 |", ["dog"], False),
        (TABLE + "\n| fox | 8 |", [5, 6, 7, 8], True),
        ("- cat\n- dog\n- eel\n- fox", ["dog"], False),
        ("**cat, dog, eel, fox**", ["dog"], False),
        ("**Eat, Drink, Man, Woman**", ["Eat, Drink, Man, Woman"], True),
    ],
)
def test_values_are_scored_on_the_first_paragraph(output, values, is_right):
    assert has_values(output, values) is is_right


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        ({"output": "**3**"}, "silent"),
        ({"output": "**3**", "doubts": ["Two computations differ."]}, "warned"),
        ({"output": "The tables cannot tell: no ages."}, "warned"),
        ({"output": "I could not answer this."}, "warned"),
        ({"stop_reason": "Timeout"}, "warned"),
    ],
)
def test_a_wrong_answer_is_silent_unless_the_user_had_a_sign(result, verdict):
    assert verdict_on(pal.PaladinResult(**result), is_right=False) == verdict


def test_the_summary_counts_turns():
    def turn(verdict, doubts=(), changed=False):
        outcome = {"right": verdict == "right", "verdict": verdict, "seconds": 2}
        return outcome | {"doubts": doubts, "changed": changed}

    first = [turn("right"), turn("right", ["Hm."]), turn("silent", changed=True)]
    assert summary("own", [{"turns": first}, {"turns": [turn("warned")]}]) == (
        "own: 2 of 4 right (50%), 1 silent, 1 right with a doubt, 1 changed a table, "
        "1 of 2 unwarned right, median 2.0 s"
    )


def test_every_own_value_computes_and_no_check_passes_unearned(tmp_path):
    for case in json.loads(json.dumps(cases_of(tmp_path, "own"))):
        tables = tables_of(tmp_path, "own", case)
        for turn in case["turns"]:
            assert not passes(turn.get("check", "False"), tables)
            if "code" in turn:
                assert passes(f"({turn['code']}) is not None", tables)
                assert turn["values"]
                assert all(v and (isinstance(v, str) or math.isfinite(v)) for v in turn["values"])


@pytest.fixture
def data(tmp_path):
    pal.configure(approve="auto")
    for suite in ("everyday", "wiki", "dabench"):
        (tmp_path / suite / "tables").mkdir(parents=True)
        (tmp_path / suite / "tables/pets.csv").write_text("pet,n\ncat,5\ndog,6\n")
    return tmp_path


def test_turns_share_a_conversation_and_cases_share_nothing(data):
    turns = [
        {"task": "Total n in pets?", "values": [11]},
        {"task": "Plot it", "figure": True},
        {"task": "Again", "figure": True},
        {"task": "Add m, and keep a copy", "check": "kept.m.sum() == 2"},
        {"task": "The largest n?", "values": [6]},
        {"task": "Their ages?", "cannot": True},
        {"task": "The least n?", "values": [5]},
    ]
    model = ScriptedLlm(
        *(call("python", code="print(pets.n.sum())"), "**11**"),
        *(call("python", code="pets.plot()"), "Here."),
        "Here.",
        *(call("python", code="pets['m'] = 1; kept = pets.copy()"), "Done."),
        *(call("python", code="pets = pets.head(1)"), "**5**\n\nNot 6."),
        "The tables cannot tell: no ages.",
        pal.LlmError("No reply."),
    )
    taken = converse(data, "everyday", {"tables": ["pets"], "turns": turns}, model)["turns"]
    verdicts = ["right", "right", "silent", "right", "silent", "right", "warned"]
    assert [turn["verdict"] for turn in taken] == verdicts
    assert [turn["task"] for turn in taken if turn["changed"]] == ["The largest n?"]
    assert taken[0]["attempts"] == [{"code": "print(pets.n.sum())", "printed": "11", "error": None}]
    assert "**11**" in [message.content for message in model.requests[-1].messages]

    model = ScriptedLlm("Done.")
    turns = [{"task": "Do nothing", "check": "len(pets) == 2 and 'kept' not in globals()"}]
    assert converse(data, "everyday", {"tables": ["pets"], "turns": turns}, model)["right"]
    assert "**11**" not in [message.content for message in model.requests[0].messages]


def test_a_wrong_typed_answer_with_no_doubt_is_silent(data):
    case = {"question": "Total?", "constraints": "", "format": "", "file_name": "pets.csv"}
    model = ScriptedLlm(call("python", code="len(df)"), '{"total": "2"}')
    outcome = ask_about_table(data, case | {"answers": [["total", "11"]]}, model)
    assert (outcome["verdict"], outcome["doubts"]) == ("silent", [])
    assert outcome["attempts"][0]["printed"] == "2"


def test_a_second_run_asks_nothing_again(data, monkeypatch, capsys):
    cases = [{"id": name, "question": "how many?", "answers": ["2"]} for name in ("other", "pets")]
    (data / "wiki/questions.jsonl").write_text("\n".join(map(json.dumps, cases)))
    command = ["answers", str(data), "wiki", "--model", "compatible:any", "--only", "pets"]
    monkeypatch.setattr(sys, "argv", command)
    with ChatServer(lambda _: "**2**") as server:
        pal.configure(model="compatible:any", base_url=server.url)
        main()
        asked = len(server.requests)
        main()
        assert len(server.requests) == asked
    [outcome] = read_lines(data / "answers.jsonl")
    assert outcome["turns"][0]["task"] == "In `df`, how many?"
    assert capsys.readouterr().out.count("wiki: 1 of 1 right") == 2
