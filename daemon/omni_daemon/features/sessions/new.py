"""`omni new`: creating an empty session."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import make_current
from omni_daemon.features.registry import operation
from omni_daemon.features.sessions.describe import describe
from omni_daemon.features.sessions.settings import resolve_settings
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store.writer import Transaction
from omni_protocol.requests.new import New, Settled


@operation
async def new(daemon: Daemon, caller: Caller, request: New) -> Settled:
    resolved = resolve_settings(daemon, caller, request.settings, None)

    def create(transaction: Transaction) -> None:
        make_current(caller, transaction.create(resolved.session, resolved.system, caller.client))

    await daemon.transact(create)
    result = describe(daemon, caller, resolved.session, resolved.notices)
    live = daemon.session(resolved.session.id)
    live.env = caller.env
    live.engine.prepare()
    return result
