"""The daemon's log. Its size is bounded, and it holds nothing that a user or an engine said."""

import logging
import os
import traceback
from contextlib import suppress
from typing import Any

from omni_protocol import limits


class _PrivateFormatter(logging.Formatter):
    def formatException(self, ei: Any) -> str:
        return _traceback_of(ei[1])


def _traceback_of(error: BaseException) -> str:
    """Gives only the types and the stack, because an exception's text can quote a prompt."""
    own = f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__, -30))}"
    return own + "".join(map(_traceback_of, getattr(error, "exceptions", ())))


class _RotatingHandler(logging.Handler):
    """Opens the file for each record, so a full disk or a deleted log costs only that record."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError), open(self._path, "ab", buffering=0) as file:
            file.write(f"{self.format(record)}\n".encode(errors="backslashreplace"))
            if file.tell() > limits.LOG_BYTES:
                os.replace(self._path, f"{self._path}.1")


def to_file(path: str) -> None:
    _add(_RotatingHandler(path), with_times=True)


def to_standard_error(*, with_times: bool) -> None:
    _add(logging.StreamHandler(), with_times=with_times)


def _add(handler: logging.Handler, *, with_times: bool) -> None:
    """Adds the handler to the root logger, so that it covers the libraries' loggers too."""
    time = "%(asctime)s " if with_times else ""
    handler.setFormatter(_PrivateFormatter(f"{time}%(levelname)s %(message)s"))
    logging.getLogger().addHandler(handler)
    logging.getLogger("omni").setLevel(logging.INFO)
