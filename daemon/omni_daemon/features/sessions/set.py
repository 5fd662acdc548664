"""`omni set`: changing a session's settings, and listing the values that they can take."""

from collections.abc import Sequence

from omni_daemon.engines import registry
from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session, find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.features.sessions.describe import describe
from omni_daemon.features.sessions.recipient import addressee
from omni_daemon.features.sessions.settings import change_settings, resolve_settings
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.spec import spec_for
from omni_daemon.store import sessions
from omni_daemon.store.writer import Writer
from omni_protocol.requests.new import Settled
from omni_protocol.requests.set import (
    Choices,
    GetChoices,
    GetMenu,
    ListEngines,
    ListGrants,
    RevokeGrants,
    Set,
)
from omni_protocol.views import Menu, Model, Session

_RECENT_SESSIONS = 200


def _models(daemon: Daemon, session: Session, aliases: Sequence[str]) -> list[str]:
    """Returns the configured model, the aliases, and the models that have answered lately."""
    _, table = registry.lookup(daemon.config.last_good(), session.engine)
    recent, _ = sessions.listing(
        daemon.database.reader, archived=False, cwd=None, limit=_RECENT_SESSIONS, offset=0
    )
    proven = {s.model for s in recent if s.engine == session.engine and s.answered_by and s.model}
    models = [table.model, *aliases, *sorted(proven), session.model]
    return list(dict.fromkeys(filter(None, models)))


@operation
async def get_choices(daemon: Daemon, caller: Caller, request: GetChoices) -> Choices:
    if request.new is None:
        session = find_session_to_read(daemon, caller, request.session).session
    else:
        session = resolve_settings(daemon, caller, request.new, None).session
    config = daemon.config.last_good()
    env = caller.env_for(daemon, session.id or None) or {}
    adapter, table = registry.lookup(config, session.engine)
    engines = [name for name in registry.names(config) if registry.is_installed(config, name, env)]
    return Choices(
        engines=list(dict.fromkeys([*engines, session.engine])),
        models=_models(daemon, session, adapter.models),
        default_model=table.model,
        thinking=adapter.thinking_levels,
        permissions=adapter.permission_modes,
    )


@operation
async def set(daemon: Daemon, caller: Caller, request: Set) -> Settled:
    def change(writer: Writer) -> Settled:
        notices = change_settings(daemon, caller, writer, request.settings)
        return describe(daemon, caller, writer.session, notices)

    session_id = find_session(daemon, caller, request.session).session.id
    settled = await daemon.update(session_id, change)
    turn = daemon.turn_of(session_id)
    if request.settings.permissions and turn and not await turn.change_mode():
        settled.notices.append("The new mode holds from the turn's next step.")
    return settled


@operation
async def get_menu(daemon: Daemon, caller: Caller, request: GetMenu) -> Menu:
    target = addressee(daemon, caller, request)
    session = target.session
    env = caller.required_env(daemon, session.id or None)
    spec = spec_for(daemon.config.get(), session, target.system, env)
    menu = await daemon.menu(spec, session.id) or Menu()
    models = {model.name: model for model in menu.models}
    for name in _models(daemon, session, () if models else spec.adapter.models):
        models.setdefault(name, Model(name=name))
    modes = spec.adapter.permission_modes
    return Menu(
        commands=menu.commands,
        models=tuple(models.values()),
        permissions=tuple(mode for mode in modes if mode in (menu.permissions or modes)),
    )


@operation
async def list_grants(daemon: Daemon, caller: Caller, request: ListGrants) -> list[str]:
    return find_session_to_read(daemon, caller, request.session).grants


@operation
async def revoke_grants(daemon: Daemon, caller: Caller, request: RevokeGrants) -> None:
    def revoke(writer: Writer) -> bool:
        writer.record.require_no_turn()
        had_any, writer.record.grants = bool(writer.record.grants), []
        return had_any

    session_id = find_session(daemon, caller, request.session).session.id
    if await daemon.update(session_id, revoke):
        await daemon.session(session_id).engine.release()  # It may have been given the rules.


@operation
async def list_engines(daemon: Daemon, caller: Caller, request: ListEngines) -> list[str]:
    return registry.names(daemon.config.get())
