from omni_protocol.requests import Request


class GetDraft(Request[str], kw_only=True):
    """Returns the session's unsent text."""

    method = "draft.get"
    effect = "reads"

    session: str | None = None


class SetDraft(Request[None], kw_only=True):
    """Replaces the session's unsent text."""

    method = "draft.set"

    session: str | None
    text: str
