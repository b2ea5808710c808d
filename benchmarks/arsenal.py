"""What our Arsenal adds to an MCP call, and how the tool browser copes with 2,000 tools.

    python benchmarks/arsenal.py

Calls go over stdio to two copies of one server, in alternation, so that both meet the same noise.
The browser is timed in a real kernel, from the request to the last message for the front end.
Drawing in the page is not counted. It exits with 1 if a figure misses its target.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.server.mcpserver import MCPServer

import paladin_nb as pal
from paladin_nb.adapters.arsenal.toolbox import Toolbox
from paladin_nb.runtime.api import session
from paladin_nb.runtime.threads import wait_for

CALLS, TOOLS = 1000, 2000
SERVER = [sys.executable, __file__, "serve"]
FILL = """%load_ext paladin_nb
import paladin_nb as pal
registry = pal.InMemoryRegistry()
schema = {{"properties": {{"city": {{"type": "string"}}, "days": {{"type": "integer"}}}}}}
await registry.register_all(
    pal.Armament(name=f"s{{n % 20}}__tool_{{n}}", source=f"mcp:s{{n % 20}}", parameters=schema,
                 description=f"Looks up series {{n}} for a city and returns its daily values. " * 3)
    for n in range({count})
)
pal.configure(registry=registry)"""
SEARCH = "sys.modules['paladin_nb.notebook.browser.window'].Browser._live.search.value = {!r}"


def serve() -> None:
    server = MCPServer("sums", log_level="ERROR")

    @server.tool()
    async def add(a: int, b: int) -> int:
        return a + b

    server.run()


async def seconds(work: Callable[[], Awaitable[object]]) -> float:
    started = time.perf_counter()
    await work()
    return time.perf_counter() - started


async def call_times() -> tuple[float, float]:
    """The median milliseconds of a call through the bare SDK, and through ours."""
    arguments = {"a": 1, "b": 2}
    source = session.catalogue.resolve(pal.McpServer("sums", SERVER, trust=True))
    toolbox = Toolbox([source], lambda approval: asyncio.sleep(0, False))

    async def ours() -> None:
        result = await toolbox.invoke(pal.ArmamentCall(tool_name="sums__add", arguments=arguments))
        assert result.output == 3

    # Like ours, it does not check results against a schema, which makes it as fast as it gets.
    target = StdioServerParameters(command=SERVER[0], args=SERVER[1:])
    async with Client(target, validate_tool_results=False) as client:
        pairs = [
            (await seconds(lambda: client.call_tool("add", arguments)), await seconds(ours))
            for _ in range(CALLS)
        ]
    bare, through = (statistics.median(times) * 1000 for times in zip(*pairs, strict=True))
    return bare, through


def browser_times(count: int) -> tuple[float, float, int]:
    """Seconds to open for the first time, seconds for the slowest keystroke, and widgets made."""
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.support.kernel import Kernel

    with tempfile.TemporaryDirectory() as folder, Kernel(folder) as kernel:

        def timed(code: str) -> tuple[float, int]:
            started = time.perf_counter()
            cell = kernel.run(code, answers=[])
            assert cell.error is None, cell.error
            widgets = sum(message["msg_type"] == "comm_open" for message in cell.messages)
            return time.perf_counter() - started, widgets

        timed(f"{FILL.format(count=count)}\nimport sys")
        opening, widgets = timed("%paladin tools")
        typed = "series 19"
        keystrokes = [timed(SEARCH.format(typed[:n]))[0] for n in range(1, len(typed) + 1)]
    return opening, max(keystrokes), widgets


def main() -> int:
    bare, through = wait_for(call_times())
    opening, keystroke, widgets = browser_times(TOOLS)
    few = browser_times(20)[2]
    print(f"MCP call: {bare:.2f} ms with the bare SDK, {through:.2f} ms through the Arsenal")
    figures = [
        ("added to a call, ms", through - bare, 1),
        (f"opening with {TOOLS} tools, s", opening, 0.5),
        ("slowest keystroke, s", keystroke, 0.1),
        ("widgets, against those for 20 tools", widgets, few),
    ]
    for name, figure, most in figures:
        print(f"{name:<38}{figure:>7.3g}   at most {most:<5g}{'' if figure <= most else 'MISSED'}")
    return any(figure > most for _, figure, most in figures)


if __name__ == "__main__":
    sys.exit(serve() if sys.argv[1:] == ["serve"] else main())
