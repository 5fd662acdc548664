"""What the shell can complete."""

from collections.abc import Callable

from omni_client.cli.parameters import Completes
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.set import ListEngines

_MOST_SESSIONS = 200


def _sessions(incomplete: str) -> list[tuple[str, str]]:
    try:
        sessions = connect().call(ListSessions(limit=_MOST_SESSIONS)).sessions
    except OmniError:
        return []
    # A title is left out as the description: typer would paste it into code for zsh to run.
    words = ((word, f"{s.engine}, {s.status}") for s in sessions for word in (s.name, s.id))
    return [
        (w, about) for w, about in words if w and w.startswith(incomplete) and _is_plain(w + about)
    ]


def _engines(incomplete: str) -> list[tuple[str, str]]:
    try:
        names = connect().call(ListEngines())
    except OmniError:
        return []
    return [(name, "") for name in names if name.startswith(incomplete) and _is_plain(name)]


def _is_plain(text: str) -> bool:
    return all(character.isalnum() or character in "-_., " for character in text)


COMPLETERS: dict[Completes, Callable[[str], list[tuple[str, str]]]] = {
    "session": _sessions,
    "engine": _engines,
}
