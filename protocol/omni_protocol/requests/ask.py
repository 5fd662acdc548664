from omni_protocol.requests import Request


class Ask(Request[str], kw_only=True):
    """An aside: answered from the context, read-only, and kept only as a note."""

    method = "ask"
    effect = "starts a turn"
    slow = True

    text: str
    session: str | None = None
