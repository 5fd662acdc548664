from omni_protocol.differences import Difference
from omni_protocol.requests import Request
from omni_protocol.requests.show import Count
from omni_protocol.views import Revision


class LoggedRevision(Revision, kw_only=True, omit_defaults=True):
    differences: list[Difference] | None = None
    """What it changed in the history. It is there only if `patch` was set."""


class Log(Request[list[LoggedRevision]], kw_only=True):
    """Lists the revisions of a session, newest first."""

    method = "log"
    effect = "reads"

    session: str | None = None
    limit: Count | None = None
    patch: bool = False
    """Add what each revision changed."""
    full: bool = False
    """With `patch`, shorten nothing, and keep every unchanged line of a changed message."""
