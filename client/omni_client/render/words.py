"""Words for small values, and the width of text in a terminal."""

import os
import shlex
import time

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
_OWN_SIGNS = str.maketrans("", "", "…→├└─│")


def status_label(status: Status) -> tuple[str, Style]:
    return _STATUSES[status]


def age(moment: float) -> str:
    seconds = max(0, int(time.time() - moment))
    return next(
        (f"{seconds // size}{unit}" for size, unit in _UNITS if seconds >= size), f"{seconds}s"
    )


def cost(dollars: float | None) -> str:
    return "" if dollars is None else f"${dollars:.2f}"


def command_in(cwd: str, words: list[str]) -> str:
    """Returns a line for the user's shell that runs a command in a directory."""
    is_here = os.path.realpath(cwd) == os.path.realpath(".")
    return shlex.join(words) if is_here else f"cd {shlex.quote(cwd)} && {shlex.join(words)}"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def engine_and_model(session: Session) -> str:
    model = session.answered_by or session.model
    return f"{session.engine}:{model}" if model else session.engine


def parse_engine(choice: str) -> tuple[str | None, str | None]:
    """Splits NAME[:MODEL] into the engine and the model. A model may contain colons."""
    engine, _, model = choice.partition(":")
    return engine or None, model or None


def _is_plain(text: str) -> bool:
    """Whether each character is ASCII or one of omni's own signs, and so takes one cell."""
    return text.isascii() or text.translate(_OWN_SIGNS).isascii()


def width_of(text: str) -> int:
    """Returns how many terminal cells the text takes."""
    if _is_plain(text):
        return len(text)
    import wcwidth  # Loading it would add half to the time of a command.

    return wcwidth.width(text, control_codes="ignore")


def clipped(text: str, width: int) -> str:
    """Shortens the text to `width` cells, without splitting a grapheme cluster."""
    if width_of(text) <= width:
        return text
    if _is_plain(text):
        return text[: max(width - 1, 0)] + "…"
    import wcwidth

    kept, room = [], width - 1
    for grapheme in wcwidth.iter_graphemes(text):
        room -= width_of(grapheme)
        if room < 0:
            break
        kept.append(grapheme)
    return "".join(kept) + "…"


def replay_price(turns: int, attempts: int = 1) -> str:
    if attempts == 1:
        return f"The replay takes {counted(turns, 'turn')}."
    each = f"{turns} in each of {attempts} attempts"
    return f"The replay takes {counted(turns * attempts, 'turn')}: {each}."
