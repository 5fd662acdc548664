from omni_protocol.requests import Request


class Remove(Request[None]):
    """Deletes a session and erases what no other session shares."""

    method = "session.remove"
    slow = True

    session: str
