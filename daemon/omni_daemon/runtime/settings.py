"""Resolving a session's settings from those that were asked for and those that it inherits."""

import os
from typing import get_args

from msgspec import Struct

from omni_daemon.engines import registry
from omni_daemon.engines.base import Adapter, Environment
from omni_daemon.store import modes
from omni_daemon.store.effects import EndWait, EngineOutOfSync, MovedToEngine
from omni_daemon.store.message_refs import INDEX
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_daemon.system.config import Config
from omni_protocol.errors import OmniError
from omni_protocol.settings import Permissions, Settings, ThinkingLevel
from omni_protocol.views import Session

_LEVELS: tuple[ThinkingLevel, ...] = get_args(ThinkingLevel)
_MODES: tuple[Permissions, ...] = get_args(Permissions)
_NAME_LENGTH = 80


class Resolved(Struct):
    session: Session
    """A session that is not stored yet. Only its settings are filled in."""
    system: str | None
    notices: list[str]


def resolve(
    config: Config, env: Environment, asked: Settings, base: StoredSession | None, cwd: str | None
) -> Resolved:
    """A setting that was asked for is honoured or refused. An inherited one may fall back.

    Settings are inherited from `base`, and each fallback adds a notice.
    """
    old = base.session if base else None
    name = asked.engine or (old.engine if old else registry.default_name(config, env))
    adapter, table = registry.lookup(config, name)
    notices: list[str] = []

    model = asked.model
    if model is None and old and old.model:
        # A model's name says nothing about whether a custom server has that model.
        is_plausible = name == old.engine or adapter.kind in registry.VENDORS
        has_worked = name == old.engine and (old.answered_by or old.model == table.model)
        is_alike = registry.kind_of(config, old.engine) == adapter.kind
        can_run = adapter.can_run if is_alike else adapter.knows
        if has_worked or (is_plausible and can_run(old.model)):
            model = old.model
        else:
            notices.append(f"{name} cannot run {old.model}, so it uses its default model.")

    thinking = asked.thinking or (old.thinking if old else table.thinking)
    if thinking and thinking not in adapter.thinking_levels:
        if asked.thinking or not old:
            raise _unsupported(name, f"thinking level {thinking}", adapter.thinking_levels)
        nearest = _nearest(thinking, adapter)
        notices.append(f"{name} has no thinking level {thinking}; it uses {nearest or 'its own'}.")
        thinking = nearest

    wanted = asked.permissions or (modes.chosen(old) if old else config.default_permissions)
    mode = _at_most(wanted, adapter)
    if mode is None or (asked.permissions and mode != wanted):
        raise _unsupported(name, f"permission mode {wanted}", adapter.permission_modes)
    if mode != wanted:
        notices.append(f"{name} has no permission mode {wanted}; it uses {mode}.")
    before = modes.outside_plan(old) if old else config.default_permissions
    after_plan = _at_most("ask" if before == "plan" else before, adapter)

    system = asked.system if asked.system is not None else base and base.system
    if system and not adapter.takes_system_prompt:
        notices.append(f"{name} takes no system prompt, so the model does not get it.")

    session = Session(
        id="",
        name=_checked_name(asked.name),
        engine=name,
        model=model or table.model,
        thinking=thinking,
        permissions=mode,
        after_plan=after_plan if mode == "plan" else None,
        cwd=old.cwd if old and asked.cwd is None else directory(asked.cwd, cwd),
    )
    if old:
        session.former_folders = old.former_folders
    if old and mode != "plan" and not modes.resumes_planning(old):
        session.planning = old.planning  # A fork's history shows the same planning.
    if old and (old.engine, old.model) == (name, session.model):
        session.window, session.reported_window = old.window, old.reported_window
    return Resolved(session, system or None, notices)


def directory(asked: str | None, caller_cwd: str | None) -> str:
    path = os.path.join(caller_cwd or "", asked or "")
    if not os.path.isabs(path):
        raise OmniError("usage", "A session needs a directory.", "Give an absolute one.")
    if "\0" in path or not os.path.isdir(path):
        raise OmniError("directory_gone", f"{path} is not a directory.", "Give another with -C.")
    return os.path.realpath(path)


def _at_most(mode: Permissions, adapter: Adapter) -> Permissions | None:
    """Returns the engine's widest mode that allows no more than this one."""
    allowed = _MODES[: _MODES.index(mode) + 1]
    return next((each for each in reversed(allowed) if each in adapter.permission_modes), None)


def _nearest(level: ThinkingLevel, adapter: Adapter) -> ThinkingLevel | None:
    def distance(other: ThinkingLevel) -> int:
        return abs(_LEVELS.index(other) - _LEVELS.index(level))

    return min(adapter.thinking_levels, key=distance, default=None)


def _unsupported(engine: str, what: str, offered: tuple[str, ...]) -> OmniError:
    hint = f"It has {', '.join(offered)}." if offered else "Leave that setting out."
    return OmniError("unsupported", f"{engine} cannot honour {what}.", hint)


def _checked_name(name: str | None) -> str | None:
    if name and (
        name in (".", "last-user")
        or name.startswith("-")
        or INDEX.fullmatch(name)
        or not name.isprintable()
        or len(name) > _NAME_LENGTH
    ):
        hint = (
            f"Use up to {_NAME_LENGTH} printable characters. "
            "A name must not look like a message index or an option."
        )
        raise OmniError("usage", f"{name[:_NAME_LENGTH]!r} cannot be a name.", hint)
    return name or None


def take_on(writer: Writer, resolved: Resolved, *, has_new_mode: bool) -> None:
    """Gives an existing session these settings, except the name."""
    session, new = writer.session, resolved.session
    if (new.engine, new.cwd) != (session.engine, session.cwd):
        writer.record.grants, session.own_mode = [], None
    if has_new_mode or new.engine != session.engine:
        modes.choose(writer, new.permissions, new.after_plan)
    if new.engine != session.engine:
        writer.record.moved_from = None
        writer.effects.append(MovedToEngine())
    if (new.engine, new.model) != (session.engine, session.model):
        if writer.record.awaits_reset:
            writer.effects.append(EndWait(env=None))
        session.answered_by = session.resets_at = None
    session.engine, session.model, session.thinking = new.engine, new.model, new.thinking
    session.cwd, session.window = new.cwd, new.window
    session.reported_window = new.reported_window
    writer.record.system = resolved.system
    writer.effects.append(EngineOutOfSync())
