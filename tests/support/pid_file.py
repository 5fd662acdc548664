"""Finding the process of a command that an engine runs."""

import trio

from tests.support.omni import PATIENCE


async def pid_in(path):
    """Waits until the command has written a process id to this file."""
    with trio.fail_after(PATIENCE):
        while not (path.exists() and path.read_text()):
            await trio.sleep(0.02)
    return int(path.read_text())
