"""Runs one command so that nothing it starts outlives the daemon.

    python keeper.py LIFELINE COMMAND...

LIFELINE is a pipe that only the daemon can write to, so it closes even if the daemon is killed.
The keeper adopts every orphan below it, which catches `setsid` and double forks.

It forks once, and the inner keeper runs the command. If either is killed, the other clears up.
"""

import os
import select
import signal
import sys
import time
from contextlib import suppress

from omni_protocol import linux

# This is long enough for an engine to finish writing its own files.
GRACE_SECONDS = 0.5


class Keeper:
    def __init__(self) -> None:
        self.status: int | None = None
        self.stopping = False
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self.on_signal)

    def on_signal(self, number: int, _frame: object) -> None:
        if number != signal.SIGCHLD:
            self.stopping = True

    def reap(self) -> bool:
        """Collects the children that have ended. Returns whether any are left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.child:
                    self.status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def sleep(self, seconds: float | None, *lifelines: int) -> None:
        poll = select.poll()  # A busy daemon's descriptors are too high for select.
        for descriptor in (self.signals, *lifelines):
            poll.register(descriptor, select.POLLIN)
        for descriptor, _ in poll.poll(None if seconds is None else seconds * 1000):
            if descriptor == self.signals:
                os.read(self.signals, 4096)
            else:
                self.stopping = True

    def keep(self, child: int, grace: float, *lifelines: int) -> int:
        """Waits for a child that leads a process group, and then leaves nothing below."""
        self.child = child
        self.signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        # Only the command may hold these pipes, or its end would go unnoticed.
        os.close(0)
        os.close(1)
        while self.reap() and self.status is None and not self.stopping:
            self.sleep(None, *lifelines)
        send(-child, signal.SIGTERM)
        deadline = time.monotonic() + grace
        while self.reap() and self.status is None and (left := deadline - time.monotonic()) > 0:
            self.sleep(left)
        send(-child, signal.SIGKILL)
        while self.reap():
            for pid in linux.own_children():
                send(pid, signal.SIGKILL)
            self.sleep(0.01)
        status = self.status or 0
        # A shell reports death by a signal as 128 plus the signal's number.
        return status if status >= 0 else 128 - status


def send(target: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(target, number)


def main() -> int:
    lifeline, command = int(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(lifeline, False)
    keeper = Keeper()
    linux.adopt_orphans()
    inner_lifeline, held_end = os.pipe()
    if inner := os.fork():
        return keeper.keep(inner, 2 * GRACE_SECONDS, lifeline)
    os.close(held_end)
    os.setpgid(0, 0)
    linux.adopt_orphans()  # A fork does not inherit it.
    try:
        child = os.posix_spawn(
            command[0], command, os.environ, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    return keeper.keep(child, GRACE_SECONDS, lifeline, inner_lifeline)


if __name__ == "__main__":
    os._exit(main())
