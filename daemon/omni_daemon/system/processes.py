"""Child processes. Each runs under a keeper (keeper.py), so that none outlives the daemon."""

import os
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar

import msgspec
import trio
from trio.lowlevel import RunVar

from omni_daemon.system import keeper
from omni_daemon.system.file_permissions import USER_UMASK
from omni_daemon.system.lines import Lines
from omni_protocol import linux
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion

_STDERR_TAIL_BYTES = 2000

OWNER: ContextVar[object] = ContextVar("owner", default="omni")
"""Whom the children that the current task starts belong to."""

_OWNER_BY_PID: RunVar[dict[int, object]] = RunVar("owner_by_pid")


def owner_above(pid: int | None) -> object | None:
    """Returns the owner of the child that a process descends from.

    None means that the daemon did not start it, so it acts for a person and not for an agent.
    """
    owners = _owners()
    while owners and pid:
        if pid in owners:
            return owners[pid]
        pid = linux.parent_of(pid)
    return None


def _owners() -> dict[int, object]:
    """Returns the owner of each keeper that is running. The table lasts as long as `trio.run`."""
    owners = _OWNER_BY_PID.get({})
    _OWNER_BY_PID.set(owners)
    return owners


class Child:
    """A program that speaks JSON lines on its standard input and output."""

    def __init__(self, name: str, process: trio.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.name = name
        self.lines = Lines(process.stdout)
        self.stdout = process.stdout
        self.stdin = process.stdin
        self._stderr = process.stderr
        self._process = process
        self._writing = trio.StrictFIFOLock()
        self._stderr_bytes = b""
        self._stderr_closed = trio.Event()

    async def write(self, value: object) -> None:
        await self.write_line(msgspec.json.encode(value) + b"\n")

    async def write_line(self, line: bytes) -> None:
        async with self._writing:
            try:
                await self.stdin.send_all(line)
            except (trio.BrokenResourceError, trio.ClosedResourceError):
                raise await self.exit_error() from None

    async def wait(self) -> int:
        await self._stderr_closed.wait()
        return await self._process.wait()

    @property
    def stderr_tail(self) -> str:
        return self._stderr_bytes.decode(errors="replace").strip()

    async def exit_error(self) -> OmniError:
        """Returns the error to raise when the child's output has ended."""
        with trio.move_on_after(2):
            await self.wait()
        status = self._process.returncode
        how = "closed its output" if status is None else f"exited with status {status}"
        said = f": {self.stderr_tail}" if self.stderr_tail else "."
        return OmniError("engine_died", f"{self.name} {how}{said}", "`omni doctor` checks it.")

    async def drain_stderr(self) -> None:
        async for chunk in self._stderr:
            self._stderr_bytes = (self._stderr_bytes + chunk)[-_STDERR_TAIL_BYTES:]
        self._stderr_closed.set()


@asynccontextmanager
async def open_child(
    command: Sequence[str], cwd: str, env: Mapping[str, str]
) -> AsyncIterator[Child]:
    """Runs `command`, whose first word is a path. On leaving, it and its descendants have ended."""
    if not os.path.isdir(cwd):
        raise directory_gone(cwd)
    lifeline, held_end = os.pipe()
    try:
        process = await trio.lowlevel.open_process(
            # -E and -P keep the user's PYTHONPATH and project from shadowing our modules.
            [sys.executable, "-E", "-P", keeper.__file__, str(lifeline), *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd,
            env=env,
            pass_fds=[lifeline],
            start_new_session=True,
            umask=USER_UMASK.get(),
        )
    except BaseException:
        os.close(held_end)
        raise
    finally:
        os.close(lifeline)
    _owners()[process.pid] = OWNER.get()
    child = Child(os.path.basename(command[0]), process)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(child.drain_stderr)
            yield child
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise sole_cause(group) from None
    finally:
        os.close(held_end)
        with trio.CancelScope(shield=True):
            for stream in (process.stdin, process.stdout, process.stderr):
                assert stream
                await stream.aclose()
            with trio.move_on_after(keeper.GRACE_SECONDS + 5):
                await process.wait()
        _owners().pop(process.pid, None)


async def run_child(
    command: Sequence[str], cwd: str, env: Mapping[str, str], stdin: bytes = b""
) -> subprocess.CompletedProcess[str]:
    """Runs a short command to its end."""
    async with open_child(command, cwd, env) as child:
        with suppress(trio.BrokenResourceError):
            await child.stdin.send_all(stdin)
        await child.stdin.aclose()
        output = b"".join([chunk async for chunk in child.stdout]).decode(errors="replace")
        return subprocess.CompletedProcess(command, await child.wait(), output, child.stderr_tail)


def directory_gone(cwd: str) -> OmniError:
    hint = Hint(
        "Bring it back, or move the session with ", Suggestion("set", "SESSION", ("-C", "DIR")), "."
    )
    return OmniError("directory_gone", f"The directory {cwd} is gone.", hint)


def sole_cause(error: BaseException) -> BaseException:
    """Unwraps exception groups to their one error or first `OmniError`. A mixed group stays as it
    is.
    """
    if not isinstance(error, BaseExceptionGroup):
        return error
    causes = [sole_cause(inner) for inner in error.exceptions]
    if all(isinstance(cause, OmniError) for cause in causes) or len(causes) == 1:
        return causes[0]
    return error
