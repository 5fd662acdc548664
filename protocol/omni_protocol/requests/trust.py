from omni_protocol.requests import Request


class Trust(Request[None], kw_only=True):
    """Lets a folder's own hooks, MCP servers and settings run, from now on.

    Show the person the message of the `untrusted` problem first: it lists what would run.
    """

    method = "trust"

    folder: str | None = None
    """None trusts the folder of this connection's next request that could start an engine."""
