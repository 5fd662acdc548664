"""`omni retry`: resuming a stopped or failed turn, and releasing the queue."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session, make_current
from omni_daemon.features.registry import operation
from omni_daemon.features.sessions.settings import change_settings
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import queues, replays, turns
from omni_daemon.store.effects import UseEnvironment
from omni_daemon.store.writer import Transaction
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.send import Accepted


@operation
async def retry(daemon: Daemon, caller: Caller, request: Retry) -> Accepted:
    session_id = find_session(daemon, caller, request.session).session.id
    env = caller.required_env(daemon, session_id)

    def resume(transaction: Transaction) -> Accepted:
        writer = transaction.open(session_id)
        turns.require_more_to_do(writer)
        is_unfinished = turns.is_unfinished(writer)
        notices = change_settings(daemon, caller, writer, request.settings)
        require_trust(daemon, caller, writer.session, env)
        writer.record.paused = False
        if is_unfinished:
            prompt = turns.resume(writer, caller.client)
            writer.effects.append(UseEnvironment(message_id=prompt.id, env=env))
        else:
            prompt = queues.of_session(writer.db, session_id)[0].message
        # The limit covers the rest of a replay too.
        rest = (each.message for each in replays.waiting(writer) if each.message.id != prompt.id)
        for limited in (prompt, *rest):
            turns.limit_time(writer, limited, request.timeout)
        turns.release(writer, env)
        make_current(caller, writer)
        return Accepted(session=writer.session, message=prompt.id, queued=False, notices=notices)

    return await daemon.transact(resume, follower=caller.listener if request.follow else None)
