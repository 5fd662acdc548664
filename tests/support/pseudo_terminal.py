"""A program on a terminal whose screen a test can read."""

import os
import select
import termios
import time
from contextlib import suppress

import psutil
import pyte

from tests.support.omni import PATIENCE


class _Screen(pyte.Screen):
    def select_graphic_rendition(self, *_, **__):
        """Styles do not matter here, and pyte fails on the private ones."""


class PseudoTerminal:
    """`start` takes the options of `subprocess.Popen`."""

    def __init__(self, start, rows=100, columns=120):
        self._ours, self._theirs = os.openpty()
        termios.tcsetwinsize(self._theirs, (rows, columns))
        self._screen = _Screen(columns, rows)
        self._screen.write_process_input = self.press
        self._stream = pyte.ByteStream(self._screen)
        ends = dict.fromkeys(("stdin", "stdout", "stderr"), self._theirs)
        self.process = start(**ends, start_new_session=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(psutil.NoSuchProcess):
            top = psutil.Process(self.process.pid)
            for process in (*top.children(recursive=True), top):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    @property
    def text(self):
        return "\n".join(map(str.rstrip, self._screen.display)).strip()

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.text
            has_ended = self.process.poll() is not None
            if select.select([self._ours], [], [], 0.05)[0]:
                self._stream.feed(os.read(self._ours, 1 << 16))
            elif has_ended:
                deadline = 0

    def shows(self, text):
        self.until(lambda: text in self.text)

    def press(self, keys):
        os.write(self._ours, keys.encode())

    def enter(self, line, until):
        """Types a line. An Enter that comes too soon counts as pasted, so it is repeated."""
        self.press(line)
        self.shows(line)
        pressed = time.monotonic()

        def has_worked():
            nonlocal pressed
            if time.monotonic() > pressed + 0.3:
                pressed = time.monotonic()
                self.press("\r")
            return until()

        self.until(has_worked)
