"""The snapshots around the calls that sub-agents make between turns.

What such a call changes is added to the session's last turn, so undo and blame know of it.
"""

from itertools import pairwise

import trio

from omni_daemon.engines import events as heard
from omni_daemon.engines.base import Environment
from omni_daemon.runtime.resources import Resources
from omni_daemon.store import file_effects
from omni_daemon.store.file_effects import CallStep
from omni_daemon.system.errors import contained
from omni_daemon.workspace.checkout import find_checkout


class BackgroundCalls:
    def __init__(self, resources: Resources, session_id: str) -> None:
        self._resources, self._id = resources, session_id
        self._parents: dict[str, str | None] = {}
        """By running call, the call that started its sub-agent."""
        self._since: dict[str, int] = {}
        """By running call, the index of its first snapshot."""
        self._snapshots: list[str] = []
        self._ignored: list[bytes] = []
        self._in_order = trio.StrictFIFOLock()

    def begin_turn(self) -> None:
        """The turn takes the snapshots from here on."""
        self._since, self._snapshots = {}, []

    def forget(self) -> None:
        """No sub-agent runs any more. The end of a stopped one's call may never be heard."""
        self._parents.clear()

    async def hear(
        self, event: heard.ToolStarting | heard.ToolEnded, env: Environment | None, *, in_turn: bool
    ) -> None:
        """Returns once any snapshot that the event calls for is complete."""
        call_id, is_end = event.call_id, isinstance(event, heard.ToolEnded)
        if isinstance(event, heard.ToolStarting) and event.is_held:
            self._parents[call_id] = event.parent
        if call_id not in self._parents:
            return
        parent = self._parents.pop(call_id) if is_end else None
        if not in_turn and env is not None:
            with contained("The snapshot around a sub-agent's call"):
                async with self._in_order:
                    await self._cut(call_id, parent, env, is_end=is_end)

    async def _cut(
        self, call_id: str, parent: str | None, env: Environment, *, is_end: bool
    ) -> None:
        resources, since, snapshots = self._resources, self._since, self._snapshots
        record, db = resources.record(self._id), resources.database.reader
        checkout = find_checkout(record.session.cwd, env)
        turn = file_effects.last_turn_of(db, record)
        if not (checkout and turn and turn.id and turn.end and turn.root == checkout.root):
            return
        if not resources.config.last_good().files.snapshots:
            return
        # What an undo or a relative has changed since the turn ended is no call's work.
        if not snapshots and not file_effects.of_family_since(db, record.family, turn.id + 1):
            snapshots.append(turn.end)
            since.update(dict.fromkeys({*self._parents, call_id}, 0))
        workspaces = resources.snapshots.workspaces
        # A call that reverts .gitignore must not expose the files that it hid.
        taken = await workspaces.snapshot(checkout, ignored=self._ignored if is_end else ())
        snapshots.append(taken.id)
        if not is_end:
            since[call_id], self._ignored = len(snapshots) - 1, taken.manifest.ignored
        elif (first := since.pop(call_id, None)) is not None:
            steps = [
                CallStep(old=old, new=new, calls=[parent] if parent else [])
                for old, new in pairwise(snapshots[first:])
                if old != new
            ]
            key = turn.id
            await resources.database.write(lambda db: file_effects.add_steps(db, key, steps))
        if await workspaces.is_untidy(checkout):
            resources.snapshots.reclaim_soon()
