"""`omni retry`: resuming a stopped or failed turn, and releasing the queue."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session, make_current
from omni_daemon.features.registry import operation
from omni_daemon.features.sessions.settings import change_settings
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import queues, replays, turns
from omni_daemon.store.effects import EndWait, LimitTime, UseEnvironment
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
        if not (turn := daemon.turn_of(session_id)):
            writer.record.require_no_turn()  # An earlier daemon's wait is not yet recovered.
        is_unfinished, is_waiting = turns.has_turn_to_finish(writer), writer.record.awaits_reset
        notices = change_settings(daemon, caller, writer, request.settings)
        require_trust(daemon, caller, writer.session, env)
        writer.record.paused = False
        if turn and is_waiting:
            writer.session.resets_at = None
            writer.effects.append(EndWait(env))
            prompt_id = turn.prompt_id or turn.id
        elif is_unfinished:
            prompt_id = turns.resume(writer, caller.client).id
            writer.effects.append(UseEnvironment(message_id=prompt_id, env=env))
        else:
            prompt_id = queues.of_session(writer.db, session_id)[0].message.id
        if request.timeout is not None:  # It covers the rest of a replay too.
            for limited in {prompt_id, *(each.message.id for each in replays.waiting(writer))}:
                writer.effects.append(LimitTime(message_id=limited, seconds=request.timeout))
        turns.release(writer, env)
        make_current(caller, writer)
        return Accepted(
            session=writer.session,
            message=prompt_id,
            queued=False,
            notices=notices,
            has_started=is_waiting,
        )

    return await daemon.transact(resume, follower=caller.listener if request.follow else None)
