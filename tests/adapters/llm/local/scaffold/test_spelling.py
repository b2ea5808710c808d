"""A column name that real code has failed on is corrected, if it can mean only one column."""

import pandas
import polars
import pytest

import paladin_nb as pal
from paladin_nb.adapters.llm.local.scaffold import reading, spelling
from tests.support.agents import results_seen, scripted
from tests.support.llm import described, user_message

SHOP = {
    "Net Sales ": [1, 2],
    "Sales Area": ["area", "b"],
    "net_sales_2020": [3, 4],
    "it's kg": [5, 6],
}


def corrections_after(namespace, code, library=pandas):
    namespace["shop"] = shop = library.DataFrame(SHOP)
    tables, asked = described({"shop": shop}, samples=True), reading.running(code)
    pal.run(agent := scripted(asked.calls[0], "ok", tools=["python"]), "Go.")
    [result] = results_seen(agent)
    assert result.failed
    turn = (user_message("?"), asked, result)
    return spelling.corrections(turn, tables)


@pytest.mark.parametrize("library", [pandas, polars])
@pytest.mark.parametrize("code", ["shop['net sales'].sum()", 'shop[["Sales Area", "net sales"]]'])
def test_a_name_with_other_case_and_spaces_is_corrected(namespace, code, library):
    assert corrections_after(namespace, code, library) == {"net sales": "Net Sales "}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("shop.groupby('Sales Area')['NetSales'].sum()", {"NetSales": "Net Sales "}),
        ("shop.groupby('area').size()", {"area": "Sales Area"}),
        ("shop.dropna(subset=['area'])", {"area": "Sales Area"}),
        ("print('area'); shop['profit']", {}),
        ("shop['sales']", {}),
        ("shop['net_sales_2021']", {}),
        ("shop['kg']", {}),
        ("shop['%']", {}),
        ("int('area')", {}),
    ],
)
def test_only_a_missing_name_that_fits_one_plain_column_is_corrected(namespace, code, expected):
    assert corrections_after(namespace, code) == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("t[t['area'] == 'area']", "t[t['Sales Area'] == 'area']"),
        ("""f'{t["area"]}'""", """f'{t["Sales Area"]}'"""),
        ("t['area'] = t['area'] * 2\nt['area']", "t['area'] = t['Sales Area'] * 2\nt['area']"),
    ],
)
def test_a_correction_changes_no_value_and_overwrites_no_column(code, expected):
    assert spelling.corrected(code, "area", "Sales Area") == expected
