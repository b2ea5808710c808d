"""The tool browser in JupyterLab, driven in Chromium."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from tests.support.lab import lab
from tests.support.mcp_servers import eventually, is_running, plain

__all__ = ["lab", "plain"]
pytestmark = pytest.mark.browser

SETUP = '''%load_ext paladin_nb
import threading
from typing import Literal
import paladin_nb as pal

@pal.tool
def tide(port: str, hours: int = 0, unit: Literal["m", "ft"] = "m") -> str:
    """The height of the sea."""
    return f"{port} +{hours} in {unit} on {threading.current_thread().name}"
'''
LATER = "@pal.tool\ndef moon() -> str:\n    return 'full'"


def test_search_call_unregister_reconnect_save_and_reopen(lab, plain):
    add = f"%paladin mcp add plain -- {shlex.join(plain.command('hostile'))}"
    notebook = lab.open(lab.write("browser/tools.ipynb", [SETUP, add, "%paladin tools", LATER]))
    notebook.run(0, 1, 2)
    output = notebook.output(2)
    rows, pane = output.locator(".pb-entry"), output.locator(".pb-pane")
    search = output.get_by_placeholder("Search tools")

    def click(name):
        output.get_by_role("button", name=name, exact=True).click()

    expect(rows.filter(has_text="plain")).to_contain_text("connected · 12 tools")
    expect(output.locator(".paladin-tool-table")).to_be_hidden()
    click("Next")
    expect(output).to_contain_text("Page 2 of 2")

    search.press_sequentially("SEA")
    expect(output).to_contain_text("1 of 14 tools")
    expect(pane).to_contain_text("The height of the sea.")
    click("Call")
    expect(pane).to_contain_text("needs a value for port")
    pane.locator("input").nth(0).fill("Faro")
    pane.locator("input").nth(1).fill("soon")
    click("Call")
    expect(pane).to_contain_text('is not of type "integer"')
    pane.locator("input").nth(1).fill("3")
    pane.locator("select").select_option(label="ft")
    click("Call")
    expect(pane).to_contain_text("Faro +3 in ft on MainThread")
    expect(rows.last).to_contain_text("1 call · 0 failed")
    click("Unregister")
    expect(output).to_contain_text("0 of 13 tools")

    search.fill("moon")
    notebook.run(3)
    expect(output).to_contain_text("1 of 14 tools")

    search.fill("hang")
    expect(pane).to_contain_text("plain__hang")
    click("Call")
    eventually(lambda: "call hang" in plain.lines)
    click("Stop")
    eventually(lambda: "notifications/cancelled" in plain.lines)
    click("Reconnect")
    eventually(lambda: [is_running(pid) for pid in plain.pids] == [False, True])

    search.fill("trap")
    expect(pane.locator(".pb-about")).to_contain_text("<script>window.planted=1</script>")
    notebook.save()
    for trusted in (None, True, False):
        if trusted is not None:
            notebook = notebook.reopen(trusted)
            expect(notebook.output(2).get_by_text("Says it back.")).to_be_visible()
            assert "widget" not in notebook.output(2).inner_text().lower()
        assert notebook.page.evaluate("window.planted") is None
        assert not any("planted" in url for url in notebook.requests)


PAYMENTS = """%load_ext paladin_nb
import time
import paladin_nb as pal

@pal.tool
def pay() -> str:
    return "paid"

@pal.tool
def payroll() -> str:
    print("working")
    open("begun", "w").close()
    time.sleep(5)
    return "all paid"
"""


def test_a_double_click_is_one_action_and_stop_tells_what_happened(lab):
    notebook = lab.open(lab.write("clicks/tools.ipynb", [PAYMENTS, "%paladin tools pay"]))
    notebook.run(0, 1)
    output = notebook.output(1)
    rows, pane = output.locator(".pb-entry"), output.locator(".pb-pane")

    def button(name):
        return output.get_by_role("button", name=name, exact=True)

    button("Call").dblclick(delay=40)
    expect(pane).to_contain_text("paid")
    expect(button("Call")).to_be_enabled()
    expect(rows.filter(has_text="call")).to_contain_text("1 call · 0 failed")
    button("Unregister").dblclick(delay=40)
    expect(pane).to_contain_text("payroll")
    expect(button("Unregister")).to_be_enabled()
    expect(output).to_contain_text("1 of 2 tools")

    button("Call").click()
    eventually(notebook.path.with_name("begun").exists)
    button("Stop").click()
    # Whether a click reaches a busy kernel depends on the versions of JupyterLab and ipykernel.
    expect(pane).to_contain_text(re.compile("stopped while running|all paid"))
    expect(pane).to_contain_text("working")
    assert ("stopped" in pane.inner_text()) != ("all paid" in pane.inner_text())

    notebook.path.with_name("begun").unlink()
    button("Call").click()
    eventually(notebook.path.with_name("begun").exists)
    notebook.command("notebook:interrupt-kernel")
    expect(pane).to_contain_text("stopped while running")


def test_after_a_restart_the_table_takes_the_place_of_the_widgets(lab):
    notebook = lab.open(lab.write("restart/tools.ipynb", [SETUP, "%paladin tools"]))
    widgets, table = map(notebook.output(1).locator, (".paladin-browser", ".paladin-tool-table"))
    notebook.run(0, 1)
    expect(widgets).to_be_visible()
    expect(table).to_be_hidden()
    notebook.restart()
    expect(table.get_by_text("The height of the sea.")).to_be_visible()
    expect(widgets).to_be_hidden()
