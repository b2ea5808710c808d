import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.support.descriptions import sent, text_of

DAYS = pd.date_range("2021-03-04", periods=100)
PAIRS = pd.MultiIndex.from_product([["north", "south"], DAYS], names=["side", None])
SIZES = ["Small", "Big", "Huge", "Vast", "Unused"]


@pytest.mark.parametrize(
    ("value", "parts"),
    [
        (pd.Series(1, DAYS), ["from 2021-03-04 00:00:00 to 2021-06-11", "frequency D"]),
        (pd.Series(1, DAYS[[5, 99, 0, 7]]), ["from 2021-03-04 00:00:00 to 2021-06-11"]),
        (pd.Series(1, [None, *DAYS.date]), ["from 2021-03-04 to 2021-06-11"]),
        (pd.Series(1, DAYS.to_period("M")), ["from 2021-03 to 2021-06"]),
        (pd.DataFrame({"a": 1}, PAIRS), ["'north', 'south'", "to 2021-06-11"]),
        (pd.DataFrame({"a": 1}, PAIRS)[100:], ["1 distinct value: 'south'"]),
        (pd.Series(1, ["mean", "std"]), ["'mean', 'std'"]),
        (pd.Series(pd.Categorical(["Big"], SIZES, ordered=True)), ["in order: 'Small', 'Big'"]),
        (pd.DataFrame({"a": pd.Categorical(range(900))}), ["28, 29, and 870 more"]),
        (pl.Series(["Big"], dtype=pl.Enum(SIZES)), ["'Vast', 'Unused'"]),
        (pl.LazyFrame(schema={"a": pl.Enum(SIZES)}), ["'Vast', 'Unused'"]),
        (pl.Series(SIZES, dtype=pl.Categorical), ["5 categories: 'Small'"]),
    ],
)
def test_index_values_and_categories_are_given_except_in_a_schema(value, parts):
    schema = str(sent("`v`", share="schema", variables={"v": value}))
    for part in parts:
        assert part in text_of(value)
        assert part not in schema


def test_what_is_known_only_from_the_top_of_a_long_frame_says_so():
    hours = pd.date_range("2000", periods=60_000, freq="h")
    assert f"to {hours[-1]}, frequency h" in text_of(pd.Series(1, hours))
    text = text_of(pd.Series(1, pd.MultiIndex.from_product([["a", "b"], hours])))
    assert "in the first 50000 rows, 1 distinct value: 'a'. In the last row: 'b'" in text
    assert f"In the last row: '{hours[-1]}'" in text


@pytest.mark.parametrize("index", [DAYS[:0], pd.DatetimeIndex([None]), PAIRS[:0]])
def test_an_index_with_no_values_has_no_range(index):
    assert text_of(pd.Series(1, index)).endswith("0 distinct values: none")


def test_categories_give_way_to_columns_within_the_budget():
    names = [f"category number {n}" for n in range(40)]
    text = text_of(pd.DataFrame({n: pd.Categorical(names) for n in range(12)}, DAYS[:40]))
    assert len(text) <= 2500
    assert "- 11 (category): 40 categories" in text
    assert "from 2021-03-04" in text


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (pd.Series([40012345, None]), ": 40012345.0"),
        (pl.Series([1234567.891, None]), ": 1234567.891"),
        (pd.Series([2**53 - 1, None]), ": 9007199254740991.0"),
        (pd.Series([2**63 - 1, None], dtype="Int64"), ": 9223372036854775807"),
        (pd.Series([0.1 + 0.2, 1 / 3]), ": 0.3, 0.3333333333333333"),
        (pd.Series([1.0000001, 1.0000002]), ": 1.0000001, 1.0000002"),
        (pd.Series([0.1, 123456792], dtype="float32"), ": 0.1, 123456792.0"),
        (pl.Series([0.1], dtype=pl.Float32), ": 0.1"),
        (pd.Series(1, np.float32([0.1, 0.7])), ": 0.1, 0.7"),
        (pd.Series(1, [40012345.0]), ": 40012345.0"),
        (pd.DataFrame({40012345.5: [1]}), "- 40012345.5 (int64): 1"),
        (pl.Series([[0.1, 40012345.5]]), ": '[0.1, 40012345.5]'"),
        (pl.Series(["12345678901234567890.12"]).str.to_decimal(scale=2), "1234567890.12'"),
        (np.array([40012345, np.nan]), ": 40012345.0, 'nan'"),
        (np.float32(0.1), ": 0.1"),
    ],
)
def test_a_number_is_neither_rounded_nor_given_digits_that_it_lacks(value, shown):
    assert text_of(value).endswith(shown)
