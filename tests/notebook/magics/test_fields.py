import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.notebook.shell import analyst
from tests.support.pumping import find

as_text = find("as_text")
NUMBERS = [*range(7000, 7100)]
WIDE = {f"c{number}": [number] for number in NUMBERS}
LONG_TEXT = " ".join(map(str, NUMBERS))


@dataclass
class Holder:
    data: object


def told(shell, value):
    """The text that stands for the value, and the doubts."""
    agent = analyst("Done.")
    assert shell.run("%%paladin a --into r\n{t}", a=agent, t=value).error is None
    return agent.model.requests[0].turn[0].own_text, shell.variables["r"].doubts


@pytest.mark.parametrize(
    "value",
    [
        *(make(data) for make in (pd.DataFrame, pl.DataFrame) for data in ({"n": NUMBERS}, WIDE)),
        *(make(data) for make in (pd.Series, pl.Series) for data in (NUMBERS, [LONG_TEXT])),
        pd.Series([[*range(100), *NUMBERS]]),
        pl.Series([NUMBERS]),
        pd.Index([*NUMBERS, *range(100)]),
        pd.array([*NUMBERS, *range(100)]),
        np.arange(6000, 8000),
        NUMBERS,
        {"frame": pd.DataFrame({"n": NUMBERS})},
        [Holder(np.arange(6000, 8000))],
    ],
    ids=lambda value: type(value).__name__,
)
def test_all_of_a_value_is_sent(shell, value):
    text, doubts = told(shell, value)
    assert ([number for number in NUMBERS if str(number) not in text], doubts) == ([], [])


@pytest.mark.parametrize(
    "value",
    [
        pd.DataFrame({f"column {n}": ["wait...", "a"] * 30 for n in range(30)}),
        pd.Series([1.5, None]),
        pl.DataFrame({"a": ["wait…", "b"]}),
        np.arange(1000),
        ["wait...", np.float64(1), np.arange(3), range(10**9)],
        Holder("wait..."),
        "wait..." * 20_000,
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_was_never_cut_is_sent_as_older_records_have_it(shell, value):
    assert told(shell, value) == (as_text(value), [])


@pytest.mark.parametrize(
    ("value", "part"),
    [
        (pd.DataFrame({"n": range(100_000)}), "20 of its 100,000 rows."),
        (pd.DataFrame(np.ones((900, 40))), "20 of its 900 rows and 30 of its 40 columns."),
        (pl.DataFrame({"n": range(100_000)}), "10 of its 100,000 rows."),
        (pd.Series(["a" * 60_000]), "the start of its long values."),
        (np.zeros((1000, 1000)), "the first and the last few of its 1,000,000 values."),
        ([np.zeros(10**6)], "the start and the end of the frames and arrays in it."),
        (pl.LazyFrame({"n": [1]}), "the summary that a LazyFrame gives of itself."),
        (pd.DataFrame({"n": [1]}).style, "the name of an object, and not what it holds."),
    ],
    ids=range(8),
)
def test_a_value_that_cannot_be_sent_whole_is_a_doubt_that_says_what_was(shell, value, part):
    doubt = f"{{t}} could not be sent whole, so the model saw only {part}"
    assert told(shell, value) == (as_text(value), [doubt])


@pytest.mark.parametrize("kind", [pd.Series, pl.Series, np.array, lambda v: {"k": pd.Series(v)}])
@pytest.mark.parametrize("values", [[*range(100)], [4001234567.0, 4001234568.0, 0.125]])
def test_short_numbers_and_long_ones_all_go_in_with_their_digits(shell, kind, values):
    text, doubts = told(shell, kind(values))
    assert {*map(float, re.findall(r"\d+\.?\d*", text))} >= {*values}
    assert doubts == []


def test_a_system_prompt_with_a_cut_value_says_so(shell, capsys):
    shell.run("%%paladin define a\n{t}", t=np.zeros(10**6))
    assert "could not be sent whole" in capsys.readouterr().err
