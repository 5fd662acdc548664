from msgspec import Struct

from omni_protocol.requests import Request


class Version(Struct, kw_only=True):
    message: str
    """The id of the message."""
    session: str
    """Of the sessions that have this version, the one that was asked about, or else the newest."""
    engine: str
    preview: str


class Versions(Struct, kw_only=True):
    """The messages that related sessions have at one place, after the same history."""

    index: int
    message: str
    """The id of the session's own message there."""
    versions: list[Version]
    """The oldest is first."""
    own: int
    """Which of them is the session's own, counting from 0."""


class ListVersions(Request[list[Versions]], kw_only=True):
    """Lists the places where a session's source, forks and siblings go another way, in order.

    Archived sessions are left out.
    """

    method = "session.versions"
    effect = "reads"

    session: str | None = None
