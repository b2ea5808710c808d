"""Tools from MCP servers. The SDK is imported with `client`, at the first connection."""
