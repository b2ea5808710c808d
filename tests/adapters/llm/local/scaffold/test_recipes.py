"""The worked examples must themselves be right, and reach only the tasks that they fit."""

import numpy
import pandas
import polars
import pytest

import paladin_nb as pal
from paladin_nb.adapters.llm.local.scaffold import brevity, examples, imports, recipes, steps
from tests.support.llm import described, python_tool, user_message

PYTHON = python_tool()
ORDERS = pandas.DataFrame(
    {"unit_price": ["$1,200.50", "$7", "$-3"], "sent": ["2024-01-31"] * 3, "kg": [1, 2, 3]}
    | {"delay": ["0:00:30", "01:02:03", "00:00:00"]}
)


def trips():
    random = numpy.random.default_rng(0)
    text = {"city": ["Oslo", "Lima"] * 20, "paid": ["card"] * 25 + ["cash"] * 15}
    text |= {"driver": list("abcd") * 10}
    numbers = {name: random.uniform(1, 9, 40) for name in ("Wait Time", "km", "stops")}
    table = pandas.DataFrame(text | numbers)
    table.loc[3, "Wait Time"] = None
    return table


def tables(frame=ORDERS):
    return described({"orders": frame}, samples=True)


def code_shown(task, frame=ORDERS):
    return "".join(text for _, text in examples.examples_for(task, tables(frame)))


@pytest.mark.parametrize("recipe", recipes.RECIPES, ids=lambda recipe: recipe.question[:30])
def test_a_recipe_runs_and_prints_one_value_for_each_name(recipe, capsys):
    exec(imports.with_imports(recipe.code), {"trips": trips()})
    printed = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert recipe.question.endswith(f"\nPrint {', '.join(printed)}.")
    assert "nan" not in printed.values()


@pytest.mark.parametrize("recipe", recipes.RECIPES)
def test_a_recipe_is_found_by_its_own_question(recipe):
    assert recipe.code in code_shown(recipe.question)


def test_a_plain_question_is_shown_no_recipe_and_no_tip():
    task = "What is the mean of kg? Keep any outliers, and ignore missing values."
    assert code_shown(task) == examples.tips_for(task, tables()) == ""


@pytest.mark.parametrize(
    ("task", "name", "values"),
    [
        ("What is the mean unit price?", "the_unit_price", [1200.5, 7, -3]),
        ("What is the total delay?", "the_delay", [30, 3723, 0]),
        ("When was the last order sent?", "the_sent", [pandas.Timestamp("2024-01-31")] * 3),
    ],
)
def test_a_tip_converts_a_text_column_and_leaves_the_table_alone(task, name, values):
    code, namespace = examples.tips_for(task, tables()).partition("with: ")[2], {}
    exec(imports.with_imports(code), {"orders": (orders := ORDERS.copy())}, namespace)
    assert namespace[name].tolist() == values
    assert orders.equals(ORDERS)


def test_polars_is_shown_no_pandas():
    frame, task = polars.DataFrame(ORDERS.to_dict("list")), "Skew and mean of unit_price?"
    assert code_shown(task, frame) == examples.tips_for(task, tables(frame)) == ""


def test_a_recipe_needs_its_library(monkeypatch):
    assert "shapiro" in code_shown("Is kg normally distributed?")
    monkeypatch.setattr(examples, "_is_installed", lambda module: module != "scipy")
    assert code_shown("Is kg normally distributed?") == ""


def test_a_follow_up_gets_a_recipe_for_the_table_of_an_earlier_cell():
    earlier = (
        user_message("Mean kg?").attach(tables()),
        pal.Message(role="assistant", content="2"),
    )
    request = pal.LlmRequest("", (user_message("And its skew?"),), (earlier,), tools=(PYTHON,))
    assert ".skew()" in str(steps.first_step(request).lines)


@pytest.mark.parametrize(
    ("column", "is_named"),
    [("unit_price", True), ("Unit Price", True), ("price", True), ("it", False), ("%", False)],
)
def test_a_column_is_named_by_its_words(column, is_named):
    assert brevity.is_named(column, "Sum up the unit prices.") is is_named
