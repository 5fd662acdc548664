from omni_protocol.requests import Request


class Ask(Request[str], kw_only=True):
    """Asks a side question. A read-only engine answers it, and it is stored only as a note."""

    method = "ask"
    effect = "starts a turn"
    slow = True

    text: str
    session: str | None = None
