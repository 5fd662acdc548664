"""The daemon's log: bounded in size, and free of anything that a user or an engine said."""

import logging
import os
import traceback
from contextlib import suppress
from typing import Any

from omni_protocol import limits


class _Discreet(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        return _places(ei[1])


def _places(error: BaseException) -> str:
    """Only types and places, because an exception's text can quote a prompt."""
    own = f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__, -30))}"
    return own + "".join(map(_places, getattr(error, "exceptions", ())))


class _Bounded(logging.Handler):
    """It opens the file for each record, so a full disk or a deleted log costs only that record."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError), open(self._path, "ab", buffering=0) as file:
            file.write(f"{self.format(record)}\n".encode(errors="backslashreplace"))
            if file.tell() > limits.LOG_BYTES:
                os.replace(self._path, f"{self._path}.1")


def to_file(path: str) -> None:
    _add(_Bounded(path), with_times=True)


def to_standard_error(with_times: bool) -> None:
    _add(logging.StreamHandler(), with_times)


def _add(handler: logging.Handler, with_times: bool) -> None:
    """To the root, so that it covers the libraries' loggers too."""
    handler.setFormatter(_Discreet("%(asctime)s " * with_times + "%(levelname)s %(message)s"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("omni").setLevel(logging.INFO)
