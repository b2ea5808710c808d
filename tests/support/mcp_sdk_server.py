"""An MCP server on the SDK, which speaks the newest protocol. Give it a port, and it serves HTTP.

With TOKEN set, it refuses any request that lacks it.
"""

import os
import sys
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Elicit, Image, MCPServer, Resolve
from pydantic import BaseModel
from starlette.responses import Response

server = MCPServer("modern", log_level="ERROR")
seen = []


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


@server.tool()
async def protocol(context: Context) -> str:
    return context.protocol_version


@server.tool()
async def grow(context: Context) -> None:
    server.add_tool(lambda: "here", name="grown")
    await context.notify_tools_changed()


@server.tool()
async def hang() -> None:
    seen.append("started")
    try:
        await anyio.sleep_forever()
    finally:
        seen.append("cancelled")


@server.tool()
def history() -> list[str]:
    return seen


@server.tool()
async def large_picture(context: Context) -> Image:
    await context.report_progress(1, 1)  # The answer then comes as an event, not as plain JSON.
    return Image(data=bytes(3_000_000), format="png")


class Party(BaseModel):
    guests: int


def ask_party() -> Elicit[Party]:
    return Elicit("How many are you?", Party)


@server.tool()
def book(party: Annotated[Party, Resolve(ask_party)]) -> str:
    return f"Booked for {party.guests}."


def guarded(app):
    async def check(scope, receive, send):
        wanted = (b"authorization", f"Bearer {os.environ.get('TOKEN')}".encode())
        is_refused = "TOKEN" in os.environ and wanted not in scope.get("headers", [wanted])
        await (Response(status_code=401) if is_refused else app)(scope, receive, send)

    return check


match sys.argv[1:]:
    case [kind, port]:
        app = server.sse_app(sse_path="/events") if kind == "sse" else server.streamable_http_app()
        uvicorn.run(guarded(app), host="127.0.0.1", port=int(port), log_level="error")
    case _:
        server.run()
