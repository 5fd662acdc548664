"""Finding programs that the user is running, and that omni did not start. It reads /proc."""

import os
import time
from contextlib import suppress
from pathlib import Path


def running_in(cwd: str, program: str, since: float) -> int | None:
    """Returns a process of this program that has a terminal, and was in `cwd` by that time."""
    folder = os.path.realpath(cwd)
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.readlink(process / "cwd") == folder and _runs(process, program):
                has_terminal, started = _status(process)
                if has_terminal and started <= since:
                    return int(process.name)
    return None


def _runs(process: Path, program: str) -> bool:
    """A script comes after its interpreter and that one's options."""
    words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
    names = [Path(word.strip()).stem for word in words if not word.startswith("-")]
    return program in names[: 2 if names[:1] in (["node"], ["bun"]) else 1]


def _status(process: Path) -> tuple[bool, float]:
    """Returns whether it has a controlling terminal, and when it started."""
    fields = (process / "stat").read_bytes().rpartition(b")")[2].split()
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
    return fields[4] != b"0", time.time() - age
