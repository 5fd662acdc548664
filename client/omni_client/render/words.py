"""Small values in words."""

import time
from unicodedata import combining, east_asian_width

from omni_client.terminal import Style
from omni_protocol.views import Session, Status

_STATUSES: dict[Status, tuple[str, Style]] = {
    "waiting": ("Needs you / Waiting", "yellow"),
    "stopped": ("Needs you / Stopped", "yellow"),
    "failed": ("Needs you / Failed", "red"),
    "running": ("Running", "green"),
    "idle": ("Idle", "dim"),
    "paused": ("Paused", "blue"),
    "archived": ("Archived", "dim"),
}
_UNITS = ((86400 * 365, "y"), (86400, "d"), (3600, "h"), (60, "m"))


def status_label(status: Status) -> tuple[str, Style]:
    return _STATUSES[status]


def age(moment: float) -> str:
    seconds = max(0, int(time.time() - moment))
    return next(
        (f"{seconds // size}{unit}" for size, unit in _UNITS if seconds >= size), f"{seconds}s"
    )


def cost(dollars: float | None) -> str:
    return "" if dollars is None else f"${dollars:.2f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def engine_and_model(session: Session) -> str:
    model = session.answered_by or session.model
    return f"{session.engine}:{model}" if model else session.engine


def _cells(character: str) -> int:
    return 0 if combining(character) else 2 if east_asian_width(character) in "WF" else 1


def width_of(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def clipped(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    text = text[: max(width - 1, 0)]
    while text and width_of(text) >= width:
        text = text[:-1]
    return text + "…"
