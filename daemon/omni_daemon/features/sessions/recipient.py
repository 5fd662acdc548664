"""Finding the session that a send goes to, or the settings of the one that it starts."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import (
    current_session,
    find_session,
    newest_session,
)
from omni_daemon.features.sessions.settings import require_same, resolve_settings
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.settings import Resolved
from omni_daemon.store.sessions import StoredSession
from omni_protocol.errors import OmniError
from omni_protocol.requests.attach import Preview
from omni_protocol.requests.send import RunShell, Send
from omni_protocol.requests.set import GetMenu

Addressed = Send | RunShell | Preview | GetMenu


def recipient(daemon: Daemon, caller: Caller, request: Addressed) -> StoredSession | None:
    """Returns the session that a send goes to, or None if the send starts a new one."""
    if sum([request.new, request.newest, request.session is not None]) > 1:
        raise OmniError("usage", "A session, --new and -c exclude each other.", "Give one of them.")
    if request.session is not None:
        return find_session(daemon, caller, request.session)
    if request.new:
        return None
    return newest_session(daemon, caller) if request.newest else current_session(daemon, caller)


def addressee(daemon: Daemon, caller: Caller, request: Addressed) -> StoredSession | Resolved:
    """Returns the session that a send goes to, or the settings of the one that it starts."""
    if record := recipient(daemon, caller, request):
        require_same(record, request.settings, caller.cwd)
        return record
    return resolve_settings(daemon, caller, request.settings, None)
