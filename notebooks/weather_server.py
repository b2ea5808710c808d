"""The MCP server of lesson 4. It answers from data/seattle.csv, over standard input and output."""

import csv
from pathlib import Path

from mcp.server.mcpserver import MCPServer

with (Path(__file__).parent / "data" / "seattle.csv").open(encoding="utf-8") as file:
    DAYS = list(csv.DictReader(file))

server = MCPServer("seattle", log_level="ERROR")


def days_of(year: int) -> list[dict[str, str]]:
    return [day for day in DAYS if day["date"].startswith(f"{year}-")]


@server.tool(structured_output=False)
def hottest_day(year: int) -> str:
    """The hottest day of a year in Seattle."""
    if not (days := days_of(year)):
        return "The data cover only 2012 to 2015."
    day = max(days, key=lambda day: float(day["temp_max"]))
    return f"{day['date']}, with {day['temp_max']} degrees Celsius"


@server.tool(structured_output=False)
def wettest_day(year: int) -> str:
    """The wettest day of a year in Seattle."""
    if not (days := days_of(year)):
        return "The data cover only 2012 to 2015."
    day = max(days, key=lambda day: float(day["precipitation"]))
    return f"{day['date']}, with {day['precipitation']} mm"


if __name__ == "__main__":
    server.run()
