"""The forms of `%%paladin` and `%paladin`. Each parses, calls the Python interface and displays."""

from dataclasses import replace

from paladin_nb.notebook.commands import (
    ask,
    define,
    export,
    map,
    mcp,
    memory,
    records,
    settings,
    spending,
    status,
    team,
    tools,
)

CELL = replace(ask.ASK, forms={"define": define.DEFINE, "team": team.TEAM, "map": map.MAP})
LINE = replace(
    status.STATUS,
    forms={
        "model": settings.MODEL,
        "approve": settings.APPROVE,
        "tools": tools.TOOLS,
        "registry": tools.REGISTRY,
        "mcp": mcp.MCP,
        "replay": records.REPLAY,
        "records": records.RECORDS,
        "share": settings.SHARE,
        "memory": memory.MEMORY,
        "export": export.EXPORT,
        "usage": spending.USAGE,
        "budget": spending.BUDGET,
    },
)
