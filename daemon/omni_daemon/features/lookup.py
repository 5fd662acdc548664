"""Finding the session that a request means, which may be the terminal's current session."""

from omni_daemon.features.caller import Caller
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import sessions
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion


def find_session(daemon: Daemon, caller: Caller, reference: str | None) -> StoredSession:
    """Finds a session by id, name or prefix. None and "." stand for the current session."""
    if record := _named_or_current(daemon, caller, reference):
        return record
    newest = _require_newest(daemon, caller).session
    hint = f"Name one. The newest here is {newest.id} ({newest.title or 'empty'})."
    raise OmniError("usage", "This terminal has no current session in this directory.", hint)


def find_session_to_read(daemon: Daemon, caller: Caller, reference: str | None) -> StoredSession:
    """Works as `find_session` does, but falls back to the directory's newest session.

    Another terminal may be using that one, so a request that changes anything must not use this.
    """
    return _named_or_current(daemon, caller, reference) or _require_newest(daemon, caller)


def current_session(daemon: Daemon, caller: Caller) -> StoredSession | None:
    db = daemon.database.reader
    if caller.session and caller.session != ".":
        return sessions.find(db, caller.session)
    if caller.terminal and caller.cwd:
        return sessions.current(db, caller.terminal, caller.cwd)
    return None


def newest_session(daemon: Daemon, caller: Caller) -> StoredSession | None:
    return sessions.newest_in(daemon.database.reader, caller.cwd) if caller.cwd else None


def make_current(caller: Caller, writer: Writer) -> None:
    if caller.terminal and caller.cwd:
        sessions.make_current(writer.db, caller.terminal, caller.cwd, writer.id)


def _named_or_current(
    daemon: Daemon, caller: Caller, reference: str | None
) -> StoredSession | None:
    if reference is None or reference == ".":
        return current_session(daemon, caller)
    return sessions.find(daemon.database.reader, reference)


def _require_newest(daemon: Daemon, caller: Caller) -> StoredSession:
    if record := newest_session(daemon, caller):
        return record
    hint = Hint('Start one with `omni send "..."`, or name one from ', Suggestion("ls"), ".")
    raise OmniError("not_found", "There is no session in this directory.", hint)
