"""Which background jobs may be working in a worktree, which must not be removed under them."""

from pathlib import PurePath

from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import sessions


def sessions_with_jobs_in(daemon: Daemon, root: str) -> list[str]:
    """A job stays where it started when its session moves, so former folders count too."""
    db = daemon.database.reader
    busy = (live.id for live in daemon.live_sessions.values() if live.has_background_work)
    records = filter(None, (sessions.by_id_or_name(db, session_id) for session_id in busy))
    return [
        session.id
        for session in (record.session for record in records)
        if PurePath(session.cwd).is_relative_to(root) or root in session.former_folders
    ]
