from msgspec import Struct

from omni_protocol.requests import Request


class Edit(Struct, frozen=True, kw_only=True):
    """A passage of a file and what replaces it, as a tool call gives them."""

    path: str
    """It is spelled as in the call, so it may be relative to the session's directory."""
    old: str | None
    """It is None if the call writes the whole file."""
    new: str


def sides_of(hunk: str) -> tuple[str, str]:
    """Returns the text before and after a hunk of a diff, which is given without its header."""
    lines = hunk.removesuffix("\n").split("\n")
    old, new = (
        "".join(f"{line[1:]}\n" for line in lines if line[:1] in ("", " ", sign)) for sign in "-+"
    )
    return old, new


Edits = dict[str, dict[str, list[Edit]]]


class GetEdits(Request[Edits], kw_only=True):
    """Returns what replies' tool calls say they change in files, by message id and then call id."""

    method = "session.edits"
    effect = "reads"

    session: str | None = None
    messages: list[str]
    """Each is an index or an id, as in `Show.message`."""
