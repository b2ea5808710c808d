"""A record holds for as long as what was described to its model does."""

import sqlite3
from pathlib import Path

import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import paladin_nb as pal
from paladin_nb.testing import call
from tests.support.kernel import Kernel
from tests.support.records import model, restart, save_version_1

DEFINITIONS = """
import duckdb, pandas as pd, pathlib, statsmodels.formula.api as smf
from sklearn.preprocessing import FunctionTransformer
def rate(n):
    return 1 / n
class Shop:
    vat = 0.25
    def total(self): ...
try:
    rate(0)
except Exception as raised:
    error = raised
fit = smf.ols("y ~ x", pd.DataFrame({"x": [1, 2, 3], "y": [2, 4, 7]})).fit()
step = FunctionTransformer(rate)
db = duckdb.connect("shop.db")
db.execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER)")
path = pathlib.Path("due.csv").absolute()
path.write_text("who,owes")
"""
ASK = """
import paladin_nb as pal, paladin_nb.testing
llm = pal.testing.ScriptedLlm(*{steps}, recorded=True)
task = "`rate` `Shop` `error` `fit` `step` `db` `path` `due.csv`"
print(pal.run(pal.Paladin(system_prompt="Be brief.", model=llm), task).output)
"""


def ask(task, *steps, **options):
    agent = pal.Paladin(system_prompt="Be brief.", model=model(*steps), **options)
    return pal.run(agent, task).output


def test_what_cells_defined_is_described_and_replays_in_another_kernel_and_folder(tmp_path):
    (first := tmp_path / "first").mkdir()
    with Kernel(first) as kernel:
        for cell in ("%load_ext paladin_nb", "1", DEFINITIONS, ASK.format(steps=["Seen."])):
            assert kernel.run(cell).error is None
        text = kernel.value("llm.requests[0].turn[0].content")
    for part in ("def rate(n):", "def total(self)", "line 4: return 1 / n", "orders: id", "'owes'"):
        assert part in text
    with Kernel(first.rename(tmp_path / "second"), {"PALADIN_REPLAY": "strict"}) as kernel:
        kernel.run("%load_ext paladin_nb")
        kernel.run(DEFINITIONS)
        assert "Seen." in kernel.run(ASK.format(steps=[])).stdout
        kernel.run("def rate(n):\n    return 2 / n")
        assert "2 / n" in kernel.run(ASK.format(steps=[])).error


def database(n):
    connection = sqlite3.connect(":memory:")
    connection.execute(f"CREATE TABLE t (c{n})")
    return connection


def file(n):
    Path("due.csv").write_text(f"owes\n{n}")
    return Path("due.csv")


@pytest.mark.parametrize(
    "make",
    [
        database,
        file,
        ValueError,
        lambda n: pd.Series([40012300.0 + n]),
        lambda n: pd.Series([1], pd.date_range(f"200{n}", periods=1)),
        lambda n: pd.Series(pd.Categorical([7], [7, n])),
        lambda n: Ridge().fit([[0], [1]], [0, n]),
    ],
)
def test_a_record_misses_once_its_description_changes(make, namespace):
    restart()
    namespace["v"] = make(0)
    ask("`v`?", "Old.")
    restart("strict")
    namespace["v"] = make(0)
    assert ask("`v`?") == "Old."
    restart("strict")
    namespace["v"] = make(1)
    with pytest.raises(pal.ReplayMiss, match="data described"):
        ask("`v`?")


def test_a_miss_shows_what_changed_and_not_the_facts_that_the_record_never_had(namespace):
    restart()
    namespace["v"] = pd.Series([1])
    ask("`v`?", "Old.")
    restart("strict")
    namespace["v"] = pd.Series([2.5])
    with pytest.raises(pal.ReplayMiss, match=r"\+v: samples: \[2\.5\]") as miss:
        ask("`v`?")
    assert "more" not in str(miss.value)


def test_the_last_bits_of_a_computed_number_do_not_count(namespace):
    restart()
    namespace["v"] = pd.Series([0.3333333333333333])
    ask("`v`?", "Old.")
    restart("strict")
    namespace["v"] = pd.Series([0.33333333333333337])
    assert ask("`v`?") == "Old."


@pytest.mark.parametrize(
    ("task", "first_facts"),
    [
        ("请分析sales的趋势", {"sales": {}, "costs": {}}),
        ("Apply `file` to `due.csv`", {"sales": {}, "costs": {}}),
        ("Is `sales` in `db`?", {"sales": {"samples": [[40012300.0]]}, "db": None}),
    ],
)
def test_the_first_format_s_facts_stay_as_they_were(task, first_facts, namespace):
    frame = pd.DataFrame({"a": [40012345.0]}, pd.date_range("2020", periods=1))
    namespace.update(sales=frame, costs=frame, file=file, db=database(0))
    file(0)
    restart("strict")
    table = {"kind": "pandas DataFrame", "shape": [1, 1], "columns": [["a", "float64"]]}
    variables = {
        name: {"kind": "Connection"} if own is None else table | own
        for name, own in first_facts.items()
    }
    agent = {"name": "paladin", "system_prompt": "Be brief.", "tools": {"python": "built-in"}}
    save_version_1({"task": task, "agent": agent, "variables": variables}, "Old.")
    assert ask(task, tools=["python"]) == "Old."


@pytest.mark.parametrize("target", ["to `out.csv`", "in `out.csv`", "in `out`", "in `out.bin`"])
def test_a_conversation_replays_once_it_has_written_the_file_that_it_names(target, namespace):
    namespace.update(df=pd.DataFrame({"a": [0.5]}), out=Path("out.csv"))
    file(0)
    write = call("python", code="df.to_csv('out.csv'); df.to_csv('out.bin')")
    for mode, steps in (("auto", [write, "Saved.", "Yes."]), ("strict", [])):
        restart(mode)
        agent = pal.ANALYST.replace(model=model(*steps), memory=True)
        assert pal.run(agent, f"Join `df` and `due.csv`, and save it {target}").output == "Saved."
        assert pal.run(agent, "Is `df` small?").output == "Yes."


def test_an_answer_about_a_missing_file_is_not_shown_once_it_is_there(namespace):
    restart()
    ask("Sum up `due.csv`", "There is none.")
    file(0)
    restart()
    assert ask("Sum up `due.csv`", "It is 0.") == "It is 0."


def test_an_agent_that_could_look_is_not_told_what_its_record_would_not_match_on(namespace):
    namespace["due"] = Path("due.csv")
    agent = pal.ANALYST.replace(model=model("Done."))
    pal.run(agent, "Sum up `due` and `paid.csv`")
    assert "exist" not in agent.model.requests[0].turn[0].content
