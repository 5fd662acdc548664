"""The daemon's state, as operations see it."""

from collections import deque

import trio

from omni_daemon.config import ConfigFile
from omni_daemon.engines.base import Environment
from omni_daemon.faults import contained
from omni_daemon.running.core import Core
from omni_daemon.running.runner import Runner
from omni_daemon.running.turn import Turn
from omni_daemon.store import records, turns
from omni_daemon.store.database import Database
from omni_daemon.store.writer import Writer
from omni_protocol.errors import Problem

_STOP_SECONDS = 10
# How many sessions keep their last sender's environment in memory after their engine has gone.
_MOST_RUNNERS = 1000


class Service(Core):
    def __init__(self, nursery: trio.Nursery, config: ConfigFile, database: Database) -> None:
        super().__init__(nursery, config, database, self._route)
        self.runners: dict[str, Runner] = {}
        self.http_url: str | None = None
        self.http_problem: Problem | None = None
        self.token_file: str | None = None
        self.changes_under_way = 0
        """Requests that are being answered, those that only read aside."""
        self.deciding: set[str] = set()
        """The approvals that are being carried out or denied."""
        self._recent_envs: deque[Environment] = deque(maxlen=8)

    def runner(self, session_id: str) -> Runner:
        if session_id not in self.runners:
            if len(self.runners) >= _MOST_RUNNERS:
                self._forget_the_longest_unused()
            self.runners[session_id] = Runner(self, session_id)
        return self.runners[session_id]

    def _forget_the_longest_unused(self) -> None:
        unused = sorted((r.last_used, key) for key, r in self.runners.items() if r.is_unused)
        for _, session_id in unused[: -(_MOST_RUNNERS // 2)]:
            del self.runners[session_id]
            self.snapshots.named.pop(session_id, None)

    @property
    def turns(self) -> list[Turn]:
        return [runner.turn for runner in self.runners.values() if runner.turn]

    def shared(self, env: Environment) -> Environment:
        """One copy for all equal environments, since every session that was used holds one."""
        if env not in self._recent_envs:
            self._recent_envs.append(env)
        return self._recent_envs[self._recent_envs.index(env)]

    async def recover(self) -> None:
        for session_id in await self.database.read(records.unsettled, is_short=True):
            await self._recover(session_id)
        with contained("Tidying the snapshots"):
            await self.snapshots.recover()

    async def _recover(self, session_id: str) -> None:
        """A full disk, or damage to this session, must not keep the others from being read."""
        with contained(f"Settling session {session_id}"):
            await self.update(session_id, turns.recover)
            return
        self.nursery.start_soon(self.update_when_possible, session_id, turns.recover)

    async def shut_down(self) -> None:
        self.stopping.set()
        with trio.move_on_after(_STOP_SECONDS):
            async with trio.open_nursery() as nursery:
                for runner in self.runners.values():
                    nursery.start_soon(runner.interrupt, "Stopped: the daemon was shut down.")
            await self.pool.close_all()

    def _route(self, writer: Writer) -> None:
        parent = writer.session.parent
        source = self.runners.get(parent.session) if parent else None
        if source and source.seat.mcp_servers and writer.id not in self.runners:
            # A fork's history may call the tools that an editor gave its source.
            self.runner(writer.id).seat.mcp_servers = source.seat.mcp_servers
        if writer.envs or writer.id in self.runners:
            # It is committed, so the request has succeeded whatever happens here.
            with contained("Preparing an engine"):
                self.runner(writer.id).after_commit(writer)
