from tests.support.mcp_servers import closing_servers, plain

__all__ = ["closing_servers", "plain"]
