"""Tools: functions, a model's code and MCP servers."""
