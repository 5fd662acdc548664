"""Starting a replay, for `rerun --replay` and for a plan's `replay` lines."""

from collections.abc import Sequence

from omni_daemon.engines.base import Environment
from omni_daemon.features.caller import Caller
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.history.replay import Step, prompts_in
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import idempotency_keys, replays, turns
from omni_daemon.store.effects import UseEnvironment
from omni_daemon.store.writer import Writer
from omni_protocol.requests.send import Accepted
from omni_protocol.views import held_notice


def submit_replay(
    daemon: Daemon,
    caller: Caller,
    writer: Writer,
    steps: Sequence[Step],
    *,
    env: Environment | None,
    timeout: float | None,
    key: str | None = None,
) -> Accepted:
    """Does for a replay what `submit` does for one prompt. The caller has begun its revision.

    All prompts get the time limit now, so it covers the replay as a whole.
    """
    require_trust(daemon, caller, writer.session, env)
    writer.record.archived = False
    prompts = prompts_in(steps)
    for prompt in prompts:
        if env is not None:
            writer.effects.append(UseEnvironment(message_id=prompt.id, env=env))
        turns.limit_time(writer, prompt, timeout)
    replays.add(writer, steps, caller.client, held=env is None)
    turns.start_next(writer)
    if key is not None:
        idempotency_keys.add(writer.db, key, writer.id, prompts[0].id)
    held = writer.session.held
    return Accepted(
        session=writer.session,
        message=prompts[0].id,
        queued=len(replays.waiting(writer)) == len(prompts),
        notices=[held_notice(writer.id, held)] if held else [],
    )
