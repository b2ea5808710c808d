"""What differs between two kernels on the same data never counts, and the data always does."""

import re
import time
from datetime import datetime
from itertools import count

import pandas as pd
import pytest

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.agents import run_code
from tests.support.kernel import Kernel
from tests.support.records import model, restart

SET_UP = """
%load_ext paladin_nb
import dataclasses, datetime, enum, logging, os, subprocess, sys, tempfile, time, warnings
import numpy as np, pandas as pd, polars as pl, statsmodels.formula.api as smf
from tqdm import tqdm
import paladin_nb as pal
from paladin_nb.testing import ScriptedLlm, call

Colour = enum.Enum("Colour", "RED GREEN BLUE PINK GREY")

@dataclasses.dataclass
class Found:
    names: set

def data(n):
    global names, frame, fit, number
    number, names = n, [*"abcdefghijklmnopqrstuvwx", f"z{n}"]
    frame = pl.DataFrame({"name": names * 2, "x": [*range(49), n]})
    fit = smf.ols("y ~ x", pd.DataFrame({"x": range(25), "y": [*range(24), n]})).fit()

def grouped():
    return frame.group_by("name").agg(pl.col("x").sum())

def distinct():
    return {"found": [Found(set(names))]}

def ask(step, is_live):
    llm = ScriptedLlm(*[step, "Seen."] * is_live, recorded=True)
    agent = pal.Paladin(system_prompt="Be brief.", model=llm, tools=["python", grouped, distinct])
    result = pal.run(agent, f"Look: {step.name} {step.arguments}", variables=None)
    assert [each.error for each in result.steps] == [None]
"""
NOISY = [
    "print(fit.summary())",
    "fit.summary()",
    "display(fit.summary().tables[0])",
    "print(fit.summary2())",
    "print(fit.summary().as_html(), fit.summary().as_latex(), fit.summary().as_csv())",
    "print(set(names))",
    "{n for n in names}",
    "print({'all': frozenset(names), 'pairs': [{(n, np.int64(1), None) for n in names}]})",
    "print({frozenset([a, b]) for a, b in zip(names, names[1:])})",
    'print({"it\'s, {odd}: " + n for n in names}, {*Colour})',
    "print({datetime.date(2020, 1, d + 1) for d in range(number, 20)})",
    "print(pd.DataFrame({'k': 1, 'n': names[-5:]}).groupby('k').n.agg(set))",
    "pd.DataFrame({'many': [set(names)], 'frozen': [frozenset(names[-3:])]})",
    "from sklearn import dummy, model_selection as ms\n"
    "print(ms.cross_validate(dummy.DummyRegressor(), [[0]] * 10, [*range(9), number]))",
    "print(frame.group_by('name').agg(pl.col('x').sum()))",
    "frame.lazy().group_by('name').len().sort('len').collect()",
    "for row in frame.group_by('name').sum().head(30).rows(): print(row)",
    "print(frame['name'].value_counts(), frame['name'].unique().to_list(), frame.unique())",
    "print(object(), lambda: 1, np.random.default_rng(0), map(str, []), (x for x in ()), number)",
    "print(pd.DataFrame({'o': [object(), Found.__init__], 'n': number}))",
    "%timeit -n 1 -r 1 sum(range(9))\nprint(number)",
    "for _ in tqdm(range(3)): time.sleep(0.1)\nprint(number, file=sys.stderr)",
    "for _ in tqdm(range(3), file=sys.stdout): time.sleep(0.1)\nprint(number)",
    "warnings.warn(f'{number} rows were dropped, see {tempfile.mkdtemp()}')",
    "warnings.warn(f'x{os.getpid()} will go', FutureWarning); warnings.warn(f'{number} are odd')",
    "print(f'{datetime.datetime.now()} I {number} rows took {time.time() % 1}s', file=sys.stderr)",
    "print(f'[{time.strftime(\"%X\")}] {tempfile.mkdtemp()}/in{number}.csv', file=sys.stderr)",
    "subprocess.run([sys.executable, '-c', '\\n' * (os.getpid() % 97) + "
    "f'import warnings; warnings.warn(\"{number} gaps\")']).returncode",
]
STEPS = [
    *(f"call('python', code={code!r})" for code in NOISY),
    "call('grouped')",
    "call('distinct')",
]


@pytest.fixture(scope="module")
def second_kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    settings = {"PALADIN_APPROVE": "auto", "PYTHONHASHSEED": 1, "TZ": "Etc/GMT+12"}
    with Kernel(folder, settings) as first:
        for cell in (SET_UP, "data(1)", *(f"ask({step}, True)" for step in STEPS)):
            assert first.run(cell).error is None, cell
    settings |= {"PALADIN_REPLAY": "strict", "PYTHONHASHSEED": 2, "TZ": "Etc/GMT-14"}
    with Kernel(folder, settings) as second:
        assert second.run(SET_UP).error is None
        yield second


@pytest.mark.parametrize("step", STEPS)
def test_noise_replays_under_another_seed_and_clock_and_the_data_still_counts(step, second_kernel):
    assert second_kernel.run(f"data(1); ask({step}, False)").error is None
    missed = second_kernel.run(f"data(2); ask({step}, False)").error
    assert re.match(r"ReplayMiss: .*step 2 .* the result of \w+ changed", missed)


@pytest.mark.parametrize(
    ("code", "then", "now"),
    [
        ("print(v)", "fault at 0xDEADBEEF01", "fault at 0xDEADBEEF02"),
        ("print(v)", "segfault at 0x7ffd5e8a1c40, core 1", "segfault at 0x7ffd5e8a1c48, core 1"),
        ("print(v)", "<Error: fault at 0xDEADBEEF01>", "<Error: fault at 0xDEADBEEF02>"),
        ("print(v)", "<NA> trap at 0x00400010; ok", "<NA> trap at 0x00400018; ok"),
        ("raise ValueError(v)", "fault at 0xDEADBEEF00", "fault at 0xDEADBEEF08"),
        ("[v]", "fault at 0xDEADBEEF01", "fault at 0xDEADBEEF02"),
        ("print(v)", "Model: T\nDate: 2024-01-05 10:00", "Model: T\nDate: 2024-01-06 10:00"),
        (
            "print(v)",
            "Date: Mon, 01 Jan 2024\nTime: 10:00:00",
            "Date: Mon, 01 Jan 2024\nTime: 11:00:00",
        ),
        ("print(v)", f"{datetime.now():%F} 10:00:00", f"{datetime.now():%F} 10:00:01"),
        ("print(v)", ["a", "b"], ["b", "a"]),
        ("print(v)", {"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ("print(v)", "{Ann, Bo}", "{Bo, Ann}"),
        ("print(v)", "{2, 1}", "{1, 2}"),
        ("print(v)", {("a", "b"), ("c", "d")}, {("b", "a"), ("c", "d")}),
        (
            "print(pl.DataFrame(v).sort('x').select('n'))",
            *({"n": [*"ab"], "x": x} for x in ([1, 2], [2, 1])),
        ),
        (
            "print(pl.DataFrame(v).group_by('n').sum().sort('x')['n'])",
            *({"n": [*"ab"], "x": x} for x in ([1, 2], [2, 1])),
        ),
        ("np.zeros(v)", 5000, 5001),
        ("warnings.warn(v)", "3 rows dropped", "4 rows dropped"),
        ("warnings.warn(v)", "product A is deprecated", "product B is deprecated"),
        ("warnings.warn(v)", "A delivery took 3 min", "A delivery took 93 min"),
        ("warnings.warn(v)", "The race took 58 s", "The race took 59 s"),
        ("warnings.warn(v)", "Skipping line 3", "Skipping line 4"),
        ("_ = np.log(np.array([v])) * 0; None", 1.0, -1.0),
        (
            "print(v, file=sys.stderr)",
            "2024-01-05 10:00:00 is missing",
            "2024-01-05 11:00:00 is missing",
        ),
        ("print(v, file=sys.stderr)", "skipped /data/jan.csv", "skipped /data/feb.csv"),
        ("print(v, file=sys.stderr)", "12% of rows, ratio 1/2/3", "12% of rows, ratio 1/2/4"),
        (
            "print(v, file=sys.stderr)",
            "x\n" * 900 + "1" + "\nx" * 900,
            "x\n" * 900 + "2" + "\nx" * 900,
        ),
    ],
    ids=count(),
)
def test_data_that_looks_like_noise_counts(code, then, now, namespace):
    def ask(value, mode, *steps):
        restart(mode)
        namespace["v"] = value
        return pal.run(pal.ANALYST.replace(model=model(*steps)), "Look")

    exec("import sys, warnings, numpy as np, polars as pl", namespace)
    ask(then, "auto", call("python", code=code), "Seen.")
    assert ask(then, "strict").output == "Seen."
    with pytest.raises(pal.ReplayMiss, match="result of python changed"):
        ask(now, "strict")


def test_an_address_in_the_data_reaches_the_model(namespace):
    told = run_code("print('fault at 0xDEADBEEF01', object())")
    assert told == "fault at 0xDEADBEEF01 <object object>"


def test_what_a_library_says_on_its_first_import_or_of_its_next_version_does_not_count(
    namespace, tmp_path, monkeypatch
):
    (tmp_path / "chatty.py").write_text("import warnings; warnings.warn('No GPU was found')")
    monkeypatch.syspath_prepend(tmp_path)
    code = "import chatty, warnings; warnings.warn(str(time.time()), DeprecationWarning)"
    namespace["time"] = time
    for mode, steps in (("auto", [call("python", code=code), "Seen."]), ("strict", [])):
        restart(mode)
        assert pal.run(pal.ANALYST.replace(model=model(*steps)), "Look").output == "Seen."


def test_polars_is_left_as_it_was(namespace):
    import polars

    before = dict(vars(polars.DataFrame))
    run_code("import polars as pl\npl.DataFrame({'a': [1]}).group_by('a').len()")
    assert dict(vars(polars.DataFrame)) == before


@pytest.mark.parametrize(
    ("code", "change"),
    [
        ("df.drop(df.index[df.a < 0], inplace=True)", {"a": [1, 2, 3, 4]}),
        ("for c in df.columns[df.isna().any()]: del df[c]", {"b": [1, 2, 3, 4]}),
        ("df['total']", {"c": 0}),
    ],
)
@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_what_our_own_notes_say_of_the_data_counts(code, change, namespace):
    def ask(mode, columns, *steps):
        restart(mode)
        namespace["df"] = pd.DataFrame({"a": [1, 2, 3, -4], "b": [1, 2, 3, None]} | columns)
        namespace["n"] = 1
        return pal.run(pal.ANALYST.replace(model=model(*steps)), "Use `n`")

    ask("auto", {}, call("python", code=code), "Seen.")
    assert ask("strict", {}).output == "Seen."
    with pytest.raises(pal.ReplayMiss, match="result of python changed"):
        ask("strict", change)
