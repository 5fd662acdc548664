"""The parts of a long list or text that are on the screen."""

from collections.abc import Sequence

from omni_client.chat.panels.drawing import Line
from omni_client.render.words import counted


class Window:
    """It moves only as far as it must to keep the chosen row in view."""

    def __init__(self) -> None:
        self._top = 0

    def around(self, chosen: int, count: int, room: int) -> range:
        room = max(room, 1)
        margin = min(1, (room - 1) // 2)  # A neighbour shows that the list goes on.
        top = min(max(self._top, chosen + margin - room + 1), chosen - margin)
        self._top = max(0, min(top, count - room))
        return range(self._top, min(count, self._top + room))


class Pages:
    """Lines that PgUp and PgDn page through."""

    def __init__(self) -> None:
        self._top, self._size = 0, 1

    def turn(self, by: int) -> None:
        self._top = max(0, self._top + by * self._size)

    def scroll(self, by: int) -> None:
        self._top = max(0, self._top + by)

    def rewind(self) -> None:
        self._top = 0

    def shown(self, count: int, room: int) -> range:
        """If not all lines fit, one row is left for `rest`."""
        self._size = max(1, room if count <= room else room - 1)
        self._top = max(0, min(self._top, count - self._size))
        return range(self._top, min(count, self._top + self._size))

    def rest(self, count: int) -> list[Line]:
        if (below := count - self._top - self._size) > 0:
            return [[(f"  … {counted(below, 'more line')}: PgDn", "yellow")]]
        return [[(f"  {counted(self._top, 'line')} above: PgUp", "dim")]] if self._top else []

    def of(self, lines: Sequence[Line], room: int) -> list[Line]:
        shown = [lines[at] for at in self.shown(len(lines), room)]
        return [*shown, *self.rest(len(lines))][: max(room, 0)]
