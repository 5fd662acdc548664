from omni_protocol.requests import Request


class GetChanges(Request[str], kw_only=True):
    """Returns what a session has changed in its worktree, as a unified diff.

    This is the work that `Apply` would bring over. It can be read while the turn runs.
    """

    method = "session.changes"
    effect = "reads"
    slow = True

    session: str | None = None
