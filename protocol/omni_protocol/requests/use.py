from omni_protocol.requests import Request
from omni_protocol.settings import McpServer
from omni_protocol.views import Session


class Use(Request[Session], kw_only=True):
    """Makes a session current."""

    method = "session.use"

    session: str
    mcp_servers: tuple[McpServer, ...] | None = None
    """The session's engine gets these from now on. They may hold secrets, so are never stored."""
