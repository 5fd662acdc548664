from omni_protocol.requests import Request


class GetChanges(Request[str], kw_only=True):
    """Returns what a session has changed in its worktree, as a unified diff.

    This is the work that `Apply` would bring over. It can be read while the turn runs.
    """

    method = "session.changes"
    effect = "reads"
    slow = True

    session: str | None = None


class GetUncommitted(Request[str], kw_only=True):
    """Returns a checkout's changes since its last commit, with untracked files, as a unified diff.

    Like `git diff`, it runs the repository's filters, so it does not count as only reading.
    """

    method = "checkout.uncommitted"
    slow = True

    cwd: str
    """Any directory of the checkout, as an absolute path."""
