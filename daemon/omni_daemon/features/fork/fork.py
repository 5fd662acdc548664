"""`omni fork`: a new session with another's history, in which no turn is started."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_revision, make_current
from omni_daemon.features.registry import operation
from omni_daemon.features.rerun.fork import create_fork, find_anchor
from omni_daemon.features.sessions.describe import describe
from omni_daemon.features.sessions.settings import resolve_settings
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store.writer import Transaction
from omni_protocol.requests.fork import Fork
from omni_protocol.requests.new import Settled


@operation
async def fork(daemon: Daemon, caller: Caller, request: Fork) -> Settled:
    named = find_revision(daemon, caller, request.session, strict=True)
    source, anchor = named.record, None
    if request.message is not None:
        anchor = find_anchor(daemon, caller, source.session.id, request.message, named.revision)
    resolved = resolve_settings(daemon, caller, request.settings, source)
    session, notices = resolved.session, resolved.notices
    titled = daemon.record(source.session.id).head

    def create(transaction: Transaction) -> None:
        writer = create_fork(transaction, anchor or source, resolved, caller.client)
        if session.message_count:
            session.title = source.session.title
            writer.retitle(titled)
        if session.name:
            # A bookmark must not be what `omni -c` opens, which is the newest session.
            session.updated = source.session.updated - 0.001
        else:
            make_current(caller, writer)

    await daemon.transact(create)
    if anchor and anchor.message.role == "user":
        notices.append(f"It ends before message {anchor.index}, which is a prompt.")
    if source.in_turn:
        notices.append(f"Session {source.session.id} is still running in {source.session.cwd}.")
    daemon.session(session.id).env = caller.env
    return describe(daemon, caller, session, notices)
