"""The browser's widgets, driven from Python on a loop of the test's own."""

import asyncio
import threading
import time
from typing import Literal

import pytest
from ipywidgets import widget_serialization
from pydantic import BaseModel

import paladin_nb as pal
from paladin_nb.testing import call
from tests.notebook.shell import WIDGET, Parsed
from tests.support.documents import reports
from tests.support.kernel import Kernel
from tests.support.mcp_servers import Run, closing_servers, plain

__all__ = ["closing_servers", "plain"]


class Page:
    def __init__(self, shell, query=""):
        [view] = shell.run(f"%paladin tools {query}").data(WIDGET)
        self.root = widget_serialization["from_json"](f"IPY_MODEL_{view['model_id']}", None)
        self.search = self.widgets("Text")[0]

    def widgets(self, kind):
        found, waiting = [], [self.root]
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


async def registry_of(armaments):
    registry = pal.InMemoryRegistry()
    await registry.register_all(armaments)
    pal.configure(registry=registry)
    return registry


def many(count):
    return [pal.Armament(name=f"tool_{n:04}", source=f"mcp:s{n % 3}") for n in range(count)]


async def test_the_number_of_widgets_does_not_grow_with_the_list_or_with_use(shell):
    counts = []
    for size in (20, 2000):
        await registry_of(many(size))
        page = Page(shell)
        for query in ("tool_001", "nothing", "python"):
            page.search.value = query
        counts.append(len(shell.models))
    assert counts[0] == counts[1]


async def test_paging_reaches_every_tool_once(shell):
    await registry_of(many(100))
    page, seen = Page(shell, "tool_"), []
    while True:
        seen += [name for name in page.buttons if name.startswith("tool_")]
        if page.buttons["Next"].disabled:
            break
        page.buttons["Next"].click()
    assert sorted(seen) == [each.name for each in many(100)]


async def test_the_list_follows_another_kernel_whose_entries_go_only_on_a_second_click(shell):
    registry = await registry_of([])
    page = Page(shell, "tide")
    await registry.register(pal.Armament(name="tide", source="function"))
    await page.shows("Another kernel registered this")
    assert "Call" not in page.buttons
    page.buttons["Unregister"].click()
    assert await registry.get("tide")
    page.buttons["Unregister for everyone"].click()
    await page.shows("No match.")
    assert await registry.get("tide") is None


async def test_a_shared_server_shows_its_command_and_starts_only_when_allowed(shell, plain):
    origin = {"version": 1, "mcp": {"command": plain.command()}}
    await registry_of([pal.Armament(name="plain__picture", source="mcp:plain", origin=origin)])
    page = Page(shell, "picture")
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


async def test_an_unregistered_tool_is_kept_from_agents_until_its_server_is_reconnected(
    shell, plain
):
    pal.add_mcp(plain.server())
    Run(["plain"], call("refuse"), call("refuse"))
    page = Page(shell, "refuse")
    await page.shows("2 failed")
    page.buttons["Unregister"].click()
    await page.shows("0 of 11 tools")
    assert "plain__refuse" not in Run(["plain"]).offered[0]
    page.search.value = "plain"
    page.buttons["Reconnect"].click()
    await page.shows("11 of 12 tools")
    assert "plain__refuse" in Run(["plain"]).offered[0]


async def test_a_tool_that_takes_anything_gets_one_field_of_json(shell):
    @pal.tool
    def total(**amounts):
        return sum(amounts.values()) * 1000

    page = Page(shell, "total")
    [field] = page.widgets("Textarea")
    for typed, shown in [("[1]", "must be a JSON object"), ('{"a": 1, "b": 2}', "3000")]:
        field.value = typed
        page.buttons["Call"].click()
        await page.shows(shown)


async def test_parameters_are_read_through_references_and_optional_types(shell):
    class Place(BaseModel):
        name: str

    @pal.tool
    def trip(to: Place, by: Literal["bus"] | None = None, days: list[int] = (1,), code: str = "7"):
        return f"{to.name} {by} {code!r}"

    page = Page(shell, "trip")
    labels = [Parsed(each.value).text for each in page.widgets("HTML") if 'pb-label"' in each.value]
    assert [label.split("\N{EN SPACE}") for label in labels] == [
        ["to", "object", "required"],
        ["by", "string"],
        ["days", "array of integer"],
        ["code", "string"],
    ]
    (to, days, code), [by] = page.widgets("Textarea"), page.widgets("Dropdown")
    assert (to.placeholder, days.placeholder) == ("JSON: { … }", "default: [1]")
    assert [label for label, _ in by.options] == ["(not set)", "bus"]
    to.value, by.label, code.value = '{"name": "Faro"}', "bus", "12"
    page.buttons["Call"].click()
    await page.shows("Faro bus &#x27;12&#x27;")


async def test_a_long_table_says_what_it_leaves_out(shell):
    await registry_of(many(300))
    text = shell.run("%paladin tools").text
    assert text.startswith("301 tools")
    assert text.count("tool_") == 199
    assert "100 not shown" in text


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
    assert (len(headless.outputs), len(watched.outputs)) == (1, 3)
    assert headless.html == watched.data("text/html")[0]
    assert "\nplain\n  plain__echo(text*)  Says it back." in headless.text
    assert "gone (failed)\n  MCP server gone did not start." in headless.text
    assert narrowed.text.startswith("1 tool matching")


async def test_the_functions_that_agents_were_given_are_listed_and_can_be_called(shell):
    def tide(port: str = "Faro") -> str:
        return f"High in {port}"

    def wind() -> None: ...
    def rain() -> None: ...
    def unused() -> None: ...

    inner = pal.Paladin(name="inner", system_prompt="Go.", tools=[pal.tool(rain), wind, "python"])
    outer = pal.Paladin(name="outer", system_prompt="Go.", tools=["gone"], handoffs=[inner])
    shell.run("pass", team=pal.Formation([outer]), tide=tide, unused=unused)
    page = Page(shell, "tide")
    shell.run("%%paladin define sailor --tools tide\nSail.")
    await page.shows("Agents&#x27; own functions")
    assert "Unregister" not in page.buttons
    page.buttons["Call"].click()
    await page.shows("High in Faro")
    listed = shell.run("%paladin tools").text
    assert listed.endswith("Functions\n  rain()\n\nAgents' own functions\n  tide(port)\n  wind()")


async def test_a_servers_question_is_declined_and_the_result_says_so(shell, plain):
    pal.add_mcp(plain.server("curious"))
    page = Page(shell, "plain__pay")
    page.buttons["Call"].click()
    await page.shows("asked “Pay here.” and got no answer")


async def double_click(button, gap):
    button.click()
    await asyncio.sleep(gap)
    button.click()
    await asyncio.sleep(0.7)


@pytest.mark.parametrize("gap", [0, 0.25])
async def test_a_double_click_is_one_action(shell, gap):
    calls = []
    for name in ("pay", "payout"):

        def tool():
            calls.append(1)
            return "paid"

        tool.__name__ = name
        pal.tool(tool)
    page = Page(shell, "pay")
    await double_click(page.buttons["Call"], gap)
    await page.shows("paid")
    assert calls == [1]
    await double_click(page.buttons["Unregister"], gap)
    await page.shows("1 of 2 tools")
    assert ("pay" in page.buttons, "payout" in page.buttons) == (False, True)

    registry = await registry_of([pal.Armament(name="payroll", source="function")])
    await page.shows("2 of 3 tools")
    await double_click(page.buttons["Unregister"], gap)
    assert len(await registry.list_armaments()) == 2
    await double_click(page.buttons["Unregister for everyone"], gap)
    assert [each.name for each in await registry.list_armaments()] == ["payroll"]


@pytest.mark.parametrize("click_arrives", ["during", "after"])
async def test_stop_ends_a_plain_function_or_shows_that_it_had_finished(shell, click_arrives):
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

    page = Page(shell, "train")
    page.buttons["Call"].click()
    stop = page.buttons["Stop"]
    await page.shows("stopped while running" if click_arrives == "during" else "all epochs")
    await page.shows("epoch 1")


async def test_a_library_is_listed_by_its_variable_and_can_be_searched(shell):
    shell.variables["library"] = reports()
    page = Page(shell, "library")
    assert "Unregister" not in page.buttons
    page.widgets("Textarea")[0].value = "refund"
    page.buttons["Call"].click()
    await page.shows("terms.pdf, page 2")
    page.buttons["library"].click()
    await page.shows("--tools library")
