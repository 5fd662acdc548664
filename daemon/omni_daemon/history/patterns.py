"""Regular expressions that users write, some of which would take for ever to match."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from omni_protocol.errors import OmniError

_SECONDS = 10


class Pattern:
    """All the matching that is done with one of these shares one time limit."""

    def __init__(self, text: str, *, ignore_case: bool = False) -> None:
        # Unlike `re`, this library has a time-out and lets the daemon's other threads run.
        import regex

        self._text, self._seconds_left = text, float(_SECONDS)
        try:
            flags = regex.MULTILINE | (regex.IGNORECASE if ignore_case else 0)
            self._compiled = regex.compile(text, flags, cache_pattern=False)
        except (regex.error, OverflowError, RecursionError) as error:
            message = f"{text[:80]!r} is not a regular expression: {error}."
            raise OmniError(
                "usage", message, "Put \\ before a sign that stands for itself."
            ) from None
        self._error = regex.error

    def search(self, text: str) -> tuple[int, int] | None:
        """Returns where the first match starts and ends."""
        with self._timed():
            match = self._compiled.search(text, concurrent=True, timeout=self._seconds_left)
        return match.span() if match else None

    def replace(self, new: str, text: str) -> tuple[str, int]:
        """Returns the new text and the number of matches. In `new`, \\1 stands for a group."""
        with self._timed():
            try:
                return self._compiled.subn(new, text, concurrent=True, timeout=self._seconds_left)
            except (self._error, IndexError) as error:
                hint = "Write \\1 for the first group, and \\\\ for a backslash."
                raise OmniError(
                    "usage", f"{new[:80]!r} is no replacement: {error}.", hint
                ) from None

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            if self._seconds_left <= 0:
                raise TimeoutError
            yield
        except TimeoutError:
            message = f"Matching {self._text[:80]!r} took over {_SECONDS} seconds."
            raise OmniError("usage", message, "Use a simpler pattern.") from None
        self._seconds_left -= time.monotonic() - began
