"""Model-written tasks of two or three parts, put to an agent that plans. The data is made up,
or is that of the `own` suite.
"""

from typing import Any

import paladin_nb as pal
from benchmarks.answers.analyst import attempts_of, notebook_with, result_of
from benchmarks.answers.own_tables import own_table
from benchmarks.answers.scoring import holds, verdict_on


def stock(item: str) -> int:
    """How many of an item are in stock."""
    return {"lamp": 37, "chair": 112, "desk": 18}[item.lower().removesuffix("s")]


def price(item: str) -> float:
    """The price of one item."""
    return {"lamp": 24.5, "chair": 61.0, "desk": 189.0}[item.lower().removesuffix("s")]


def population(town: str) -> int:
    """How many people live in a town."""
    return {"Ashby": 14200, "Brill": 3850, "Corve": 27600}[town]


def weather(town: str) -> str:
    """Today's weather in a town."""
    return {"Ashby": "sunny", "Brill": "foggy", "Corve": "snowing"}[town]


def warehouse(item: str) -> str:
    """The town in which an item is stored."""
    return {"lamp": "Brill", "chair": "Corve", "desk": "Ashby"}[item.lower().removesuffix("s")]


def multiply(a: float, b: float) -> float:
    """The product of two numbers."""
    return a * b


# A task, its tools, and the values that the answer must hold.
WITH_FUNCTIONS = [
    ("Look up the population of Ashby and of Corve.", [population], [14200, 27600]),
    ("How many lamps are in stock, and how many desks?", [stock], [37, 18]),
    ("What is the weather in Ashby, in Brill and in Corve?", [weather], ["sun", "fog", "snow"]),
    ("Give me the price of a chair and how many we have.", [stock, price], [61, 112]),
    ("Find where desks are stored, then get the weather there.", [warehouse, weather], ["sun"]),
    ("How many people live where chairs are stored?", [warehouse, population], [27600]),
    ("What is our stock of lamps worth in total?", [stock, price, multiply], [906.5]),
    ("Tell me Brill's weather and its population.", [weather, population], ["fog", 3850]),
    ("Get the price of a desk, then work out what 14 would cost.", [price, multiply], [2646]),
    ("For lamps: price, stock and warehouse, please.", [price, stock, warehouse], [24.5, 37]),
    ("Compare the prices of a lamp and a desk, giving both.", [price], [24.5, 189]),
    ("Where are lamps kept, and where are chairs kept?", [warehouse], ["Brill", "Corve"]),
]
# A task, its table, and code for those values.
WITH_TABLES = [
    ("In `tips`, find the mean tip and the largest bill.", "tips",
     "t.tip.mean(), t.total_bill.max()"),
    ("How many rows does `tips` have, and how many are smokers?", "tips",
     "len(t), (t.smoker == 'Yes').sum()"),
    ("In `tips`, find the day with the most bills, then the mean tip on that day.", "tips",
     "[t[t.day == t.day.mode()[0]].tip.mean()]"),
    ("From `orders`: the total amount, the total quantity and the number of returns.", "orders",
     "t.amount.sum(), t.qty.sum(), (t.status == 'returned').sum()"),
    ("Which product in `orders` has the highest total amount, and what is that total?", "orders",
     "(s := t.groupby('product').amount.sum()).idxmax(), s.max()"),
    ("In `world`, get Chile's life expectancy in 1952 and in 2007.", "world",
     "t[(t.country == 'Chile') & t.year.isin([1952, 2007])].lifeExp"),
    ("How many countries and how many years does `world` cover?", "world",
     "t.country.nunique(), t.year.nunique()"),
    ("In `crime`, name the state with the most poverty, then give its murder rate.", "crime",
     "t.loc[t.poverty.idxmax(), ['state', 'murder']]"),
]  # fmt: skip


def plan_cases() -> list[dict[str, Any]]:
    cases = [{"task": t, "tools": tools, "values": v} for t, tools, v in WITH_FUNCTIONS]
    for task, name, code in WITH_TABLES:
        found = eval(code, {"t": own_table(name)})
        values = [each if isinstance(each, str) else float(each) for each in found]
        cases.append({"task": task, "tools": ["python"], "values": values, "table": name})
    return [{"id": number, **case} for number, case in enumerate(cases, 1)]


def ask_for_plan(case: dict[str, Any], model: str) -> dict[str, Any]:
    agent = pal.Paladin(
        name="planner",
        system_prompt="You are a careful assistant.",
        model=model,
        tools=case["tools"],
        max_loops="auto",
        timeout=900,
    )
    with notebook_with({case["table"]: own_table(case["table"])} if "table" in case else {}):
        result = result_of(agent, case["task"])
    right = all(holds(result.output, value) for value in case["values"])
    return {
        "task": case["task"],
        "plan": result.plan and result.plan.model_dump(mode="json"),
        "attempts": attempts_of(result),
        "output": result.output,
        "doubts": result.doubts,
        "error": result.error,
        "right": right,
        "verdict": verdict_on(result, is_right=right),
    }
