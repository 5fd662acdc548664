"""`omni send`: sending a prompt to an existing session, or to a new one."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import (
    current_session,
    find_session,
    make_current,
    newest_session,
)
from omni_daemon.features.registry import operation
from omni_daemon.features.send.submit import earlier_answer, make_prompt, submit
from omni_daemon.features.sessions.settings import Resolved, require_same, resolve_settings
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Transaction
from omni_protocol.errors import OmniError
from omni_protocol.requests.send import Accepted, Send


def recipient(daemon: Daemon, caller: Caller, request: Send) -> StoredSession | None:
    """Returns the session that a send goes to, or None if the send starts a new one."""
    if sum([request.new, request.newest, request.session is not None]) > 1:
        raise OmniError("usage", "A session, --new and -c exclude each other.", "Give one of them.")
    if request.session is not None:
        return find_session(daemon, caller, request.session)
    if request.new:
        return None
    return newest_session(daemon, caller) if request.newest else current_session(daemon, caller)


@operation
async def send(daemon: Daemon, caller: Caller, request: Send) -> Accepted:
    if earlier := earlier_answer(daemon.database.reader, request.key):
        return earlier
    prompt = make_prompt(request.text, request.attachments, literal=request.literal)
    daemon.config.get()  # A broken config.toml is refused before anything is stored.
    target: StoredSession | Resolved
    if record := recipient(daemon, caller, request):
        require_same(record, request.settings, caller.cwd)
        if request.now:
            require_trust(daemon, caller, record.session, caller.env_for(daemon, record.session.id))
            await daemon.session(record.session.id).interrupt()
        target, notices = record, []
    else:
        target = resolve_settings(daemon, caller, request.settings, None)
        notices = target.notices
    env = caller.env_for(daemon, record.session.id if record else None)

    def accept(transaction: Transaction) -> Accepted:
        # A repeat on another connection may have been stored since the check above.
        if earlier := earlier_answer(transaction.db, request.key):
            return earlier
        if isinstance(target, Resolved):
            writer = transaction.create(target.session, target.system, caller.client)
        else:
            writer = transaction.open(target.session.id)
            if request.is_draft:
                writer.set_draft("", by=caller.terminal or "")
        make_current(caller, writer)
        return submit(
            daemon, caller, writer, prompt, env=env, timeout=request.timeout, key=request.key
        )

    accepted = await daemon.transact(accept, follower=caller.listener if request.follow else None)
    accepted.notices += notices
    return accepted
