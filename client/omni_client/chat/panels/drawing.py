"""Styled lines, and the ways in which panels lay them out."""

from collections.abc import Sequence

from rich.text import Text

from omni_client.chat.rows import console, fitted, width
from omni_client.render.words import width_of
from omni_client.terminal import Style, out, visible

Piece = str | tuple[str, Style]
Line = Sequence[Piece]

_ROOM_FOR_GAPS = 20


def _text_of(piece: Piece) -> str:
    return piece if isinstance(piece, str) else piece[0]


def length(line: Line) -> int:
    return sum(width_of(visible(_text_of(piece))) for piece in line)


def cell(line: Line, room: int) -> list[Piece]:
    """Cuts or pads the line to exactly `room` cells."""
    pieces: list[Piece] = []
    for piece in line:
        if room > 0:
            text = fitted(_text_of(piece), room)
            pieces.append(text if isinstance(piece, str) else (text, piece[1]))
            room -= width_of(text)
    return [*pieces, " " * room]


def painted(line: Line) -> str:
    pieces = cell(line, width())[:-1]
    return "".join(each if isinstance(each, str) else out.text(*each) for each in pieces).rstrip()


def spread(left: Line, right: Line) -> Line:
    """Puts `right` at the right edge. It is `left` that gives way."""
    return [*cell(left, width() - length(right)), *right]


def rule(*title: Piece) -> Line:
    start: Line = [("── ", "dim"), *title, " "]
    return [*start, ("─" * (width() - length(start)), "dim")]


def gap(room: int) -> list[Line]:
    """Returns a blank line to set parts apart, unless rows are scarce."""
    return [[]] if room >= _ROOM_FOR_GAPS else []


def pointer(is_chosen: bool) -> Piece:
    return ("❯ ", "cyan") if is_chosen else "  "


def wrap(text: str, room: int, style: Style | None = None, mark: str = "") -> list[Line]:
    """Wraps plain text, with `mark` before the first line and a hanging indent after it."""
    indent = width_of(mark)
    lines = Text(visible(text).strip("\n")).wrap(console, max(room - indent, 2))
    texts = ((" " * indent if at else mark) + line.plain.rstrip() for at, line in enumerate(lines))
    return [[(each, style) if style else each] for each in texts]


def key_help(keys: Sequence[tuple[str, str]]) -> list[Line]:
    """Lists keys with what they do, on as many lines as that takes."""
    lines: list[list[Piece]] = [[]]
    for key, effect in keys:
        entry: Line = ["  ", (key, "cyan"), (f" {effect}", "dim")]
        if length([*lines[-1], *entry]) > width():
            lines.append([])
        lines[-1] += entry
    return [*lines]
