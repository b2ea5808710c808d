import pytest
from playwright.sync_api import expect

from tests.notebook.view.test_in_browser import nbval, setup
from tests.support.chat_server import ChatServer, Say
from tests.support.lab import lab as lab

pytestmark = pytest.mark.browser

DATA = """
import duckdb
shop = duckdb.connect()
shop.sql("create table sales as select * from (values ('Ayr', 731), ('Ely', 52)) t(town, sold)")"""
CHART = """\
import os, time, plotly.express as px
from IPython.display import Markdown, display
print("Reading the", "table")
while not os.path.exists("go"): time.sleep(0.01)
sales = shop.sql("from sales").df()
display(Markdown("#### Sales by town"))
px.bar(sales, x="town", y="sold", height=260).show()
sales.style.highlight_max("sold")"""


def test_a_chart_of_a_database_is_there_when_reopened_and_replays(lab):
    with ChatServer(Say(calls=[("python", {"code": CHART})]), "Ayr sold the most.") as server:
        task = "%%paladin\nChart the sales in `shop`."
        path = lab.write("chart/a.ipynb", [setup(server) + DATA, task])
        notebook = lab.open(path)
        notebook.run(0)
        notebook.start(1)
        notebook.answer("y")
        expect(notebook.output(1)).to_contain_text("Reading the table")
        (path.parent / "go").touch()
        notebook.wait()
    bars = ".js-plotly-plot .barlayer .point"
    expect(notebook.output(1).locator(bars)).to_have_count(2)
    # Plotly's extension adds a picture, which a reopened notebook shows until it is pointed at.
    while not any("image/png" in each.data for each in notebook.save().cells[1].outputs):
        notebook.page.wait_for_timeout(200)

    reopened = notebook.reopen()
    reopened.output(1).locator("img").dispatch_event("mouseenter")
    expect(reopened.output(1).locator(bars)).to_have_count(2)
    expect(reopened.output(1).locator("h4")).to_contain_text("Sales by town")
    expect(reopened.output(1).locator("td", has_text="731")).to_have_css(
        "background-color", "rgb(255, 255, 0)"
    )
    report = nbval(path)
    assert "2 passed" in report, report
