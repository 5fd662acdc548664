from omni_daemon.engines import registry
from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.running.service import Service
from omni_daemon.store import records
from omni_protocol.requests.choices import Choices, GetChoices

_RECENT_SESSIONS = 200


@operation
async def get_choices(service: Service, caller: Caller, request: GetChoices) -> Choices:
    session = caller.find(service, request.session, "read").session
    config = service.config.last_good()
    env = caller.env_for(service, session.id) or {}
    adapter, table = registry.lookup(config, session.engine)
    engines = [name for name in registry.names(config) if registry.is_installed(config, name, env)]
    recent, _ = records.listing(service.database.glance, False, None, _RECENT_SESSIONS, 0)
    proven = {s.model for s in recent if s.engine == session.engine and s.answered_by and s.model}
    models = [table.model, *adapter.models, *sorted(proven), session.model]
    return Choices(
        list(dict.fromkeys([*engines, session.engine])),
        list(dict.fromkeys(filter(None, models))),
        table.model,
        adapter.thinking_levels,
        adapter.permission_modes,
    )
