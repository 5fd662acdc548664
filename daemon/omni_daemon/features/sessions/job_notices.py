"""What a command says beforehand about a session's background jobs."""

from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store.jobs import describe
from omni_protocol.views import Job


def handover_notices(daemon: Daemon, session_id: str, consequence: str) -> list[str]:
    """For a command that replaces the engine. Only commands are sure to outlive that."""
    return [f"{describe(job)} {_fate(job, consequence)}" for job in _jobs_of(daemon, session_id)]


def _fate(job: Job, consequence: str) -> str:
    if job.kind == "command":
        return f"goes on. {consequence}"
    if job.timer:
        return "belongs to the engine that this replaces. The next one of its kind sets it again."
    return "belongs to the engine that this replaces, and may end with it."


def removal_notices(daemon: Daemon, session_id: str) -> list[str]:
    return [
        f"{describe(job)} is still running in the background. This ends it."
        for job in _jobs_of(daemon, session_id)
    ]


def _jobs_of(daemon: Daemon, session_id: str) -> list[Job]:
    live = daemon.live_sessions.get(session_id)
    return live.jobs if live else []
