"""An export, run with only the user's own variables, leaves what the run left."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import scripted, typing_in

USERS = """
import numpy as np, pandas as pd, polars as pl
df = pd.DataFrame({"a": [1, 2, 3], "b": [4.0, None, 6.0]})
big = pd.DataFrame({"a": range(200_000)})
polar = pl.DataFrame({"a": [1, 2]})
items, total, grid = [1, 2, 0, 4], 0, [[0], [0]]
def spoil(data):
    data["a"] = -1
    raise ValueError("Too late.")
def mean_of(data, name):
    return data[name].mean()
"""


@pytest.fixture
def namespace(namespace):
    namespace["__name__"] = "__main__"
    exec(USERS, namespace)
    return namespace


def ask(*codes, question="Go.", **options):
    steps = (call("python", code=code) for code in codes)
    return pal.run(scripted(*steps, "Done.", tools=["python"]), question, **options)


def run_fresh(source, users=""):
    fresh = {"__name__": "__main__"}
    exec(USERS + users, fresh)
    exec(source, fresh)
    return fresh


def data_in(namespace):
    kinds = int | float | str | list | dict | tuple | np.generic | np.ndarray | pd.DataFrame
    return {n: repr(v) for n, v in namespace.items() if isinstance(v, kinds) and n[:2] != "__"}


@pytest.mark.parametrize(
    "codes",
    [
        ["for i in items:\n    total += 8 // i", "n = total * 2"],
        ["while True:\n    total += 8 // items.pop()"],
        ["with open('f', 'w') as f:\n    n = 1\n    oops"],
        ["try:\n    n = 1\n    oops\nfinally:\n    m = 2"],
        ["if items:\n    text = '''a\n  b'''\n    df['nope']"],
        ["spoil(df)"],
        ["spoil(big)"],
        ["def f():\n    items.append(5)\n    1 / 0", "f()"],
        ["def f():\n    global total\n    total = 5\n    1 / 0", "n = f()"],
        ["seen = []", "n = [seen.append(8 // i) for i in items]"],
        ["n = [last := 8 // i for i in items]"],
        ["n, (m, k) = 1, 2"],
        ["items[0], grid[5] = 7, 8"],
        ["n = grid[5] = 7"],
        ["from math import pi, nope", "n = pi"],
        ["import json, nope", "n = json.dumps(1)"],
        ["n = items.pop() + oops"],
        ["items += (8 // i for i in [1, 0])"],
        ["grid[0].append(1) or oops"],
        ["del total, oops"],
        ["it = iter(items)", "next(it) + oops", "n = next(it)"],
        ["it = (i for i in items)", "next(it) + oops", "n = next(it)"],
        ["rng = np.random.default_rng(0)", "rng.random() + oops", "n = rng.random()"],
        ["np.random.seed(0)", "np.random.rand() + oops", "n = np.random.rand()"],
        ["class C:\n  n = 0\n  def f(s):\n    C.n += 1\n    oops", "C().f()", "n = C.n"],
        ["class Odd(Exception): pass", "for n in items:\n    raise Odd"],
        ["for n in items:\n    raise SystemExit"],
        ["np.random.seed(0)", "df.sample(2)['nope']", "n = np.random.rand()"],
        ["n = 1", "from __future__ import annotations\ndef f(x: Nope): pass"],
    ],
    ids=" | ".join,
)
def test_a_statement_that_had_an_effect_before_it_failed_has_it_again(namespace, codes):
    assert data_in(run_fresh(pal.export(ask(*codes)))) == data_in(namespace)


@pytest.mark.parametrize(
    "code",
    [
        "nope",
        "df['nope'].mean()",
        "df['c'] = df['nope'] * 2",
        "big['c'] = big.groupby('nope').a.sum()",
        "df.drop(columns='nope', inplace=True)",
        "polar.sort('nope')",
        "mean_of(df, 'nope')",
        "items.append(nope)",
        "total += nope",
        "[df['nope'] for i in items]",
        "for i in df['nope']:\n    total += i",
        "import nope",
        "nope(",
    ],
)
def test_a_statement_that_failed_with_no_effect_is_left_out(namespace, code):
    assert pal.export(ask(code)) == "# Question: Go.\n\n# Answer: Done.\n"


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (["import math", "k = 2", "def f(x):\n    return math.sqrt(x) * k"], "n = f(4)"),
        (["def f():\n    return k", "k = 2", "k = 3"], "n = f()"),
        (["class C:\n    def f(self):\n        return k", "c = C()", "k = 2"], "n = c.f()"),
        (["fs = {'a': lambda: k}", "k = 2"], "n = fs['a']()"),
        (["df['c'] = df.a * 2", "df.dropna(inplace=True)"], "n = df.c.sum()"),
        (["big.loc[7, 'a'] = -5"], "n = big.a.sum()"),
        (["for part in [big]:\n    part['a'] = 1"], "n = big.a.sum()"),
        (["df = df.dropna()", "df = df.head(1)"], "n = len(df)"),
        (["same = items", "same.append(9)"], "n = sum(items)"),
        (["row = grid[0]", "row[0] = 3", "row = None"], "n = grid[0][0]"),
        (["parts = [df]", "parts[0]['a'] = 0"], "n = df.a.sum()"),
        (["a = np.zeros(3)", "v = a[:2]", "v += 1"], "n = a.sum()"),
        (["a = np.zeros(3)", "np.add(a, 1, out=a)"], "n = a.sum()"),
        (["from heapq import heappush", "heappush(items, -1)"], "n = items[0]"),
        (["for i in items:\n    total += 8 // i"], "n = total"),
        (["spoil(df)"], "n = df.a.sum()"),
        (["k = 1", "if total:\n    k = 2"], "n = k"),
        (["least = 1"], "n = len(df.query('a > @least'))"),
        (["np.random.seed(1)", "np.random.rand()"], "n = np.random.rand()"),
        (["from collections import Counter", "c = Counter()", "c.subtract('a')"], "n = c['a']"),
        (["from math import *"], "n = tau"),
        (
            ["from statsmodels.formula.api import ols", "from numpy import log", "k = df.a**2"],
            "n = ols('k ~ log(a)', df).fit().rsquared",
        ),
    ],
    ids=str,
)
def test_a_follow_up_has_the_earlier_code_that_it_needs_and_no_other(namespace, earlier, later):
    for code in earlier:
        ask(code, question="Prepare.")
        ask(
            "print(df.describe(), len(items), big.a.sum())\nother = mean_of(df, 'a')\n"
            "for x in np.sort([2, 1]):\n    print(x)",
            question="Unrelated.",
        )
    source = pal.export(ask(f"{later}\nfor x in [1]:\n    m = [other for other in [x]]"))
    assert run_fresh(source)["n"] == namespace["n"]
    assert source.startswith("# From an earlier question: Prepare.\n")
    assert "Unrelated" not in source
    assert "Warning" not in source


@pytest.mark.parametrize(
    "drawing",
    [
        "fig, ax = plt.subplots()\nax.bar(['N', 'S'], [9, 1])",
        "fig, axes = plt.subplots(1, 2)\naxes[0].bar(['N', 'S'], [9, 1])",
        "fig, axes = plt.subplots(2, 2)\nfor ax in axes.flat:\n    ax.bar(['N', 'S'], [9, 1])",
        "fig = plt.figure()\nax = fig.add_subplot()\ndf.head(2).a.plot.bar(ax=ax)",
        "fig = plt.figure()\nplt.bar(['N', 'S'], [9, 1])",
        "axes = plt.subplots(2)[1]\naxes[0].bar(['N', 'S'], [9, 1])\nfig = axes[0].figure",
        "fig = plt.figure()\ndf.head(2).a.plot.bar()",
        "ax = df.head(1).a.plot.bar()\nplt.bar([5], [1])\nfig = ax.figure",
    ],
)
def test_a_follow_up_has_what_was_drawn_on_its_figure_and_no_other_chart(namespace, drawing):
    ask(f"import matplotlib.pyplot as plt\n{drawing}")
    ask("other, on = plt.subplots()\non.plot([1, 2])", question="Unrelated.")
    source = pal.export(ask("n = len(fig.axes[0].patches)"))
    fresh = run_fresh(source)
    fresh["plt"].close("all")
    assert fresh["n"] == namespace["n"] == 2
    assert "Unrelated" not in source


def test_a_setting_that_was_made_through_an_imported_function_is_kept(namespace):
    ask("from decimal import Decimal, getcontext\ngetcontext().prec = 3")
    source = pal.export(ask("n = str(Decimal(1) / 3)"))
    assert "getcontext().prec = 3" in source


def test_what_ran_after_a_run_is_no_part_of_its_export(namespace):
    ask("k = 1")
    result = ask("n = k")
    ask("k = 2")
    assert run_fresh(pal.export(result))["k"] == 1


def test_a_variable_that_the_user_has_rebound_stays_the_user_s(namespace):
    ask("k = [1]\nm = 2")
    exec("del k\nk = [5]", namespace)
    source = pal.export(ask("n = k[0] + m"))
    assert "k = [1]" not in source
    assert run_fresh(source, "k = [5]")["n"] == 7


def test_it_stays_the_user_s_though_other_earlier_code_needs_the_old_value(namespace):
    ask("k = 1\nm = k + 1")
    namespace["k"] = 5
    fresh = run_fresh(pal.export(ask("n = k + m")), "k = 5")
    assert data_in(fresh) == data_in(namespace)


@pytest.mark.parametrize("change", ["items = [9]", "items.append(9)", "del items", "made.pop()"])
def test_a_change_that_no_export_can_repeat_is_warned_of(namespace, change):
    ask("made = items * 2")
    exec(change, namespace)
    assert pal.export(ask("n = sum(made)")).startswith("# Warning: Code that is not here changed `")


def test_the_same_question_asked_twice_in_a_script_counts_twice(namespace):
    ask("total += 1")
    assert run_fresh(pal.export(ask("total += 1")))["total"] == 2


def test_a_run_with_variables_of_its_own_neither_needs_nor_gives_earlier_code(namespace):
    ask("k = 1")
    apart = ask("k += 1", variables={"k": 10})
    assert "k = 1" not in pal.export(apart)
    assert run_fresh(pal.export(ask("n = k")))["n"] == 1


@pytest.mark.parametrize("variables", [None, {"total": 10}])
def test_a_nested_run_counts_if_it_ran_on_the_same_variables(namespace, variables):
    def helper():
        return ask("total += 1", variables=variables).output

    agent = scripted(
        call("helper"), call("python", code="n = total"), "ok", tools=[helper, "python"]
    )
    assert data_in(run_fresh(pal.export(pal.run(agent, "Go.")))) == data_in(namespace)


def test_a_run_that_code_began_is_not_repeated_beside_that_code(namespace):
    namespace["helper"] = lambda: ask("total += 1")
    source = pal.export(ask("helper()"))
    assert namespace["total"] == 1
    assert run_fresh(source, "def helper():\n    global total\n    total += 1")["total"] == 1


def test_a_team_s_members_share_the_earlier_code(namespace):
    ask("k = 2")
    members = [
        scripted(call("python", code=code), "ok", name=name, tools=["python"])
        for name, code in [("one", "total += k"), ("two", "total *= k")]
    ]
    source = pal.export(pal.run(pal.Formation(members), "Go."))
    assert data_in(run_fresh(source)) == data_in(namespace)


def test_refused_code_is_never_exported(namespace):
    ask("k = 1")
    pal.configure(approve="ask")
    answers = iter(["n", "n", "y"])
    with typing_in(lambda: next(answers)):
        ask("k = 22")
        source = pal.export(ask("k = 33", "n = k"))
    assert run_fresh(source)["n"] == 1
    assert "22" not in source
    assert "33" not in source


def test_a_secret_in_earlier_code_is_hidden_and_the_reader_is_told(namespace, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", key := "k3y-9f8e7d6c5b4a39281706")
    ask(f"for got in [{key!r}]:\n    oops", question=f"Use {key}")
    source = pal.export(ask("n = len(got)"))
    assert key not in source
    assert "# A secret is hidden here." in source


def test_no_value_is_kept_alive(namespace):
    result = ask("made = [df.copy()]\nframe = made[0]", "for row in made:\n    spoil(row)")
    frame = weakref.ref(namespace["frame"])
    exec("del made, frame, row", namespace)
    gc.collect()
    assert frame() is None
    assert "spoil(row)" in pal.export(result)


def test_the_oldest_code_is_forgotten_and_an_export_says_so(namespace):
    ask("k = 1")
    ask("m = 2\n" * 5_000)
    source = pal.export(ask("n = k"))
    assert source.startswith("# Warning: The oldest code that wrote to `k` is no longer kept")


def test_a_long_expression_still_runs(namespace):
    ask("n = " + " + ".join(["total", "1"] * 400))
    assert namespace["n"] == 400


def test_a_result_can_still_be_pickled(namespace):
    ask("k = 1")
    assert "k = 1" in pal.export(pickle.loads(pickle.dumps(ask("n = k"))))
