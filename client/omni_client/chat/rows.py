"""Text as rows for the terminal. A row is a string that is ready to write, colours included."""

from rich.color import ColorSystem
from rich.console import Console
from rich.text import Text

from omni_client.render.words import clipped, width_of
from omni_client.terminal import Style, out, visible

console = Console(color_system="standard", force_terminal=True, tab_size=4)


def width() -> int:
    """Leaves out the last column, which terminals treat in different ways."""
    return max(out.size.columns - 1, 10)


def paint(text: Text) -> str:
    """Converts styles to escape codes. `text` must already have gone through `visible`."""
    if not out.has_colour or not (text.spans or text.style):
        return text.plain
    if not text.spans:
        text = Text.assemble(text)
    return "".join(
        style.render(piece, color_system=ColorSystem.STANDARD) if style else piece
        for piece, style, _ in text.render(console)
    )


def fitted(text: str, room: int) -> str:
    """Returns the text as one line of at most `room` cells."""
    line = visible(text[: max(room, 0) * 4]).replace("\n", " ").replace("\t", " ")
    return clipped(line, room)


def row(*pieces: str | tuple[str, Style]) -> str:
    """Joins styled pieces into one line, cut off at the terminal's edge."""
    painted, room = "", width()
    for piece in pieces:
        text, styles = (piece, ()) if isinstance(piece, str) else (piece[0], piece[1:])
        if room > 1:
            text = fitted(text, room)
            painted += out.text(text, *styles)
            room -= width_of(text)
    return painted


def wrapped(text: str, *styles: Style, mark: str = "") -> list[str]:
    """Wraps plain text, with `mark` before the first row and a hanging indent after it."""
    indent = width_of(mark)
    lines = Text(visible(text).strip("\n")).wrap(console, width() - indent)
    return [
        out.text(f"{' ' * indent if number else mark}{line.plain}".rstrip(), *styles)
        for number, line in enumerate(lines)
    ]
