"""`omni set`: changing a session's settings, and listing the values that they can take."""

from omni_daemon.engines import registry
from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session, find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.features.sessions.describe import describe
from omni_daemon.features.sessions.settings import change_settings
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import sessions
from omni_daemon.store.writer import Writer
from omni_protocol.requests.new import Settled
from omni_protocol.requests.set import Choices, GetChoices, ListEngines, Set

_RECENT_SESSIONS = 200


@operation
async def get_choices(daemon: Daemon, caller: Caller, request: GetChoices) -> Choices:
    session = find_session_to_read(daemon, caller, request.session).session
    config = daemon.config.last_good()
    env = caller.env_for(daemon, session.id) or {}
    adapter, table = registry.lookup(config, session.engine)
    engines = [name for name in registry.names(config) if registry.is_installed(config, name, env)]
    recent, _ = sessions.listing(
        daemon.database.reader, archived=False, cwd=None, limit=_RECENT_SESSIONS, offset=0
    )
    proven = {s.model for s in recent if s.engine == session.engine and s.answered_by and s.model}
    models = [table.model, *adapter.models, *sorted(proven), session.model]
    return Choices(
        engines=list(dict.fromkeys([*engines, session.engine])),
        models=list(dict.fromkeys(filter(None, models))),
        default_model=table.model,
        thinking=adapter.thinking_levels,
        permissions=adapter.permission_modes,
    )


@operation
async def set(daemon: Daemon, caller: Caller, request: Set) -> Settled:
    def change(writer: Writer) -> Settled:
        notices = change_settings(daemon, caller, writer, request.settings)
        return describe(daemon, caller, writer.session, notices)

    return await daemon.update(find_session(daemon, caller, request.session).session.id, change)


@operation
async def list_engines(daemon: Daemon, caller: Caller, request: ListEngines) -> list[str]:
    return registry.names(daemon.config.get())
