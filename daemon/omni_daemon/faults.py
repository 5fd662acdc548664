"""From any exception to something that a user can be told."""

import logging
import traceback

from omni_daemon.children import sole_cause
from omni_protocol import paths
from omni_protocol.errors import OmniError, Problem


def problem_of(error: BaseException) -> Problem:
    cause = sole_cause(error)
    if isinstance(cause, OmniError):
        return cause.problem
    if isinstance(cause, OSError) and cause.strerror:
        where = f"{cause.filename}: " if cause.filename else ""
        return Problem("store", f"{where}{cause.strerror}.", "Put that right, then try again.")
    # JSON can carry what SQLite and the system's calls cannot.
    if isinstance(cause, OverflowError):
        return Problem("usage", "A number is too large.")
    if isinstance(cause, ValueError) and "embedded null" in str(cause):
        return Problem("usage", "A path or an argument holds a NUL character.")
    _log(cause)
    message = f"omni has a bug: {type(cause).__name__}: {str(cause)[:300]}"
    return Problem("internal", message, f"Please report it, with the end of {paths.log_file()}.")


def _log(error: BaseException) -> None:
    """Only types and places, because an exception's text can quote a prompt."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("omni").error("%s\n%s", type(error).__name__, frames)
    for inner in getattr(error, "exceptions", ()):
        _log(inner)
