"""The tables of the suite `own`: some that ship with Plotly and statsmodels, and three untidy ones.

The untidy ones are generated from a seed. Every table goes through CSV, as a user's would.
"""

import io
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import product
from random import Random

import pandas

FIRST_NAMES = ("Amara", "Bruno", "Chloe", "Dmitri", "Elif", "Farid", "Greta", "Hiro", "Ines", "Jon")
LAST_NAMES = ("Adler", "Baptiste", "Costa", "Dunne", "Eriksen", "Fofana", "Gupta", "Horvat", "Ito")
PEOPLE = [" ".join(name) for name in product(FIRST_NAMES, LAST_NAMES)]
CITIES = ("Leeds", "Bristol", "Glasgow", "Cardiff", "Belfast", "Norwich")
PRICES = {"Kettle": 34.5, "Toaster": 27.0, "Blender": 59.9, "Lamp": 18.25, "Heater": 84.0}
TEAMS = ("Finance", "Marketing", "Support", "Warehouse", "Engineering")


def customers() -> pandas.DataFrame:
    random = Random(1)
    rows = [
        {
            "id": 100 + number,
            "name": name,
            "city": random.choice(CITIES),
            "segment": random.choice(["Home", "Home", "Business"]),
        }
        for number, name in enumerate(random.sample(PEOPLE, 70))
    ]
    return pandas.DataFrame(rows)


def orders() -> pandas.DataFrame:
    random = Random(2)
    rows = [
        {
            "order_no": 5000 + number,
            "customer_id": random.randrange(100, 158),
            "placed": (placed := datetime(2023, 1, 1) + timedelta(hours=random.randrange(17_500))),
            "delivered": placed + timedelta(days=random.randint(1, 12)),
            "product": (item := random.choice(list(PRICES))),
            "qty": (quantity := random.randint(1, 6)),
            "amount": round(quantity * PRICES[item], 2),
            "status": random.choices(["complete", "returned"], [8, 1])[0],
        }
        for number in range(600)
    ]
    return pandas.DataFrame(rows)


def staff() -> pandas.DataFrame:
    random = Random(3)
    spellings = [str, str, str.lower, str.upper, " {} ".format]
    rows = [
        {
            "Employee": name,
            "Dept": random.choice(spellings)(random.choice(TEAMS)),
            "Salary": f"£{random.randrange(24_000, 130_000, 50):,}",
            "Start date": f"{datetime(2012, 1, 1) + timedelta(random.randrange(4500)):%d/%m/%Y}",
            "Remote": random.choice(["yes", "Yes", "Y", "no", "No", "N", "no"]),
            "Commute": f"{random.randint(2, 60)} km" if random.random() < 0.85 else "-",
            "Sick days": random.randint(0, 14) if random.random() < 0.8 else "not recorded",
            "Phone": f"0113 496 {random.randrange(1000):04}" if random.random() < 0.7 else None,
        }
        for name in random.sample(PEOPLE, 85)
    ]
    return pandas.DataFrame(rows)


def from_plotly(name: str) -> pandas.DataFrame:
    import plotly.data

    return getattr(plotly.data, name)()


def from_statsmodels(name: str) -> pandas.DataFrame:
    import statsmodels.datasets

    return getattr(statsmodels.datasets, name).load_pandas().data


MAKERS: dict[str, Callable[[], pandas.DataFrame]] = {
    "customers": customers,
    "orders": orders,
    "staff": staff,
    "tips": lambda: from_plotly("tips"),
    "world": lambda: from_plotly("gapminder"),
    "firms": lambda: from_statsmodels("grunfeld"),
    "crime": lambda: from_statsmodels("statecrime").reset_index(),
    "air": lambda: from_statsmodels("co2").rename_axis("week").reset_index(),
}


def own_table(name: str) -> pandas.DataFrame:
    return pandas.read_csv(io.StringIO(MAKERS[name]().to_csv(index=False)))
