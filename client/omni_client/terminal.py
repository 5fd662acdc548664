"""Standard output holds only the result; all else goes to standard error."""

import os
import re
import sys
from typing import Literal, TextIO

import msgspec

from omni_protocol.errors import OmniError, Problem

Style = Literal["bold", "dim", "red", "green", "yellow", "blue", "magenta", "cyan", "reverse"]

TRUST_QUESTION = "They would run as you. Trust this folder from now on?"

_CODES = {"bold": 1, "dim": 2, "reverse": 7, "red": 31, "green": 32, "yellow": 33}
_CODES |= {"blue": 34, "magenta": 35, "cyan": 36}
# Controls but tab and newline, the marks that make text read in another order, and the tag
# characters, which a model can read and a person cannot see.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]")


def _spelled(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"^{chr(code ^ 0x40)}" if code < 0x80 else f"<U+{code:04X}>"


def _json_escape(match: re.Match[str]) -> str:
    return "".join(f"\\u{unit}" for unit in match[0].encode("utf-16-be").hex(" ", 2).split())


def visible(text: str) -> str:
    """Spells out control characters, so that a terminal shows them and does not obey them."""
    return _UNSAFE.sub(_spelled, text.replace("\r\n", "\n"))


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.is_terminal = stream.isatty()
        self.is_attended = True
        no_colour = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self.has_colour = self.is_terminal and not no_colour

    def text(self, text: str, *styles: Style) -> str:
        """Escapes and styles text for this screen. A pipe gets it unchanged."""
        if self.is_terminal:
            text = visible(text)
        if not (styles and text and self.has_colour):
            return text
        start = f"\x1b[{';'.join(str(_CODES[style]) for style in styles)}m"
        # Line by line, because a pager resets the style at each newline.
        return "\n".join(line and f"{start}{line}\x1b[0m" for line in text.split("\n"))

    def write(self, ready: str) -> None:
        self.stream.buffer.write(ready.encode(self.stream.encoding, "replace"))
        self.stream.buffer.flush()

    def line(self, text: str, *styles: Style) -> None:
        self.write(self.text(text, *styles) + "\n")

    @property
    def size(self) -> os.terminal_size:
        size = os.get_terminal_size(self.stream.fileno()) if self.is_terminal else None
        return size if size and size.columns else os.terminal_size((100, 24))


out = Screen(sys.stdout)
err = Screen(sys.stderr)


def leave_unattended() -> None:
    """Turns off questions and colour, since nobody answers in an agent's terminal."""
    for screen in (out, err):
        screen.is_terminal = screen.has_colour = screen.is_attended = False


def print_json(value: object) -> None:
    encoded = msgspec.json.encode(value)
    if out.is_terminal:
        encoded = _UNSAFE.sub(_json_escape, encoded.decode()).encode()
    sys.stdout.buffer.write(encoded + b"\n")
    sys.stdout.buffer.flush()


def page(ready: str, from_end: bool = False) -> None:
    """Writes a result, through a pager if it would scroll off a terminal.

    `from_end` is for looking back from the chat: it opens at the end, and leaves no trace.
    """
    pager = os.environ.get("OMNI_PAGER", os.environ.get("PAGER", "less"))
    if out.is_terminal and pager and (from_end or ready.count("\n") >= out.size.lines):
        import signal
        import subprocess

        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the pager's.
        env = {"LESS": "FRX", **os.environ} | ({"LESS": "-R +G"} if from_end else {})
        if subprocess.run(pager, shell=True, input=ready.encode(), env=env).returncode != 127:
            return
    out.write(ready)


def notice(*texts: str) -> None:
    for text in texts:
        err.write(f"{err.text('note:', 'yellow')} {err.text(text)}\n")


def report(problem: Problem) -> None:
    label = "waiting:" if problem.kind == "needs_approval" else "error:"
    err.write(f"{err.text(label, 'bold', 'red')} {err.text(problem.message)}\n")
    if problem.hint:
        err.write(f"{err.text('hint:', 'cyan')} {err.text(problem.hint)}\n")


def keyboard() -> TextIO | None:
    """Returns the terminal to ask in, even if input is piped, or None if there is none."""
    if not err.is_terminal:
        return None
    try:
        return open("/dev/tty", errors="replace")
    except OSError:
        return sys.stdin if sys.stdin and sys.stdin.isatty() else None


def ask_to_trust(problem: Problem) -> bool:
    """Shows what a folder would run, and asks. Returns False if there is no terminal."""
    if (keys := keyboard()) is None:
        return False
    err.line(problem.message, "yellow")
    if not is_yes(ask(keys, f"{TRUST_QUESTION} [y/N] ")):
        raise OmniError("untrusted", "The folder is not trusted, so nothing was run.")
    return True


def ask(keys: TextIO, question: str) -> str:
    """Returns the line that the user types. Ctrl-C raises `KeyboardInterrupt`."""
    import signal
    import termios

    termios.tcflush(keys, termios.TCIFLUSH)  # What was typed ahead is no answer to this.
    handlers = {
        number: signal.signal(number, signal.default_int_handler)
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        err.write(question)
        return keys.readline()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def is_yes(answer: str) -> bool:
    return answer.strip().lower() in ("y", "yes")


def confirm(question: str, yes: bool) -> None:
    """Returns only if the user agrees."""
    if yes:
        return
    if (keys := keyboard()) is None:
        raise OmniError("usage", f"{question} There is no terminal to ask in.", "Add --yes.")
    err.write(err.text(f"{question} [y/N] "))
    if not is_yes(keys.readline()):
        raise OmniError("conflict", "Cancelled. Nothing was changed.")
