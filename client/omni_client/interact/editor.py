"""The user's editor, run as git runs it. Text that they leave alone comes back byte for byte."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from msgspec.structs import replace

from omni_client import terminal
from omni_client.terminal import err
from omni_protocol import paths
from omni_protocol.decoding import decode_text
from omni_protocol.errors import OmniError

T = TypeVar("T")

_SCISSORS = re.compile(r"^>8[ \t]*(\r?)(?:\n|\Z)", re.MULTILINE)
_GUIDE = "# Edit the text below the >8 line. All above it is ignored.\n"


def _run_editor(path: str) -> None:
    if not err.is_attended:
        raise OmniError("usage", "An agent has no editor.", "Give the text as an argument.")
    chosen = (os.environ.get(name) for name in ("OMNI_EDITOR", "VISUAL", "EDITOR"))
    editor = next(filter(None, chosen), "vi")
    with ExitStack() as stack:
        # The editor needs the terminal even if omni is in a pipe, and must keep off our result.
        keys, screen = None, sys.stderr.fileno()
        if sys.stderr.isatty():
            with suppress(OSError):
                keys = screen = os.open("/dev/tty", os.O_RDWR)
                stack.callback(os.close, screen)
        with suppress(ValueError):  # Only the main thread can set signal handlers.
            stack.callback(
                signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, lambda *_: None)
            )
        command = ["/bin/sh", "-c", f'{editor} "$@"', editor, path]
        status = subprocess.run(command, stdin=keys, stdout=screen).returncode
    if status:
        message = f"The editor ({editor}) exited with status {status}, so nothing was changed."
        raise OmniError("conflict", message, "Set OMNI_EDITOR, VISUAL or EDITOR to use another.")


def edit_file(content: str, name: str, read: Callable[[str], T]) -> T:
    """Returns what `read` makes of the saved text. If it finds a mistake, the user may mend it."""
    saved = _edited(content, name)
    try:
        while True:
            try:
                return read(saved)
            except OmniError as error:
                if error.problem.kind != "usage" or not _wants_to_mend(error):
                    raise
            saved = _edited(saved, name)
    except OmniError as error:
        raise _saying_where(error, {name: saved.encode()}) from None


def _wants_to_mend(error: OmniError) -> bool:
    if (keys := terminal.keyboard()) is None:
        return False
    terminal.report(error.problem)
    with suppress(KeyboardInterrupt):
        answer = terminal.ask(keys, "Edit it again? [Y/n] ")
        if answer.isspace() or terminal.is_yes(answer):
            return True
    raise OmniError("conflict", "Cancelled. Nothing was changed.")


def _edited(content: str, name: str) -> str:
    with tempfile.TemporaryDirectory(prefix="omni-") as folder:
        path = os.path.join(folder, name)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            file.write(content.encode())
        _run_editor(path)
        with open(path, "rb") as file:
            saved = file.read()
    if saved == content.encode():
        return content
    try:
        return decode_text(saved, "What the editor saved")
    except OmniError as error:
        raise _saying_where(error, {name: saved}) from None


def _without_last_newline(saved: str, original: str) -> str:
    """Editors end a file with a newline, so one is added on the way in and taken off here."""
    if saved.replace("\r\n", "\n") == f"{original}\n".replace("\r\n", "\n") or saved == original:
        return original
    is_windows = saved.endswith("\r\n") and not original.endswith("\r")
    return saved.removesuffix("\r\n" if is_windows else "\n")


def edit_text(text: str) -> str:
    return _without_last_newline(_edited(f"{text}\n" if text else "", "MESSAGE.md"), text)


def edit_below(context: str, text: str, name: str, read: Callable[[str], T]) -> T:
    """Shows `context` above a `>8` line. Its lines are commented, so none can be taken for that."""
    above = _GUIDE + "".join(f"# {line}".rstrip() + "\n" for line in context.splitlines())
    return edit_file(f"{above}>8\n{text}\n", name, lambda saved: read(_below(saved, text)))


def _below(saved: str, original: str) -> str:
    scissors = _SCISSORS.search(saved)
    if scissors is None and _GUIDE.strip() in saved:
        raise OmniError("usage", "The >8 line is gone, so it is unclear where the text starts.")
    below = saved[scissors.end() :] if scissors else saved
    result = _without_last_newline(below, original)
    was_converted = scissors and scissors[1] and result != original
    return result.replace("\r\n", "\n") if was_converted else result


def edit_sections(
    context: str,
    sections: Sequence[tuple[str, str]],
    name: str,
    read: Callable[[list[str]], T],
    *,
    may_be_replaced: bool = False,
) -> T:
    """Edits several texts in one buffer. Each but the first follows a `>8` line with its title.

    With `may_be_replaced`, a buffer that has lost all those lines is a new first text.
    """
    mark = ">8"
    while any(f"{mark} {title}" in text for title, _ in sections[1:] for _, text in sections):
        mark = f">{mark}"
    headings = [f"{mark} {title}" for title, _ in sections[1:]]
    texts = [text for _, text in sections]
    whole = texts[0] + "".join(
        f"\n{h}\n{text}" for h, text in zip(headings, texts[1:], strict=True)
    )

    def texts_in(saved: str) -> list[str]:
        if saved == whole:
            return texts
        if may_be_replaced and not any(heading in saved for heading in headings):
            return [saved, *texts[1:]]
        # An editor may have changed every line ending, in the texts that were left alone too.
        pairs = zip(_divided(saved, headings), texts, strict=True)
        return [old if new.splitlines() == old.splitlines() else new for new, old in pairs]

    return edit_below(context, whole, name, lambda saved: read(texts_in(saved)))


def _divided(saved: str, headings: Sequence[str]) -> Iterator[str]:
    start = 0
    for heading in headings:
        line = re.compile(rf"(?:\A|\r?\n|^){re.escape(heading)}[ \t]*\r?$\n?", re.MULTILINE)
        if not (match := line.search(saved, start)):
            message = f"The line `{heading}` is gone or has moved, so its text cannot be found."
            raise OmniError("usage", message)
        yield saved[start : match.start()]
        start = match.end()
    yield saved[start:]


@contextmanager
def keeping_on_failure() -> Iterator[dict[str, str]]:
    """Yields a dictionary of file names to what the user wrote, which an error then saves."""
    written: dict[str, str] = {}
    try:
        yield written
    except OmniError as error:
        if not written or error.problem.kind == "needs_approval":
            raise
        raise _saying_where(
            error, {name: text.encode() for name, text in written.items()}
        ) from None


def _saying_where(error: OmniError, files: dict[str, bytes]) -> OmniError:
    os.makedirs(paths.kept_folder(), mode=0o700, exist_ok=True)
    folder = tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=paths.kept_folder())
    for name, data in files.items():
        with open(
            os.open(os.path.join(folder, name), os.O_WRONLY | os.O_CREAT, 0o600), "wb"
        ) as file:
            file.write(data)
    kept = "Your text is kept in " + ", ".join(os.path.join(folder, name) for name in files)
    hint = error.problem.hint
    return OmniError.of(replace(error.problem, hint=f"{hint}\n{kept}" if hint else kept))
