"""Turning any exception into a problem that a user can be told, and containing failures."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TypeVarTuple

import trio

from omni_daemon.system.processes import sole_cause
from omni_protocol import paths
from omni_protocol.errors import OmniError, Problem

Arguments = TypeVarTuple("Arguments")

log = logging.getLogger("omni")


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
    log.error("omni has a bug.", exc_info=cause)
    message = f"omni has a bug: {type(cause).__name__}: {str(cause)[:300]}"
    return Problem("internal", message, f"Please report it, with the end of {paths.log_file()}.")


def log_failure(what: str, error: BaseException) -> None:
    """Logs the message only of a system or store error, since an engine's can quote a prompt."""
    problem = problem_of(error)
    log.error("%s failed: %s", what, problem.message if problem.kind == "store" else problem.kind)


@contextmanager
def contained(what: str) -> Iterator[None]:
    """Logs and swallows an error, for background work whose failure must stop nothing else."""
    try:
        yield
    except Exception as error:
        log_failure(what, error)


class TolerantNursery:
    """A nursery in which a task that fails ends alone, so that one session cannot end the rest."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery

    def start_soon(
        self, task: Callable[[*Arguments], Awaitable[object]], *arguments: *Arguments
    ) -> None:
        async def run() -> None:
            with contained(getattr(task, "__qualname__", "A task")):
                await task(*arguments)

        self._nursery.start_soon(run, name=task)
