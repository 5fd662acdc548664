"""The daemon's state, as operations see it."""

from collections import deque

import trio

from omni_daemon.config import ConfigFile
from omni_daemon.engines.base import Environment
from omni_daemon.running.core import Core
from omni_daemon.running.runner import Runner
from omni_daemon.running.turn import Turn
from omni_daemon.store import records, turns
from omni_daemon.store.database import Database
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol.errors import Problem

_STOP_SECONDS = 10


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
            self.runners[session_id] = Runner(self, session_id)
        return self.runners[session_id]

    @property
    def turns(self) -> list[Turn]:
        return [runner.turn for runner in self.runners.values() if runner.turn]

    def shared(self, env: Environment) -> Environment:
        """One copy for all equal environments, since every session that was used holds one."""
        if env not in self._recent_envs:
            self._recent_envs.append(env)
        return self._recent_envs[self._recent_envs.index(env)]

    async def recover(self) -> None:
        def settle(transaction: Transaction) -> None:
            for record in records.unsettled(transaction.db):
                turns.recover(transaction.open(record.session.id))

        await self.transact(settle)
        await self.snapshots.recover()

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
            self.runner(writer.id).after_commit(writer)
