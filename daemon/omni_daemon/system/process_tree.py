"""The processes below one owner's children. Without /proc, none is found."""

import os
import signal
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import trio

from omni_daemon.system.processes import owner_above
from omni_protocol import linux

_POLL_SECONDS = 0.01
_KILL_SECONDS = 1


class Process(NamedTuple):
    """The start time tells it from a later process with the same id."""

    pid: int
    started: int

    @classmethod
    def of(cls, pid: int) -> Self:
        return cls(pid, linux.start_time(pid))

    @property
    def is_running(self) -> bool:
        return self.session is not None and linux.start_time(self.pid) == self.started

    @property
    def session(self) -> int | None:
        try:
            return os.getsid(self.pid)
        except (OSError, OverflowError):
            return None

    @property
    def command_line(self) -> bytes:
        try:
            return Path(f"/proc/{self.pid}/cmdline").read_bytes()
        except OSError:
            return b""

    def send(self, number: signal.Signals) -> None:
        if self.is_running:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, number)


class Tree:
    """What runs below an owner's keepers at one moment."""

    def __init__(self, children: defaultdict[int | None, list[int]], owner: object) -> None:
        self._children = children
        keepers = [pid for pid in children[os.getpid()] if owner_above(pid) is owner]
        self.processes = set(map(Process.of, self._from(keepers)))

    @classmethod
    async def of(cls, owner: object) -> Self:
        return cls(await trio.to_thread.run_sync(_children_by_parent), owner)

    def family(self, leader: int) -> set[Process]:
        """Returns a process, the session that it leads or led, and all that these started."""
        roots = [each.pid for each in self.processes if leader in (each.pid, each.session)]
        return set(map(Process.of, self._from(roots)))

    def _from(self, roots: Iterable[int]) -> Iterator[int]:
        waiting = list(roots)
        while waiting:
            yield (pid := waiting.pop())
            waiting += self._children[pid]


def _children_by_parent() -> defaultdict[int | None, list[int]]:
    children = defaultdict[int | None, list[int]](list)
    with suppress(FileNotFoundError):
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            children[linux.parent_of(pid)].append(pid)
    return children


async def have_ended(processes: set[Process], seconds: float) -> bool:
    """Waits that long for all of them to end."""
    with trio.move_on_after(seconds):
        while any(each.is_running for each in processes):
            await trio.sleep(_POLL_SECONDS)
        return True
    return False


async def kill(processes: set[Process]) -> bool:
    """Returns whether they have all ended."""
    for process in processes:
        process.send(signal.SIGKILL)
    return await have_ended(processes, _KILL_SECONDS)
