"""prompt_toolkit's output, made to write whole frames."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from prompt_toolkit.data_structures import Size
from prompt_toolkit.layout import Window
from prompt_toolkit.layout.screen import Screen
from prompt_toolkit.output.vt100 import Vt100_Output

from omni_client.terminal import out

_BEGIN_UPDATE, _END_UPDATE = "\x1b[?2026h", "\x1b[?2026l"
_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"


def _size() -> Size:
    with suppress(OSError):
        return Size(out.size.lines, out.size.columns)
    return Size(24, 80)  # The terminal was closed.


def _rewraps() -> bool:
    """Whether rows that no longer fit a narrowed window are wrapped, rather than cut off."""
    term = os.environ.get("TERM", "")
    is_xterm = term.startswith("xterm") and "XTERM_VERSION" in os.environ
    return not (is_xterm or term.startswith(("linux", "st-")))


class FramedOutput(Vt100_Output):
    """Writes each frame at once, so that the terminal never shows it half erased."""

    def __init__(self) -> None:
        super().__init__(sys.stdout, _size, os.environ.get("TERM"), enable_cpr=False)
        self._is_in_frame = False
        self._title = ""
        self._widths: list[int] = []
        """These are the widths of the rows that are drawn, down to the cursor."""

    def begin_frame(self) -> None:
        self._is_in_frame = True
        self.write_raw(_BEGIN_UPDATE)

    def end_frame(self, screen: Screen | None, focused: Window) -> None:
        self._is_in_frame = False
        self.write_raw(_END_UPDATE)
        self.flush()
        if screen:
            cursor = screen.get_cursor_position(focused)
            self._widths = [
                max(
                    (x + c.width for x, c in screen.data_buffer[y].items() if c.char != " "),
                    default=0,
                )
                for y in range(cursor.y)
            ] + [cursor.x]

    def flush(self) -> None:
        if not self._is_in_frame:
            with suppress(OSError):  # The terminal was closed, and the draft is yet to be saved.
                super().flush()

    def erase_down(self) -> None:
        """The renderer goes up as many rows as it drew, but a narrowed window may hold more."""
        if _rewraps():
            columns = _size().columns
            self.cursor_up(sum((width - 1) // columns for width in self._widths if width))
        self._widths = []
        super().erase_down()

    def disable_bracketed_paste(self) -> None:
        # Erasing asks for this, and the lines of a paste at that moment would each be sent.
        if not self._is_in_frame:
            super().disable_bracketed_paste()

    def name_window(self, title: str) -> None:
        if title != self._title:
            self._title = title
            self.set_title(title)

    @contextmanager
    def keeping_window_name(self) -> Iterator[None]:
        self.write_raw(_SAVE_TITLE)
        try:
            yield
        finally:
            self.write_raw(_RESTORE_TITLE)
            self.disable_bracketed_paste()
            self.flush()
