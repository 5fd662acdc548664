"""What a session is doing beside its messages: to-dos, sub-agents, output and usage limits."""

import math
import time
from collections.abc import Callable

import trio
from msgspec.structs import replace

from omni_daemon.engines import events as heard
from omni_daemon.runtime.resources import Resources
from omni_daemon.store import sub_agents
from omni_daemon.store.database import Db
from omni_daemon.system.errors import contained
from omni_protocol import events
from omni_protocol.errors import Problem
from omni_protocol.views import Job, LiveWork, SubAgent, Todo, UsageLimit

Report = heard.Todos | heard.AgentChanged | heard.AgentSaid | heard.Printed | heard.Limits

_PUBLISH_SECONDS = 0.1
_TAIL_CHARACTERS = 2000
_MOST_TAILS = 20


class SessionWork:
    def __init__(
        self, resources: Resources, session_id: str, jobs: Callable[[], list[Job]]
    ) -> None:
        self._resources, self._session_id, self._jobs = resources, session_id, jobs
        self._todos: tuple[Todo, ...] = ()
        self._agents: dict[str, SubAgent] = {}
        self._tails: dict[str, str] = {}
        self._answered: set[str] = set()
        """The calls of this turn that have a result. What a job prints later is not shown."""
        self._limits: tuple[UsageLimit, ...] = ()
        self._is_in_turn = False
        self._published, self._published_at = LiveWork(), -math.inf
        self._is_due = False

    @property
    def now(self) -> LiveWork:
        jobs = tuple(self._jobs())
        may_run = self._is_in_turn or any(job.kind == "agent" for job in jobs)
        agents = self._agents.values()
        return LiveWork(
            todos=self._todos,
            agents=tuple(agents if may_run else map(as_ended, agents)),
            output=dict(self._tails),
            jobs=jobs,
            limits=tuple(
                each for each in self._limits if (each.resets_at or math.inf) > time.time()
            ),
        )

    def begin_turn(self) -> None:
        if self.now.agents != self._published.agents:
            self._tell(self.now)  # Subscribers must hear how a sub-agent ended before its row goes.
        self._agents = {each.id: each for each in self.now.agents if each.status == "running"}
        self._is_in_turn, self._tails, self._answered = True, {}, set()
        self.publish()

    def end_turn(self) -> None:
        self._is_in_turn, self._tails = False, {}
        self.publish()

    def end_call(self, call_id: str) -> None:
        self._answered.add(call_id)
        if self._tails.pop(call_id, None):
            self.publish()

    def forget(self) -> None:
        """Drops what an engine reported, which is void for another engine or after `redact`."""
        self._todos, self._agents, self._tails, self._limits = (), {}, {}, ()
        self.publish()

    async def hear(self, event: Report) -> None:
        match event:
            case heard.Todos():
                self._todos = event.items
            case heard.Limits():
                self._limits = event.limits
            case heard.Printed() if self._is_in_turn and event.call_id not in self._answered:
                before = self._tails.pop(event.call_id, "")
                text = event.text if event.replaces else before + event.text
                self._tails[event.call_id] = text[-_TAIL_CHARACTERS:]
                if len(self._tails) > _MOST_TAILS:
                    del self._tails[next(iter(self._tails))]
            case heard.AgentChanged(agent):
                old, self._agents[agent.id] = self._agents.get(agent.id), agent
                if old is None or old.status != agent.status or agent.status != "running":
                    await self._store(lambda db: sub_agents.save(db, self._session_id, agent))
            case heard.AgentSaid(agent_id, step):
                await self._store(
                    lambda db: sub_agents.add_step(db, self._session_id, agent_id, step)
                )
        self.publish()

    def with_reset_time(self, problem: Problem) -> Problem:
        """Adds when the last limit that is used up ends, if the engine's error did not say."""
        if problem.kind != "rate_limit" or problem.resets_at:
            return problem
        ends = [each.resets_at or 0 for each in self.now.limits if (each.used or 0) >= 1]
        return replace(problem, resets_at=max(ends, default=None) or None)

    def publish(self) -> None:
        """Tells subscribers of a change, at once unless they have only just been told."""
        if self._is_due or (work := self.now) == self._published:
            return
        if trio.current_time() < self._published_at + _PUBLISH_SECONDS:
            self._is_due = True
            self._resources.nursery.start_soon(self._publish_later)
        else:
            self._tell(work)

    def _tell(self, work: LiveWork) -> None:
        self._published, self._published_at = work, trio.current_time()
        self._resources.hub.publish([events.WorkChanged(self._session_id, work)])

    async def _publish_later(self) -> None:
        await trio.sleep_until(self._published_at + _PUBLISH_SECONDS)
        self._is_due = False
        self.publish()

    async def _store(self, write: Callable[[Db], None]) -> None:
        """A failure loses only a view of a sub-agent, so it does not end the turn."""
        with contained("Storing a sub-agent's work"):
            async with self._resources.transactions.lock:
                await self._resources.database.write(write)


def as_ended(agent: SubAgent) -> SubAgent:
    """Returns the row of a sub-agent that cannot be running, whatever was last heard of it."""
    return replace(agent, status="stopped", activity="") if agent.status == "running" else agent
