"""`omni jobs`: a session's background commands, sub-agents and timers."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session, find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_protocol.requests.jobs import GetJobOutput, ListJobs, StopJob
from omni_protocol.views import Job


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
async def stop_job(daemon: Daemon, caller: Caller, request: StopJob) -> None:
    session_id = find_session(daemon, caller, request.session).session.id
    await daemon.session(session_id).stop_job(request.id)
