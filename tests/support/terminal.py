"""A command in a pseudo-terminal, and what a person would see there."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import threading
import time
from contextlib import suppress

import psutil
import pyte
import pytest

from tests.support.omni import PATIENCE, PROGRAM, for_each_below

ENTER, ESC, TAB, UP, DOWN, PAGE_UP = "\r", "\x1b", "\t", "\x1b[A", "\x1b[B", "\x1b[5~"
SHIFT_TAB = "\x1b[Z"
RIGHT, LEFT, HOME, PAGE_DOWN = "\x1b[C", "\x1b[D", "\x1b[H", "\x1b[6~"
SHIFT_RIGHT, SHIFT_LEFT = "\x1b[1;2C", "\x1b[1;2D"

ENGINE_SCREEN = {"columns": 120, "lines": 100, "answers_queries": True}
"""These options suit an engine's own interface, which asks the terminal where its cursor is."""

# As in a real terminal, the session's leader is not omni but the process that started it.
_LEADER = '"$@"; exit $?'


def ctrl(letter):
    return chr(ord(letter.upper()) ^ 0x40)


class _Screen(pyte.Screen):
    """Keeps the lines that scroll off, and counts bells."""

    def __init__(self, columns, lines):
        self.scrolled, self.bells = [], 0
        super().__init__(columns, lines)

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrolled.append(self.text_of(0))
        super().index()

    def bell(self, *_):
        self.bells += 1

    def select_graphic_rendition(self, *codes, private=False):
        """pyte has no dim text, so that becomes grey. It fails on private styles, so they go."""
        if not private:
            super().select_graphic_rendition(*(90 if code == 2 else code for code in codes))

    def text_of(self, y):
        line = self.buffer[y]
        return "".join(line[x].data for x in range(max(line, default=-1) + 1)).rstrip()


class Terminal:
    def __init__(self, command, env, cwd, *, columns=80, lines=24, answers_queries=False):
        self.screen = _Screen(columns, lines)
        if answers_queries:
            self.screen.write_process_input = self.type
        self.output = b""
        """This holds every byte that the command wrote."""
        self._stream = pyte.ByteStream(self.screen)
        self._changed = threading.Condition()
        self._master, slave = os.openpty()
        self._set_size(columns, lines)
        # The first terminal that a session's leader opens becomes its controlling one.
        opening = f"exec <>{os.ttyname(slave)} >&0 2>&0; {_LEADER}"
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", opening, "sh", *map(str, command)],
            env={"TERM": "xterm-256color", **env},
            cwd=cwd,
            stdin=slave,
            start_new_session=True,
        )
        os.close(slave)
        self._is_open = True
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """Kills the command's descendants too, since an engine starts some in other groups."""
        if self.process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for_each_below(self.process.pid, psutil.Process.kill)
        self.kill()

    def _read(self):
        with suppress(OSError):
            while self._is_open:
                if select.select([self._master], [], [], 0.1)[0]:
                    data = os.read(self._master, 1 << 20)
                    with self._changed:
                        self.output += data
                        self.draw(data)
                        self._changed.notify_all()

    def draw(self, data):
        self._stream.feed(data)

    def _set_size(self, columns, lines):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    @property
    def command(self):
        """Returns the command's own process, not that of the shell around it."""
        return psutil.Process(self.process.pid).children()[0]

    def resize(self, columns, lines=None):
        with self._changed:
            self.screen.resize(lines, columns)
            self._set_size(columns, self.screen.lines)

    def type(self, *keys):
        with open(self._master, "wb", closefd=False) as keyboard:
            keyboard.write("".join(keys).encode())

    def paste(self, text):
        self.type("\x1b[200~", text, "\x1b[201~")

    def submit(self, line, until):
        """Types a line. An engine takes an early Enter for a paste, so Enter is repeated."""
        self.type(line)
        self.see(line)
        pressed = time.monotonic()

        def has_worked():
            nonlocal pressed
            if until():
                return True
            if time.monotonic() > pressed + 0.3:
                pressed = time.monotonic()
                self.type(ENTER)
            return False

        self.until(has_worked, f"{line!r} to be submitted")

    @property
    def rows(self):
        """Returns the lines of the scrollback, followed by those of the screen."""
        with self._changed:
            return self.screen.scrolled + list(map(self.screen.text_of, range(self.screen.lines)))

    @property
    def text(self):
        return "\n".join(self.rows).rstrip()

    def until(self, condition, what="the condition"):
        deadline = time.monotonic() + PATIENCE
        with self._changed:
            # A frame that is half drawn could satisfy the condition by accident.
            while self._is_mid_frame or not condition():
                is_hopeless = time.monotonic() > deadline or not self._reader.is_alive()
                assert not is_hopeless, f"gave up waiting for {what}:\n{self.text[-4000:]}"
                self._changed.wait(0.1)

    @property
    def _is_mid_frame(self):
        return self.output.rfind(b"\x1b[?2026h") > self.output.rfind(b"\x1b[?2026l")

    def see(self, text, times=1):
        self.until(lambda: self.text.count(text) >= times, repr(text))

    def see_no(self, text):
        self.until(lambda: text not in self.text, f"{text!r} to go")

    def wait(self):
        """Returns the exit status, once all output has been read."""
        status = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        return status

    def hang_up(self):
        """Closes the terminal, as closing its window would."""
        if self._is_open:
            self._is_open = False
            self._reader.join()
            os.close(self._master)

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, 9)
        self.process.wait()
        self.hang_up()


@pytest.fixture
def terminal(omni):
    """Runs `omni WORDS` in a new terminal."""
    opened = []

    def start(*words, env=None, **options):
        opened.append(Terminal([PROGRAM, *words], omni.env | (env or {}), omni.project, **options))
        return opened[-1]

    yield start
    for each in opened:
        each.kill()
    for each in opened:
        assert b"Traceback" not in each.output, each.text


@pytest.fixture
def answering(terminal):
    """Runs `omni WORDS` in a terminal, answers each (question, answer), and returns the screen."""

    def run(words, *exchanges):
        opened = terminal(*words, columns=300)
        for question, answer in exchanges:
            opened.see(question)
            opened.type(answer, ENTER)
        assert opened.wait() == 0, opened.text
        return opened.text

    return run
