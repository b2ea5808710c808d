import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import run_code, scripted


@pytest.fixture(autouse=True)
def data(namespace):
    def frame():
        return pd.DataFrame({"x": [3.0, None, 1.0], "y": ["a", "b", "c"]})

    exec("def tidy(): df.dropna(inplace=True)", namespace)
    namespace.update(
        df=frame(),
        frames={"old": frame()},
        fast=pl.DataFrame({"x": [3.0, None, float("nan")], "y": ["a", "b", "c"]}),
        lazy=pl.LazyFrame({"x": [1]}),
        series=pd.Series([1.0, None]),
        array=np.array([2.0, np.nan, 1.0]),
        names=["b", "a"],
        prices={"tea": 2},
        nested=pd.DataFrame({"v": [np.arange(2), [1], {"a": 1}]}),
    )


@pytest.mark.parametrize(
    ("code", "name", "how"),
    [
        ("df.dropna(inplace=True)", "df", "it had 3 rows and now has 2"),
        ("del df['x']", "df", "it lost the column 'x'"),
        ("df['z'] = 1", "df", "it gained the column 'z'"),
        ("df['x'] = df['x'].fillna(0)", "df", "the values or type of the column 'x' differ"),
        ("df['y'] = df['y'].astype('category')", "df", "the values or type of the column 'y'"),
        ("df.loc[0, 'y'] = 'q'", "df", "the values or type of the column 'y' differ"),
        ("df.sort_values('x', inplace=True)", "df", "its rows have another order or index"),
        ("df.columns = ['p', 'y']", "df", "it lost the column 'x'; it gained the column 'p'"),
        ("alias = df\nalias.pop('y')", "df", "it lost the column 'y'"),
        ("tidy()", "df", "it had 3 rows"),
        ("del df['x']\n1 / 0", "df", "it lost the column 'x'"),
        ("del frames['old']['x']", "frames['old']", "it lost the column 'x'"),
        ("fast.drop_in_place('x')", "fast", "it lost the column 'x'"),
        ("fast[0, 'x'] = 9.0", "fast", "the values or type of the column 'x' differ"),
        ("series.fillna(0, inplace=True)", "series", "its values differ"),
        ("series.name = 'q'", "series", "it, or its index, has another name"),
        ("df.index.name = 'k'", "df", "it, or its index, has another name"),
        ("array.sort()", "array", "its values differ"),
        ("names.append('c')", "names", "its size went from 2 to 3"),
        ("prices['tea'] = 3", "prices", "its values differ"),
    ],
)
def test_the_model_is_told_what_changed_and_how(code, name, how):
    assert f"The code changed `{name}` in place: {how}" in run_code(code)


@pytest.mark.parametrize(
    "code",
    [
        "df.dropna().describe()",
        "df.groupby('y').x.sum(); df.T; df.to_numpy()",
        "mine = df.copy()\nmine['z'] = 1",
        "df['x'] = df['x']",
        "fast.sort('x'); lazy.collect(); series.mean(); sorted(array); sorted(names); [*prices]",
        "nested.shape; frames['old'].head()",
    ],
)
def test_reading_raises_no_alarm(code):
    told = run_code(code)
    assert "Error" not in told
    assert "The code" not in told


def test_what_the_agent_made_is_its_own_to_change():
    run_code("mine = df.copy()")
    assert "The code" not in run_code("del mine['x']")


def test_a_script_s_reader_is_told_too(capsys):
    pal.run(scripted(call("python", code="del df['x']"), "ok", tools=["python"]), "Go")
    assert "The code changed `df` in place: it lost the column 'x'." in capsys.readouterr().err


@pytest.fixture
def large(namespace):
    namespace["large"] = pd.DataFrame(np.zeros((2_000_000, 5)), columns=[*"abcde"])
    return namespace["large"]


def test_a_large_frame_is_not_copied(large):
    run_code("1")
    tracemalloc.start()
    try:
        assert run_code("len(large)") == "2000000"
        assert tracemalloc.get_traced_memory()[1] < large.memory_usage().sum() / 3
    finally:
        tracemalloc.stop()


def test_a_write_to_a_large_frame_is_told_even_between_the_sampled_rows(large):
    assert "the column 'a' differ" in run_code("large['a'] += 1")
    assert "The code wrote to `large`" in run_code("large.loc[1, 'b'] = 5")
