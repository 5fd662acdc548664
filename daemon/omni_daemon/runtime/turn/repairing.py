"""The repairs that a turn tries after a provider has refused its request."""

from omni_daemon.engines.base import Environment
from omni_daemon.runtime.repairs import REFUSALS, Diagnosis, diagnose
from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.turn.owner import Owner
from omni_daemon.store import chain, turns
from omni_daemon.store.database import Db
from omni_daemon.system.errors import contained
from omni_protocol.errors import ErrorKind, Problem
from omni_protocol.messages import Note


class Repairs:
    def __init__(self, resources: Resources, session: Owner) -> None:
        self.tried: set[ErrorKind] = set()
        """The kinds of refusal that it has tried to repair. Each gets one more request."""
        self.diagnosis = Diagnosis()
        """What is known of the last request's refusal."""
        self._resources, self._session = resources, session

    async def next_for(self, problem: Problem | None, env: Environment) -> Note | None:
        """Returns the repair to try, if the last request was refused for something curable."""
        self.diagnosis = Diagnosis()
        if not problem or problem.kind not in REFUSALS:
            return None
        with contained("Choosing a repair"):
            spec, head = self._session.spec(env), self._resources.record(self._session.id).head

            def examine(db: Db) -> Diagnosis:
                history, prompt = turns.refused_request(db, head)
                return diagnose(spec, chain.entries_since_clear(db, history), prompt, problem)

            self.diagnosis = await self._resources.database.read(examine)
        if problem.kind in self.tried:
            return None
        self.tried.add(problem.kind)
        return self.diagnosis.repair
