"""Finding the session that a request means, which may be the terminal's current session."""

import shlex

from msgspec import Struct

from omni_daemon.features.caller import Caller
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import revision_refs, sessions
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion


class SessionAt(Struct):
    """What `SESSION` or `SESSION@REV` names."""

    record: StoredSession
    """With a revision, this is a copy that has its history, and must never be saved."""
    revision: int | None

    @property
    def name(self) -> str:
        return revision_refs.written(self.record.session.id, self.revision)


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


def find_revision(
    daemon: Daemon, caller: Caller, reference: str | None, *, strict: bool = False
) -> SessionAt:
    """Finds `SESSION[@REV]` as `find_session_to_read` does, or as `find_session` if `strict`."""
    db = daemon.database.reader
    session, revision = revision_refs.split(db, "." if reference is None else reference)
    record = (find_session if strict else find_session_to_read)(daemon, caller, session)
    return SessionAt(revision_refs.as_of(db, record, revision), revision)


def current_session(daemon: Daemon, caller: Caller) -> StoredSession | None:
    db = daemon.database.reader
    if caller.session and caller.session != ".":
        return _named(db, caller.session)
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
    return _named(daemon.database.reader, reference)


def _named(db: Db, reference: str) -> StoredSession:
    session, revision = revision_refs.split(db, reference)
    if revision is not None:
        hint = (
            "show, context, diff, export, rerun and fork take a revision. "
            f"`omni fork {shlex.quote(reference)}` makes a session of it, and "
            f"`omni undo {shlex.quote(session)} --to {revision}` goes back to it."
        )
        message = f"{reference[:100]} names a revision, and this takes only a session."
        raise OmniError("usage", message, hint)
    return sessions.find(db, reference)


def _require_newest(daemon: Daemon, caller: Caller) -> StoredSession:
    if record := newest_session(daemon, caller):
        return record
    hint = Hint('Start one with `omni send "..."`, or name one from ', Suggestion("ls"), ".")
    raise OmniError("not_found", "There is no session in this directory.", hint)
