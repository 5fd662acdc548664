"""Python's own settings, for a process that streams while its threads work and then rests."""

import gc
import sys

import trio

from omni_protocol import linux

_QUIET_SECONDS = 3


def for_quick_answers() -> None:
    """To be called once all is imported."""
    # After each system call, the event loop waits up to this long for a busy thread.
    sys.setswitchinterval(0.0002)
    # Reading a long history makes many objects and no cycles, and each collection stops all tasks.
    gc.freeze()
    gc.set_threshold(20_000)
    linux.use_one_heap()


class Tidier:
    """Gives memory back once after each burst of work, and never wakes an idle daemon."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._due: float | None = None

    def postpone(self) -> None:
        if self._due is None:
            self._nursery.start_soon(self._run)
        self._due = trio.current_time() + _QUIET_SECONDS

    async def _run(self) -> None:
        while self._due and self._due > trio.current_time():
            await trio.sleep_until(self._due)
        self._due = None
        gc.collect()
        linux.return_free_memory()
