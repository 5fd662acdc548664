"""Lays out rows in aligned columns."""

from collections.abc import Sequence

from omni_client.render.words import clipped, width_of
from omni_client.terminal import Style, out, visible

Cell = str | tuple[str, Style]


def table(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    """Leaves out empty columns. On a terminal, each line is clipped to fit."""
    cells = [
        [
            (visible(cell), ()) if isinstance(cell, str) else (visible(cell[0]), cell[1:])
            for cell in row
        ]
        for row in ([(title, "bold") for title in header], *rows)
    ]
    columns = [at for at in range(len(header)) if any(row[at][0] for row in cells[1:])]
    widths = {at: max(width_of(row[at][0]) for row in cells) for at in columns}
    limit = out.size.columns if out.is_terminal else 10**6
    lines = []
    for row in cells:
        pieces, room = [], limit
        for at in columns:
            if room > 1:
                text = clipped(row[at][0], room)
                pieces.append(out.text(text, *row[at][1]) + " " * (widths[at] - width_of(text)))
            room -= widths[at] + 2
        lines.append("  ".join(pieces).rstrip() + "\n")
    return "".join(lines)
