"""Programs that the user is running, and that omni did not start. It reads /proc."""

import os
import time
from contextlib import suppress
from pathlib import Path

import trio

# These are places among the fields of /proc/PID/stat that follow the program's name.
_TERMINAL, _START = 4, 19


def running_in(cwd: str, program: str, since: float) -> int | None:
    """Returns a process of this program that has a terminal, is in `cwd`, and ran by that time."""
    folder, booted = os.path.realpath(cwd), time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdecimal()):
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/cwd") == folder and _runs(pid, program):
                started = booted + start_ticks(pid) / os.sysconf("SC_CLK_TCK")
                if _status(pid)[_TERMINAL] != b"0" and started <= since:
                    return pid
    return None


def start_ticks(pid: int) -> int:
    """Returns when a process started, which tells it from an earlier one with the same id."""
    return int(_status(pid)[_START])


async def ended(pid: int) -> None:
    with suppress(OSError), open(os.pidfd_open(pid), "rb", buffering=0) as process:
        await trio.lowlevel.wait_readable(process)


def _runs(pid: int, program: str) -> bool:
    """A script comes after its interpreter and that one's options."""
    words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
    names = [Path(word.strip()).stem for word in words if not word.startswith("-")]
    return program in names[: 2 if names[:1] in (["node"], ["bun"]) else 1]


def _status(pid: int) -> list[bytes]:
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
