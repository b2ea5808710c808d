import pandas as pd
import polars as pl
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import results_seen, run_code, scripted


@pytest.fixture(autouse=True)
def birds(namespace):
    namespace["birds"] = pd.DataFrame({"kind": ["a", "b"], "mass_g": [1.0, 4.0]})


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("print('mean:')\nbirds.mass_g.mean()", "mean:\n2.5"),
        ("result = birds.mass_g.max()", "4.0"),
        ("{'n': birds.mass_g.count()}", "{'n': 2}"),
        ("import math", "Done. There was no output."),
        ("def f(): return birds.shape\nf()", "(2, 2)"),
        ("import warnings; warnings.warn('careful')", "UserWarning: careful"),
    ],
)
def test_it_returns_prints_and_the_last_value(code, text):
    assert run_code(code) == text


def test_it_binds_in_the_namespace_and_says_when_it_replaces_the_user_s_variable(namespace):
    assert "replaced" not in run_code("total = 1") + run_code("total = 2")
    assert namespace["total"] == 2
    assert "replaced the user's variable `birds`" in run_code("birds = birds.head(1)")


def test_a_syntax_error_anywhere_runs_nothing(namespace):
    assert "SyntaxError" in run_code("ran = True\nreturn 1")
    assert "ran" not in namespace


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("birds['mass']", "`birds` has a column 'mass_g'"),
        ("birds.groupby('kind')['Mass_G'].mean()", "`birds` has a column 'mass_g'"),
        ("birds['zzz']", "are ['kind', 'mass_g']"),
        ("fast['mass']", "`fast` has a column 'mass_g'"),
        ("bird.shape", "there is a variable `birds`"),
        ("df.shape", "there is a variable `birds`"),
        ("open('data.csv')", "already loaded as `birds`, `fast`"),
        ("a = 1\nb = a / 0", "line 2: b = a / 0"),
    ],
)
def test_an_error_comes_with_a_hint(code, hint, namespace):
    namespace["fast"] = pl.DataFrame({"mass_g": [1]})
    assert hint in run_code(code)


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("exit()", "SystemExit"),
        ("import sys; sys.exit(3)", "SystemExit: 3"),
        ("input('?')", "input() cannot"),
    ],
)
def test_exit_and_input_are_errors_for_the_model(code, error):
    assert error in run_code(code)


def test_a_figure_is_captured_once_and_closed_and_the_user_s_is_left_alone():
    import matplotlib.pyplot as plt

    theirs = plt.figure()
    agent = scripted(call("python", code="birds.plot()"), "ok", tools=["python"])
    pal.run(agent, "Go")
    [message] = results_seen(agent)
    assert (len(message.images), message.content) == (1, "[A figure was shown to the user.]")
    assert plt.get_fignums() == [theirs.number]
    plt.close(theirs)


def test_endless_printing_is_bounded():
    assert "2,000,002 more characters were printed" in run_code("print('x' * 3_000_001)")
