from omni_daemon.features.caller import Caller
from omni_daemon.features.registry import operation
from omni_daemon.features.send.submit import deliver, earlier_answer, make_prompt
from omni_daemon.features.sessions.settings import require_same, resolve_settings
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol.errors import OmniError
from omni_protocol.requests.send import Accepted, Send


def recipient(daemon: Daemon, caller: Caller, request: Send) -> StoredSession | None:
    """The session that a send goes to. None if it starts one."""
    if request.new + request.newest + (request.session is not None) > 1:
        raise OmniError("usage", "A session, --new and -c exclude each other.", "Give one of them.")
    if request.session is not None:
        return caller.find(daemon, request.session)
    return None if request.new else (caller.newest if request.newest else caller.current)(daemon)


@operation
async def send(daemon: Daemon, caller: Caller, request: Send) -> Accepted:
    if earlier := earlier_answer(daemon.database.reader, request.key):
        return earlier
    prompt = make_prompt(request.text, request.attachments, request.literal)
    daemon.config.get()  # A broken file is refused before anything is stored.
    record = recipient(daemon, caller, request)
    if record is None:
        resolved = resolve_settings(daemon, caller, request.settings, None)
        notices = resolved.notices

        def open_session(transaction: Transaction) -> Writer:
            return transaction.create(resolved.session, resolved.system, caller.client)
    else:
        require_same(record, request.settings, caller.cwd)
        notices = []
        if request.now:
            require_trust(daemon, caller, record.session, caller.env_for(daemon, record.session.id))
            await daemon.session(record.session.id).interrupt()

        def open_session(transaction: Transaction) -> Writer:
            writer = transaction.open(record.session.id)
            if request.is_draft:
                writer.set_draft("", caller.terminal or "")
            return writer

    env = caller.env_for(daemon, record.session.id if record else None)
    accepted = await deliver(
        daemon,
        caller,
        open_session,
        prompt,
        env,
        request.follow,
        request.key,
        timeout=request.timeout,
    )
    accepted.notices += notices
    return accepted
