"""A session's hold on its engine, which is rebuilt whenever it may differ from the store."""

from contextlib import suppress

from omni_daemon.engines.base import Emit, Environment
from omni_daemon.engines.events import Activity
from omni_daemon.history.tokens import tokens_of
from omni_daemon.running.core import Core
from omni_daemon.running.hosted import Hosted, Purpose
from omni_daemon.running.setups import Setup, setup_for
from omni_daemon.store import chain
from omni_daemon.store.chain import Head
from omni_daemon.store.records import Record
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message
from omni_protocol.settings import McpServer


class Seat:
    def __init__(self, core: Core, session_id: str, sink: Emit) -> None:
        self._core = core
        self._next_turn: Purpose = "next turn of", session_id
        self._sink = sink
        self.hosted: Hosted | None = None
        self.env: Environment | None = None
        """The last sender's. It is held in memory only."""
        self.mcp_servers: tuple[McpServer, ...] = ()

    def setup(self, record: Record, env: Environment) -> Setup:
        config = self._core.config.last_good()
        return setup_for(config, record.session, record.system, env, self.mcp_servers)

    def reserve(self, record: Record, history: Head) -> None:
        """Claims a fork's engine at once, before its preparer can hang up and so release it."""
        if (parent := record.session.parent) and self.env is not None and self.hosted is None:
            with suppress(OmniError):  # The turn reports it.
                self.hosted = self._core.pool.claim(
                    self.setup(record, self.env), ("fork of", parent.session), history, self._sink
                )

    async def fill(self, setup: Setup, history: Head, prompt: Message) -> Hosted:
        """An engine that remembers exactly `history`, with room for the prompt."""
        setup.require_trust()  # A turn may have brought hooks since this one was accepted.
        pool = self._core.pool
        if not self._suits(setup, history):
            await self.vacate()
            self.hosted = pool.claim(setup, self._next_turn, history, self._sink)
        if self.hosted:
            self.hosted.keep()
            await self.hosted.ready()  # Only then is its size known.
            if self.hosted.tokens + tokens_of(prompt) <= setup.window:
                return self.hosted
        await self.vacate()
        if pool.is_all_busy:
            await self._sink(Activity("waiting for a free engine (max_engines)"))
        self.hosted = await pool.start(setup, self._sink)
        await pool.load(self.hosted, history, prompt)
        return self.hosted

    def _suits(self, setup: Setup, history: Head) -> bool:
        hosted = self.hosted
        return bool(
            hosted
            and not hosted.is_closing
            and hosted.holds == history
            and hosted.setup.can_stand_in_for(setup)
        )

    def hook_texts(self, record: Record) -> list[str]:
        """Those that the next turn gets, because it will find this engine still running."""
        hosted = self.hosted
        if hosted and self._suits(self.setup(record, hosted.setup.launch.env), hosted.holds):
            return hosted.hook_texts
        return []

    async def vacate(self) -> None:
        if self.hosted:
            await self.hosted.close()
            self.hosted = None

    def rebuild_ahead(self, record: Record) -> None:
        """Drops the engine and, if the session was in use, prepares one for its next turn."""
        if self.hosted:
            self.hosted.release()
            self.prepare(record)

    def prepare(self, record: Record) -> None:
        if self.env is not None and not record.archived and not self._core.stopping.is_set():
            with suppress(OmniError):  # The next turn reports it.
                history = chain.context_key(self._core.database.glance, record.head)
                self._core.pool.prepare(self.setup(record, self.env), self._next_turn, history)
