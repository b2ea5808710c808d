"""The browser's widgets, driven from Python on a loop of the test's own."""

import asyncio
import threading
import time
from typing import Literal

import pytest
from ipywidgets.widgets.widget import _instances
from pydantic import BaseModel

import paladin_nb as pal
from paladin_nb.adapters.arsenal.functions import signature_of
from paladin_nb.adapters.arsenal.mcp.config import origin_of
from paladin_nb.notebook.browser.parameters import parameters_of
from paladin_nb.notebook.browser.table import MOST_ROWS, table_bundle
from paladin_nb.notebook.browser.window import Browser
from paladin_nb.runtime import listing
from paladin_nb.runtime.api import session
from paladin_nb.testing import call
from tests.support.kernel import Kernel
from tests.support.mcp_servers import Run, closing_servers, plain

__all__ = ["closing_servers", "plain"]


class Page:
    def __init__(self, query=""):
        self.browser = Browser(query)
        self.browser.follow(asyncio.get_running_loop())

    def widgets(self, kind):
        found, waiting = [], [self.browser._root]
        while waiting:
            found.append(widget := waiting.pop())
            waiting += reversed(getattr(widget, "children", ()))
        return [widget for widget in found if type(widget).__name__ == kind]

    @property
    def buttons(self):
        return {button.description: button for button in self.widgets("Button")}

    async def shows(self, text):
        async with asyncio.timeout(60):
            while not any(text in widget.value for widget in self.widgets("HTML")):  # noqa: ASYNC110
                await asyncio.sleep(0.02)


@pytest.fixture(autouse=True)
def _closing():
    yield
    if Browser._live:
        Browser._live.close()
        Browser._live = None


async def registry_of(armaments):
    registry = pal.InMemoryRegistry()
    await registry.register_all(armaments)
    pal.configure(registry=registry)
    return registry


def many(count):
    return [pal.Armament(name=f"tool_{n:04}", source=f"mcp:s{n % 3}") for n in range(count)]


async def test_the_number_of_widgets_does_not_grow_with_the_list_or_with_use():
    counts = []
    for size in (20, 2000):
        await registry_of(many(size))
        page = Page()
        for query in ("tool_001", "nothing", "python"):
            page.browser.search.value = query
        counts.append(len(_instances))
    assert counts[0] == counts[1]


async def test_paging_reaches_every_tool_once():
    await registry_of(many(100))
    page, seen = Page("tool_"), []
    while True:
        seen += [name for name in page.buttons if name.startswith("tool_")]
        if page.buttons["Next"].disabled:
            break
        page.buttons["Next"].click()
    assert sorted(seen) == [each.name for each in many(100)]


async def test_the_list_follows_another_kernel_whose_entries_go_only_on_a_second_click():
    registry = await registry_of([])
    page = Page("tide")
    await registry.register(pal.Armament(name="tide", source="function"))
    await page.shows("Another kernel registered this")
    assert "Call" not in page.buttons
    page.buttons["Unregister"].click()
    assert await registry.get("tide")
    page.buttons["Unregister for everyone"].click()
    await page.shows("No match.")
    assert await registry.get("tide") is None


async def test_a_shared_server_shows_its_command_and_starts_only_when_allowed(plain):
    origin = origin_of(plain.server())
    await registry_of([pal.Armament(name="plain__picture", source="mcp:plain", origin=origin)])
    page = Page("picture")
    await page.shows(str(plain.diary))
    assert "Call" not in page.buttons
    pal.configure(approve="deny")
    page.buttons["Allow and connect"].click()
    await page.shows("approval mode is deny")
    assert plain.pids == []
    pal.configure(approve="ask")
    page.buttons["Allow and connect"].click()
    await page.shows("1 of 12 tools")
    page.buttons["Call"].click()
    await page.shows("data:image/png;base64")


async def test_an_unregistered_tool_is_kept_from_agents_until_its_server_is_reconnected(plain):
    pal.add_mcp(plain.server())
    Run(["plain"], call("refuse"), call("refuse"))
    page = Page("refuse")
    await page.shows("2 failed")
    page.buttons["Unregister"].click()
    await page.shows("0 of 11 tools")
    assert "plain__refuse" not in Run(["plain"]).offered[0]
    page.browser.search.value = "plain"
    page.buttons["Reconnect"].click()
    await page.shows("11 of 12 tools")
    assert "plain__refuse" in Run(["plain"]).offered[0]


async def test_a_tool_that_takes_anything_gets_one_field_of_json():
    @pal.tool
    def total(**amounts):
        return sum(amounts.values()) * 1000

    page = Page("total")
    [field] = page.widgets("Textarea")
    for typed, shown in [("[1]", "must be a JSON object"), ('{"a": 1, "b": 2}', "3000")]:
        field.value = typed
        page.buttons["Call"].click()
        await page.shows(shown)


def test_parameters_are_read_through_references_and_optional_types():
    class Place(BaseModel):
        name: str

    def trip(to: Place, by: Literal["bus"] | None = None, days: list[int] = (1,), code: str = "7"):
        pass

    to, by, days, code = parameters_of(signature_of(trip).armament)
    assert (to.kind, to.is_required, to.read('{"name": "Faro"}')) == (
        "object",
        True,
        {"name": "Faro"},
    )
    assert (by.kind, by.is_required, by.choices) == ("string", False, ["bus"])
    assert (days.kind, days.default) == ("array of integer", "[1]")
    assert code.read("12") == "12"


async def test_a_long_table_says_what_it_leaves_out():
    await registry_of(many(300))
    text = table_bundle(listing.groups())["text/plain"]
    assert text.count("tool_") == MOST_ROWS - 1
    assert "100 not shown" in text
    assert len(session.catalogue.stored) == 300


def test_with_no_one_watching_there_is_a_table_alone_and_the_same_each_time(plain, tmp_path):
    with Kernel(tmp_path) as kernel:
        added = kernel.run(
            "%load_ext paladin_nb\nimport paladin_nb as pal\n"
            f"pal.add_mcp('plain', command={plain.command()})\n"
            "%paladin mcp add gone -- no-such-server\n%paladin registry sqlite:///tools.db"
        )
        assert "registry: sqlite:///tools.db" in added.stdout
        headless, watched = kernel.run("%paladin tools"), kernel.run("%paladin tools", answers=[])
        narrowed = kernel.run("%paladin tools says back")
    assert (len(headless.outputs), len(watched.outputs)) == (1, 2)
    assert headless.html == watched.html
    assert "plain (connected)\n  plain__echo(text*)  Says it back." in headless.text
    assert "gone (failed)\n  MCP server gone did not start." in headless.text
    assert narrowed.text.startswith("1 tool matching")


async def double_click(button, gap):
    button.click()
    await asyncio.sleep(gap)
    button.click()
    await asyncio.sleep(0.7)


@pytest.mark.parametrize("gap", [0, 0.25])
async def test_a_double_click_is_one_action(gap):
    calls = []
    for name in ("pay", "payout"):

        def tool():
            calls.append(1)
            return "paid"

        tool.__name__ = name
        pal.tool(tool)
    page = Page("pay")
    await double_click(page.buttons["Call"], gap)
    await page.shows("paid")
    assert calls == [1]
    await double_click(page.buttons["Unregister"], gap)
    assert [*session.catalogue.functions] == ["payout"]

    registry = await registry_of([pal.Armament(name="payroll", source="function")])
    await page.shows("2 of 3 tools")
    await double_click(page.buttons["Unregister"], gap)
    assert len(await registry.list_armaments()) == 2
    await double_click(page.buttons["Unregister for everyone"], gap)
    assert [each.name for each in await registry.list_armaments()] == ["payroll"]


@pytest.mark.parametrize("click_arrives", ["during", "after"])
async def test_stop_ends_a_plain_function_or_shows_that_it_had_finished(click_arrives):
    loop = asyncio.get_running_loop()

    @pal.tool
    def train():
        print("epoch 1")
        if click_arrives == "after":  # As from a front end whose clicks wait for the main thread.
            loop.call_soon(stop.click)
        else:
            threading.Timer(0.05, stop.click).start()
            time.sleep(600)
        return "all epochs"

    page = Page("train")
    page.buttons["Call"].click()
    stop = page.buttons["Stop"]
    await page.shows("stopped while running" if click_arrives == "during" else "all epochs")
    await page.shows("epoch 1")
