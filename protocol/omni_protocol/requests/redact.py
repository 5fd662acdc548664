from msgspec import Struct

from omni_protocol.requests import Request

# A shorter one would match ordinary text, and erasing cannot be undone.
LEAST_SECRET_BYTES = 6
MOST_SECRET_BYTES = 16 * 1024


class Holder(Struct):
    """A session that holds the secret."""

    session: str
    title: str
    places: dict[str, int]
    """How many of each, such as {"message": 2, "draft": 1}."""
    example: str = ""
    """One line of a message, as it reads afterwards."""


class Redacted(Struct):
    """None of it quotes the secret."""

    sessions: list[Holder]
    elsewhere: dict[str, int]
    """As `Holder.places`, for what belongs to no session."""
    stopped: list[str]
    """The sessions whose turn or background work is stopped, because their engine holds it."""
    out_of_reach: list[str]
    """Copies that omni cannot erase."""


class Redact(Request[Redacted], kw_only=True):
    """Finds a secret in all that omni keeps and, with `erase`, erases it for good."""

    method = "redact"
    slow = True

    secret: str
    """White space around it is ignored."""
    erase: bool = False
