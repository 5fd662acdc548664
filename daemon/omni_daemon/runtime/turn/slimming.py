"""The slims that a turn makes by itself. They are in its revision, so one undo will do."""

import time

from omni_daemon.engines.base import Environment
from omni_daemon.history.slim_timing import Pace
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.slims import due_slim
from omni_daemon.runtime.turn.owner import Owner
from omni_daemon.store import chain
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db
from omni_daemon.system.errors import contained
from omni_protocol.messages import Message, Note


class AutomaticSlims:
    def __init__(self, resources: Resources, session: Owner) -> None:
        self._resources, self._session = resources, session
        self.pace = Pace()
        self._promised: Note | None = None

    async def before_prompt(self, env: Environment, history: Head, prompt: Message) -> Note | None:
        # An engine's own command may never reach the model, and /compact should see everything.
        if prompt.own_text.startswith("/") and not prompt.literal:
            return None
        return await self._due(env, history) if self._is_on else None

    async def is_due_between_steps(self, env: Environment) -> bool:
        if not (self._is_on and self.pace.is_time()):
            return False
        head = self._resources.record(self._session.id).head
        self._promised = await self._due(env, head, in_turn=True)
        return self._promised is not None

    async def after_pause(self, env: Environment, history: Head) -> Note | None:
        """The engine may have reported its last step only as it stopped, so this chooses anew."""
        return await self._due(env, history) or self._promised

    @property
    def _is_on(self) -> bool:
        # After a slim the agent's tools may no longer know a job. A timer is set again.
        has_jobs = any(not job.timer for job in self._session.jobs)
        return self._resources.config.last_good().slim == "auto" and not has_jobs

    async def _due(self, env: Environment, history: Head, *, in_turn: bool = False) -> Note | None:
        spec = self._session.spec(env)

        def decide(db: Db) -> Note | None:
            links, kind = chain.entries_since_clear(db, history), spec.adapter.kind
            model = spec.launch.model
            return due_slim(links, kind, model, time.time(), spec.window, in_turn=in_turn)

        with contained("Choosing a slim"):
            return await self._resources.database.read(decide)
        return None
