"""Columns as people save them, and the line of pandas that is shown for each."""

import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from paladin_nb.adapters.llm.local.analysis.tidying import has_totals_row, read_column


def read(*values):
    column = pd.Series(values)
    reading = read_column(column)
    shown = eval((reading.code or "{}").replace("{}", "column"), {"pd": pd, "column": column})
    assert [*shown.dropna()] == [*reading.values.dropna()]
    return reading


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (["$1,200.50", "$3", "($45)"], [1200.5, 3, -45]),
        (["1.200,50 €", "3,10 €", "-7 €"], [1200.5, 3.1, -7]),
        (["12%", " 7.5% ", "100%"], [12, 7.5, 100]),
        (["1 200", "15", "3 000 000"], [1200, 15, 3e6]),
        (["$1.5M", "$20k", "$7"], [1.5e6, 2e4, 7]),
        (["12 kg", "7.5 kg"], [12, 7.5]),
        (["1st", "22nd", "3rd"], [1, 22, 3]),
        (["1,204[2]", "98*", "7 (est.)"], [1204, 98, 7]),
    ],
)
def test_numbers_held_as_text(texts, numbers):
    reading = read(*texts)
    assert ([*reading.values], reading.lost, reading.doubt) == (numbers, (), "")


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=8), st.sampled_from("$£ "))
def test_any_amount_comes_back(cents, sign):
    reading = read(*(f"{sign}{each / 100:,.2f}" for each in cents))
    assert [*reading.values] == [each / 100 for each in cents]


@pytest.mark.parametrize(
    "texts", [["00123", "45678"], ["A1", "B2"], ["2-1", "0-3"], ["1234567890123456789", "1"]]
)
def test_codes_stay_text(texts):
    assert [*read(*texts).values] == texts


def test_another_unit_is_not_added_in():
    assert read("1 kg", "2 kg", "3 kg", "500 g", "n/a").lost == ("500 g", "n/a")


@pytest.mark.parametrize(
    ("texts", "is_doubted"),
    [
        (["2024-03-04", "2024-05-13"], False),
        (["04/03/2024", "13/05/2024"], False),
        (["Mar 4 2024", "2024-05-13"], False),
        (["03/04/2024", "05/12/2024"], True),
    ],
)
def test_dates_are_a_doubt_only_if_they_can_be_read_two_ways(texts, is_doubted):
    reading = read(*texts)
    assert (reading.values[0], bool(reading.doubt)) == (pd.Timestamp("2024-03-04"), is_doubted)


def test_spellings_become_the_commonest():
    assert {*read("Dog", " dog", "Dog", "DOG ", "Cat", "Cat").values} == {"Dog", "Cat"}


def test_a_row_of_totals_is_found():
    names, sums = pd.Series(["a", "b", "Total"]), pd.Series([1, 2, 3])
    assert has_totals_row([names, sums])
    assert not has_totals_row([pd.Series(["a", "b", "c"]), sums])
