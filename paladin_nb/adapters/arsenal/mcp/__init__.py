"""Tools from MCP servers. The SDK is imported with `link`, at the first connection."""
