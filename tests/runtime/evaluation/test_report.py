"""What `evaluate` and `compare` make of maps."""

import dataclasses
import datetime
import json
from decimal import Decimal

import numpy
import pandas
import polars
import pytest

import paladin_nb as pal
from tests.support.maps import agent, answering

GOLD = ["cat", " Dog ", "dog", "dog", None, "", "cat"]
ANSWERS = ["CAT ", "dog", "cat", None, "cat", None, "cat"]


@pytest.fixture(params=[pandas, polars])
def library(request):
    return request.param


def mapped(library, answers=ANSWERS, gold=GOLD, **options):
    llm = answering(lambda text: answers[int(text)] or pal.LlmError("Down."))
    frame = library.DataFrame({"n": range(len(gold)), "gold": gold})
    return pal.map_rows(agent(llm), frame, "{n}", **options)


def test_unknown_rows_are_not_scored_and_a_failed_one_is_wrong(library):
    report = pal.evaluate(mapped(library), expect="gold")
    assert (report.accuracy, report.scored, report.failed, report.rows) == (0.6, 5, 1, 7)
    assert report.confusion.to_dict("index") == {
        "cat": {"cat": 2, "Dog": 0, "(failed)": 0},
        "Dog": {"cat": 1, "Dog": 1, "(failed)": 1},
    }
    assert type(report.mistakes) is library.DataFrame
    assert report.mistakes["n"].to_list() == [2, 3]
    assert report.tokens_per_row == pytest.approx(10 / 7)
    assert "60.0% right (3 of 5 known rows; 95% interval 23.1% to 88.2%), 1 failed" in repr(report)
    assert "random sample" in repr(report.shares)


@pytest.mark.parametrize(
    ("known", "answer", "is_right"),
    [
        (4.0, "4", True),
        ("4", 4, True),
        ("007", "7", False),
        (True, "true", True),
        (0, False, True),
        (0, "nan", False),
        (2**60 + 1, str(2**60), False),
        (Decimal("19.99"), 19.99, True),
        (numpy.float32(19.99), 19.99, True),
        ("Cafe\u0301", "CAFÉ", True),
        ("cafe", "café", False),
        ("2024-02-29", datetime.date(2024, 2, 29), True),
        (datetime.date(2024, 2, 29), datetime.datetime(2024, 2, 29), True),
        (datetime.datetime(2024, 1, 2, 10, 30), "2024-01-02T10:30:00", True),
        (["A", "b"], ["a", "B "], True),
        (["a", "b"], ["b", "a"], False),
        ({"city": "Faro"}, {"city": "faro"}, True),
    ],
)
def test_values_are_compared_whatever_type_their_column_gave_them(library, known, answer, is_right):
    frame = library.DataFrame({"gold": [known], "label": [answer]})
    report = pal.evaluate(frame, "gold", "label")
    assert (report.scored, report.accuracy) == (1, is_right)
    assert report.confusion.to_numpy().sum() == 1


def test_a_scorer_sees_only_rows_that_have_both_answers(library):
    seen = []
    report = pal.evaluate(mapped(library), "gold", scorer=lambda *pair: not seen.append(pair))
    assert seen == [("CAT ", "cat"), ("dog", " Dog "), ("cat", "dog"), ("cat", "cat")]
    assert report.accuracy == 0.8


@dataclasses.dataclass
class Label:
    label: str


@dataclasses.dataclass
class Two:
    label: str
    sure: bool


def test_the_answer_column_is_found_in_a_copy_and_its_errors_in_a_saved_frame(new_script):
    replies = [each and json.dumps({"label": each, "sure": True}) for each in ANSWERS]
    one = mapped(pandas, replies, output=Label, prefix="a_")
    assert pal.evaluate(one.assign(extra=1)[::-1], "gold").accuracy == 0.6
    two = mapped(pandas, replies, output=Two)
    with pytest.raises(pal.ConfigurationError, match="one of 'label', 'sure'"):
        pal.evaluate(two, "gold")
    one.to_csv("one.csv"), mapped(pandas).to_csv("text.csv")
    new_script()
    assert pal.evaluate(pandas.read_csv("one.csv"), "gold", "a_label").failed == 1
    assert pal.evaluate(polars.read_csv("text.csv"), "gold").failed == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expect": "Gld"}, "Did you mean 'gold'"),
        ({"expect": ["cat"]}, "takes a column's name"),
        ({"column": "gold"}, "always agree"),
        ({"expect": "nothing"}, "No row has a known answer"),
        ({"scorer": lambda answer, known: 0.1}, "True or False, and on row 0 gave 0.1"),
        ({"scorer": lambda answer, known: None}, "True or False"),
        ({"scorer": "exact"}, "must be a function"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(pal.ConfigurationError, match=message):
        pal.evaluate(mapped(pandas).assign(nothing=numpy.nan), **{"expect": "gold", **options})


def test_answers_that_are_no_label_and_known_rows_that_are_no_sample_are_doubts():
    frame = pandas.DataFrame({"output": ["spam"] * 30 + ["ham"] * 470, "error": None})
    [doubt] = pal.evaluate(frame.assign(gold=frame.output[:60]), "gold").doubts
    assert "do not look like a random sample" in doubt
    [doubt] = pal.evaluate(frame.assign(gold="Ham."), "gold").doubts
    assert "none of the known labels" in doubt


def test_a_map_that_stopped_after_its_known_rows_is_a_doubt():
    frame = mapped(pandas, ["a", "b"] * 20 + [None] * 160, ["a", "b"] * 15 + [None] * 170)
    assert "random sample" in pal.evaluate(frame, "gold").doubts[0]


def test_a_column_made_from_the_answers_is_neither_failed_nor_taken_for_an_input():
    def cleaned(*answers):
        frame = pandas.DataFrame({"n": [0, 1], "gold": "a", "error": "the user's own"})
        out = pal.map_rows(agent(answering(lambda n: answers[int(n)])), frame, "{n}", prefix="m_")
        return out.assign(clean=out.m_output.str.rstrip("."))

    both = pal.compare({"x": cleaned("a.", "a."), "y": cleaned("a", "b")}, "gold", "clean")
    assert [each.accuracy for each in both.reports.values()] == [1, 0.5]


def test_a_comparison_gives_each_report_and_the_rows_on_which_they_differ(library):
    other = mapped(polars, ["dog", "dog", "dog", "dog", "dog", "dog", "cat"])
    both = pal.compare({"short": mapped(library), "n": other}, expect="gold")
    assert [each.accuracy for each in both.reports.values()] == [0.6, 0.8]
    assert both.p_value == 1
    assert [*both.disagreements.columns] == ["n", "gold", "short", "n_"]
    assert both.disagreements["short"].to_list()[:2] == ["CAT ", "cat"]
    assert both.disagreements["n"].to_list() == [0, 2, 3]
    assert "could be chance (p = 1.000). Only n is right on 2 rows, and only short on 1" in repr(
        both
    )


def test_every_count_in_a_sentence_has_a_thousands_separator():
    frame = pandas.DataFrame({"gold": ["a"] * 2300})
    maps = {
        "x": frame.assign(label=["a"] * 1200 + ["b"] * 1100),
        "y": frame.assign(label=["b"] * 1200 + ["a"] * 1100),
    }
    text = repr(pal.compare(maps, "gold", "label"))
    assert "1,200 of 2,300 known rows" in text
    assert "In 1,100 scored rows the answer is none of the known labels" in text
    assert "Only x is right on 1,200 rows, and only y on 1,100." in text


def test_three_maps_are_corrected_for_their_three_pairs():
    frame = pandas.DataFrame({"gold": ["a"] * 6})
    maps = {name: frame.assign(label=name) for name in "abc"}
    assert pal.compare(maps, "gold", "label").p_value == pytest.approx(3 * 2 / 2**6)
    del maps["c"]
    assert "a is better than b, and that is unlikely to be" in repr(
        pal.compare(maps, "gold", "label")
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[:-1], "one has 7 and the other 6"),
        (lambda frame: frame.iloc[[0, 1, 3, 2, 4, 5, 6]], "row 2 differs in 'n'"),
        (lambda frame: frame.assign(gold="cat"), "row 1 differs in 'gold'"),
        (lambda frame: frame.drop(columns="n").set_axis(range(1, 8)), "indexes differ"),
    ],
)
def test_maps_of_different_rows_are_refused(change, message):
    frame = mapped(pandas)
    with pytest.raises(
        pal.ConfigurationError, match=f"a and b are not maps of the same.*{message}"
    ):
        pal.compare({"a": frame, "b": change(frame)}, "gold")
