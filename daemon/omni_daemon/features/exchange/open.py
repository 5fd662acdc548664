"""`omni open`: continuing a session in its engine's own interface."""

from collections.abc import Sequence
from functools import partial

import trio

from omni_daemon.engines import registry
from omni_daemon.features.caller import Caller
from omni_daemon.features.exchange import handover
from omni_daemon.features.lookup import find_session, make_current
from omni_daemon.features.registry import operation
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.system.manifests import manifests
from omni_protocol.requests.open import Lend, Lent, Returned, TakeBack


@operation
async def open(daemon: Daemon, caller: Caller, request: Lend) -> Lent:
    session_id = find_session(daemon, caller, request.session).session.id
    env = caller.required_env(daemon, session_id)
    require_trust(daemon, caller, daemon.record(session_id).session, env)
    disconnected = trio.Event()
    caller.on_disconnect.callback(disconnected.set)
    handed_over = await handover.hand_over(daemon, session_id, env, request.keep)

    async def take_back_later() -> None:
        await disconnected.wait()
        await handover.take_back_when_closed(daemon, session_id, handed_over.file, env)

    daemon.nursery.start_soon(take_back_later)
    await daemon.session(session_id).engine.release()
    await daemon.close_spares()
    await daemon.update(session_id, partial(make_current, caller))
    kind = registry.kind_of(daemon.config.last_good(), daemon.record(session_id).session.engine)
    handed_over.command = with_arguments(handed_over.command, request.arguments, kind)
    return handed_over


@operation
async def take_back(daemon: Daemon, caller: Caller, request: TakeBack) -> Returned:
    session_id = find_session(daemon, caller, request.session).session.id
    return await handover.take_back(daemon, session_id, request.file, caller.client, caller.env)


def with_arguments(command: list[str], arguments: Sequence[str], kind: str) -> list[str]:
    """Some programs refuse a flag that is given twice, so the user's replaces omni's."""
    overrides = manifests()[kind].overrides
    replaced = {flag for word in arguments for flag in overrides.get(word.partition("=")[0], ())}
    return [*(word for word in command if word.partition("=")[0] not in replaced), *arguments]
