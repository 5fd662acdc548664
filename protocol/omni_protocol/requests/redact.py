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
    """How often each kind of place holds it, such as {"message": 2, "draft": 1}."""
    example: str = ""
    """One line of a message that holds it, as it reads once redacted."""


class Redacted(Struct):
    """Where the secret was found. No field quotes the secret."""

    sessions: list[Holder]
    elsewhere: dict[str, int]
    """The same counts as `Holder.places`, for places that belong to no session."""
    stopped: list[str]
    """The sessions whose turn or background work is stopped, because their engine holds it."""
    out_of_reach: list[str]
    """Each line names copies that omni cannot erase."""


class Redact(Request[Redacted], kw_only=True):
    """Finds a secret in everything that omni stores and, with `erase`, erases it for good."""

    method = "redact"
    slow = True

    secret: str
    """White space around the secret is ignored."""
    erase: bool = False
