"""`omni jobs`: a session's background commands, sub-agents and timers."""

from collections.abc import Iterator

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session, find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.live_work import as_ended
from omni_daemon.store import sessions, sub_agents, transcripts
from omni_daemon.store.database import Db
from omni_protocol.errors import OmniError
from omni_protocol.requests.jobs import GetAgentSteps, GetJobOutput, ListAgents, ListJobs, StopJob
from omni_protocol.views import Job, Session, ShownMessage, SubAgent


@operation
async def jobs(daemon: Daemon, caller: Caller, request: ListJobs) -> list[Job]:
    session = find_session_to_read(daemon, caller, request.session).session
    if session.id not in daemon.live_sessions and not session.jobs:
        return []
    live = daemon.session(session.id)
    return [*live.jobs, *live.paused_timers]


@operation
async def get_job_output(daemon: Daemon, caller: Caller, request: GetJobOutput) -> str:
    session_id = find_session_to_read(daemon, caller, request.session).session.id
    return await daemon.session(session_id).job_output(request.id)


@operation
async def list_agents(daemon: Daemon, caller: Caller, request: ListAgents) -> list[SubAgent]:
    session_id = find_session_to_read(daemon, caller, request.session).session.id
    live = {agent.id: agent for agent in daemon.work_of(session_id).agents}
    stored = sub_agents.of_session(daemon.database.reader, session_id)
    return [live.get(agent.id) or as_ended(agent) for agent in stored]


@operation
async def get_agent_steps(
    daemon: Daemon, caller: Caller, request: GetAgentSteps
) -> list[ShownMessage]:
    session = find_session_to_read(daemon, caller, request.session).session

    def read(db: Db) -> list[ShownMessage]:
        for owner in _with_sources(db, session):
            for agent in sub_agents.of_session(db, owner):
                if request.id in (agent.id, agent.call):
                    steps = enumerate(sub_agents.steps(db, owner, agent.id))
                    return [transcripts.shown_message(step, at, brief=False) for at, step in steps]
        message = f"Session {session.id} has no sub-agent {request.id[:100]}."
        raise OmniError("not_found", message, "`omni jobs --agents` lists them.")

    return await daemon.database.read(read)


def _with_sources(db: Db, session: Session) -> Iterator[str]:
    """A fork's history has the calls that started its source's sub-agents."""
    yield session.id
    while session.parent and (source := sessions.by_id_or_name(db, session.parent.session)):
        if source.session.created > session.created:
            return  # Its source was removed, and this one only has the same id or name.
        session = source.session
        yield session.id


@operation
async def stop_job(daemon: Daemon, caller: Caller, request: StopJob) -> None:
    session_id = find_session(daemon, caller, request.session).session.id
    await daemon.session(session_id).stop_job(request.id)
