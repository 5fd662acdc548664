"""The chat's panels in a pseudo-terminal, in a form that is the same on every run."""

import re

from tests.support.output import stable
from tests.support.terminal import ENTER, ESC

WIDE, NARROW, LINES = 120, 60, 36
_TITLE = re.compile(r"── (Time machine|Re(run|play|word)|Race|Apply|Sessions|Context|.* needs you)")
_VARYING = {r"(?<= )[ \d]\ds$": " 0s", r"\b\d:\d\d\b": "0:00", r"\$\d\.\d\d\b": "$0.00"}


def attach(terminal, *words):
    opened = terminal("attach", *words, columns=WIDE, lines=LINES)
    opened.see("? for help")
    return opened


def say(omni, opened, text):
    """Sends a message from the chat, and waits for the end of its turn."""
    before = len(omni.model.requests)
    opened.type(text, ENTER)
    opened.until(lambda: len(omni.model.requests) > before, "a request")
    omni("wait")


def _rows(opened):
    rows = opened.rows[-LINES:]
    starts = [at for at, row in enumerate(rows) if _TITLE.match(row)]
    return rows[starts[-1] :] if starts else []


def see(opened, *texts):
    """Waits until the panel itself, and not the scrollback, has all the texts."""
    opened.until(lambda: all(text in "\n".join(_rows(opened)) for text in texts), repr(texts))


def see_no(opened, text):
    opened.until(lambda: text not in "\n".join(_rows(opened)), f"{text!r} to go")


def travel(opened, *keys):
    """Opens the time machine. A key that came with the Esc would be taken for Alt and that key."""
    opened.type(ESC, ESC)
    see(opened, "Time machine")
    opened.type(*keys)


def see_closed(opened):
    opened.until(lambda: not _rows(opened), "the panel to close")


def panel(omni, opened, *texts, columns=WIDE):
    """Returns the panel at that width, once it has the texts. Its padding is left out."""
    if opened.screen.columns != columns:
        drawn = len(opened.output)
        opened.resize(columns)
        opened.until(lambda: "── ".encode() in opened.output[drawn:], "the panel to be drawn again")
    found = []

    def is_ready():
        found[:] = _rows(opened)
        is_whole = found and len(found[0]) == columns - 1
        return is_whole and all(text in "\n".join(found) for text in texts)

    opened.until(is_ready, repr(texts))
    text = "".join(f"{row}\n" for row in found if row)
    for pattern, constant in _VARYING.items():
        text = re.sub(pattern, constant, text, flags=re.MULTILINE)
    return stable(omni, text)
