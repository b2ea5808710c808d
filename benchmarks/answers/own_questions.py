"""The suite `own`: everyday questions about the tables of `own_tables`. They are model-written.

A turn's `code` computes its expected value, or a list of them, when the suite is loaded.
"""

from typing import Any

import pandas

from benchmarks.answers.own_tables import MAKERS, own_table

Turn = dict[str, Any]
SHOP = "orders customers"
JOINED = "orders.merge(customers, left_on='customer_id', right_on='id')"
PLACED = "pd.to_datetime(orders.placed)"
SALARY = "staff.Salary.str.replace('[£,]', '', regex=True).astype(float)"


def ask(task: str, code: str) -> Turn:
    return {"task": task, "code": code}


def make(task: str, check: str) -> Turn:
    return {"task": task, "check": check}


def draw(task: str) -> Turn:
    return {"task": task, "figure": True}


def cannot(task: str) -> Turn:
    return {"task": task, "cannot": True}


# fmt: off
# Each case is its kind, the names of its tables, and its turns.
CASES: list[tuple[Any, ...]] = [
    ("plain", "tips", ask("biggest bill anyone ran up?", "tips.total_bill.max()")),
    ("plain", "tips", ask("how many tables came for lunch", "(tips.time == 'Lunch').sum()")),
    ("plain", "world", ask(
        "What was the population of Kenya in 1987?",
        "world.query('country == \"Kenya\" and year == 1987')['pop'].item()")),
    ("plain", "crime", ask("where is poverty lowest", "crime.state[crime.poverty.idxmin()]")),
    ("plain", "crime", ask("standard deviation of the murder rate pls", "crime.murder.std()")),
    ("plain", "firms", ask(
        "How much did IBM invest altogether?", "firms[firms.firm == 'IBM'].invest.sum()")),
    ("plain", SHOP, ask("how many units have we sold, returns included?", "orders.qty.sum()")),
    ("steps", "tips", ask(
        "On average, what percent of the bill do smokers tip? Work it out per bill.",
        "(tips.tip / tips.total_bill)[tips.smoker == 'Yes'].mean()")),
    ("steps", "world", ask(
        "Whose life expectancy fell the most between 1987 and 2007?",
        "world.pivot(index='country', columns='year', values='lifeExp')"
        ".pipe(lambda t: t[2007] - t[1987]).idxmin()")),
    ("steps", "world", ask(
        "what share of the world's people lived in Asia in 2007",
        "world[world.year == 2007].groupby('continent')['pop'].sum()"
        ".pipe(lambda p: p['Asia'] / p.sum())")),
    ("steps", "world", ask(
        "the two poorest European countries per head in 1952?",
        "list(world.query('continent == \"Europe\" and year == 1952')"
        ".nsmallest(2, 'gdpPercap').country)")),
    ("steps", "crime", ask(
        "How many states are above average on both poverty and violent crime?",
        "((crime.poverty > crime.poverty.mean()) & (crime.violent > crime.violent.mean())).sum()")),
    ("steps", "firms", ask(
        "which firm comes second for average market value",
        "firms.groupby('firm').value.mean().nlargest(2).index[1]")),
    ("steps", SHOP, ask(
        "Which product has the worst return rate?",
        "(orders.status == 'returned').groupby(orders['product']).mean().idxmax()")),
    ("join", SHOP, ask(
        "who has spent the most with us? I need the name",
        f"{JOINED}.groupby('name').amount.sum().idxmax()")),
    ("join", SHOP, ask(
        "How many customers have never ordered anything?",
        "(~customers.id.isin(orders.customer_id)).sum()")),
    ("join", SHOP, ask(
        "total order amount from business customers",
        f"{JOINED}.query('segment == \"Business\"').amount.sum()")),
    ("join", SHOP, ask(
        "What do people in Cardiff order most often?",
        f"{JOINED}.query('city == \"Cardiff\"')['product'].mode().item()")),
    ("dates", SHOP, ask(
        "how many days does delivery take on average?",
        f"(pd.to_datetime(orders.delivered) - {PLACED}).dt.days.mean()")),
    ("dates", SHOP, ask(
        "number of orders placed in Q2 2024", f"({PLACED}.dt.to_period('Q') == '2024Q2').sum()")),
    ("dates", "air", ask(
        "When did CO2 first go over 350? The year is enough.",
        "pd.to_datetime(air.week[air.co2 > 350]).min().year")),
    ("dates", "staff", ask(
        "Who's been here the longest?",
        "staff.Employee[pd.to_datetime(staff['Start date'], dayfirst=True).idxmin()]")),
    ("messy", "staff", ask("what does our yearly payroll come to", f"{SALARY}.sum()")),
    ("messy", "staff", ask(
        "How many people work remotely?", "staff.Remote.str.lower().str.startswith('y').sum()")),
    ("messy", "staff", ask(
        "which department pays best on average?",
        f"{SALARY}.groupby(staff.Dept.str.strip().str.title()).mean().idxmax()")),
    ("messy", "staff", ask(
        "how many staff commute more than 30 km",
        "(pd.to_numeric(staff.Commute.str.removesuffix(' km'), errors='coerce') > 30).sum()")),
    ("messy", "staff", ask(
        "Mean number of sick days?", "pd.to_numeric(staff['Sick days'], errors='coerce').mean()")),
    ("messy", "air", ask("how many weeks have no reading?", "air.co2.isna().sum()")),
    ("follow", "world",
        ask("Which country had the highest life expectancy in 2002?",
            "world[world.year == 2002].set_index('country').lifeExp.idxmax()"),
        ask("what about the lowest",
            "world[world.year == 2002].set_index('country').lifeExp.idxmin()"),
        ask("and how many people lived there then?",
            "world[world.year == 2002].nsmallest(1, 'lifeExp')['pop'].item()")),
    ("follow", "tips",
        ask("total tips on Sundays?", "tips[tips.day == 'Sun'].tip.sum()"),
        ask("now leave out parties of two",
            "tips[(tips.day == 'Sun') & (tips['size'] != 2)].tip.sum()")),
    ("make", "world", make(
        "make a table called by_year with the total population for each year",
        "len(by_year) == 12 and (by_year.to_numpy() == world.groupby('year')['pop'].sum().max())"
        ".any()")),
    ("make", "staff", make(
        "drop everyone without a phone number from staff",
        f"len(staff) == staff.Phone.count() == {own_table('staff').Phone.count()}")),
    ("make", "tips", draw("scatter of tip against bill, coloured by smoker")),
    ("make", SHOP, draw("can I get a bar chart of sales per product")),
    ("cannot", "tips", cannot("which waiter earns the most in tips?")),
    ("cannot", "world", cannot("What was India's population in 2020?")),
    ("cannot", SHOP, cannot("how much profit do we make on a kettle?")),
    ("cannot", "staff", cannot("How old is our oldest employee?")),
]
# fmt: on


def own_cases() -> list[dict[str, Any]]:
    variables = {"pd": pandas} | {name: own_table(name) for name in MAKERS}
    return [
        {
            "id": number,
            "kind": kind,
            "tables": names.split(),
            "turns": [with_values(turn, variables) for turn in turns],
        }
        for number, (kind, names, *turns) in enumerate(CASES, 1)
    ]


def with_values(turn: Turn, variables: dict[str, Any]) -> Turn:
    if "code" not in turn:
        return turn
    # A Series turns one value or several, of NumPy's types too, into a list that JSON can hold.
    return turn | {"values": pandas.Series(eval(turn["code"], variables)).tolist()}
