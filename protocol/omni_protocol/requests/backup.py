from omni_protocol.requests import Request


class BackUp(Request[str], kw_only=True):
    """Copies the store to a new file on the daemon's machine, checks it, and returns its path."""

    method = "store.backup"
    slow = True

    file: str
