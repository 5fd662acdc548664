"""Running this package's blocking functions on worker threads."""

import os
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import trio

from omni_daemon.workspace.paths import shown
from omni_protocol.errors import OmniError

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


async def in_thread(work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """Turns an OSError into an error that names the file."""
    try:
        return await trio.to_thread.run_sync(work, *arguments)
    except OSError as error:
        name = shown(os.fsencode(error.filename2 or error.filename or "a file"))
        raise OmniError("store", f"Cannot use {name}: {error.strerror}.") from error
