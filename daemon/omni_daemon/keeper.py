"""Runs one command so that nothing it starts outlives the daemon.

    python -m omni_daemon.keeper LIFELINE COMMAND...

LIFELINE is a pipe that only the daemon can write to, so it closes even if the daemon is killed.
The keeper adopts every orphan below it, which catches `setsid` and double forks.
"""

import os
import select
import signal
import sys
import time

from omni_protocol import linux

# Long enough for an engine to finish writing its own files.
GRACE_SECONDS = 0.5


class Keeper:
    def __init__(self, command: list[str]) -> None:
        self.status: int | None = None
        self.stopping = False
        self.signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self.on_signal)
        linux.adopt_orphans()
        self.child = os.posix_spawn(
            command[0], command, os.environ, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )

    def on_signal(self, number: int, _frame: object) -> None:
        self.stopping |= number != signal.SIGCHLD

    def reap(self) -> bool:
        """Collects the children that have ended. Returns whether any are left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.child:
                    self.status = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def sleep(self, seconds: float | None, *also: int) -> None:
        ready = select.select([self.signals, *also], [], [], seconds)[0]
        if self.signals in ready:
            os.read(self.signals, 4096)
        self.stopping |= any(descriptor in ready for descriptor in also)

    def run(self, lifeline: int) -> int:
        while self.reap() and self.status is None and not self.stopping:
            self.sleep(None, lifeline)
        send(-self.child, signal.SIGTERM)
        deadline = time.monotonic() + GRACE_SECONDS
        while self.reap() and self.status is None and (left := deadline - time.monotonic()) > 0:
            self.sleep(left)
        send(-self.child, signal.SIGKILL)
        while self.reap():
            for pid in linux.own_children():
                send(pid, signal.SIGKILL)
            self.sleep(0.01)
        status = self.status or 0
        return status if status >= 0 else 128 - status


def send(target: int, number: int) -> None:
    try:  # noqa: SIM105 (importing contextlib would delay every engine's start)
        os.kill(target, number)
    except (ProcessLookupError, PermissionError):
        pass


def main() -> int:
    lifeline, command = int(sys.argv[1]), sys.argv[2:]
    os.set_inheritable(lifeline, False)
    try:
        keeper = Keeper(command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr)
        return 127
    # Only the command may hold these pipes, or its end would go unnoticed.
    os.close(0)
    os.close(1)
    return keeper.run(lifeline)


if __name__ == "__main__":
    os._exit(main())
