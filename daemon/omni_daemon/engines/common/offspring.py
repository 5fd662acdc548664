"""Ends what a command started outside its process group, which is all that the engine ends.

The engine does not give a command's pid. But each command leads a session, so it is found as the
leader that has ended since a moment ago.
"""

from typing import Self

import trio

from omni_daemon.system.process_tree import Process, Tree, kill

_EXIT_SECONDS, _POLL_SECONDS = 0.2, 0.005


class Offspring:
    def __init__(self, tree: Tree) -> None:
        leaders = (each for each in tree.processes if each.session == each.pid)
        self._families = {each: tree.family(each.pid) for each in leaders if _is_alive(each)}

    @classmethod
    async def before_an_end(cls, owner: object) -> Self:
        return cls(await Tree.of(owner))

    async def end(self) -> None:
        with trio.move_on_after(_EXIT_SECONDS):
            while self._families and all(map(_is_alive, self._families)):
                await trio.sleep(_POLL_SECONDS)
        left = (family for leader, family in self._families.items() if not _is_alive(leader))
        await kill(set[Process]().union(*left))


def _is_alive(process: Process) -> bool:
    """One that has ended has no command line, even before its parent has noticed."""
    return process.is_running and bool(process.command_line)
