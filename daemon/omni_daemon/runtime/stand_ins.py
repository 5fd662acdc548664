"""Whether one engine may stand in for another when nobody is there to agree to it."""

from msgspec.structs import asdict, replace

from omni_daemon.engines import restraints
from omni_daemon.engines.base import Environment
from omni_daemon.runtime.settings import Resolved, resolve
from omni_daemon.runtime.spec import spec_for
from omni_daemon.store import modes
from omni_daemon.store.sessions import StoredSession
from omni_daemon.system.config import Config
from omni_protocol.errors import OmniError
from omni_protocol.settings import Settings, is_stricter
from omni_protocol.views import Session


def as_chosen(record: StoredSession) -> Session:
    """Returns the session on the engine that the user chose. No other engine may do more."""
    if not record.moved_from:
        return record.session
    chosen = asdict(record.moved_from)
    return replace(record.session, answered_by=None, window=None, reported_window=None, **chosen)


def settings_on(
    config: Config, env: Environment, record: StoredSession, engine: str, earlier: Session
) -> Resolved:
    """Returns the session's settings on an engine: its present mode, and its `earlier` model."""
    session = replace(record.session, engine=earlier.engine, answered_by=earlier.answered_by)
    session.model, session.thinking = earlier.model, earlier.thinking
    session.window, session.reported_window = earlier.window, earlier.reported_window
    if session.planning == "by the model" and modes.chosen(session) != "all":
        session.planning = None  # The plan still needs approval, which only `plan` ensures.
    return resolve(config, env, Settings(engine=engine), replace(record, session=session), None)


def require_no_gain(config: Config, env: Environment, origin: Session, moved: Session) -> None:
    """Raises `OmniError` if the moved session could do what the original could not."""
    old, spec = spec_for(config, origin, None, env).launch, spec_for(config, moved, None, env)
    new = spec.launch
    if spec.untrusted():
        hint = f"`omni retry {origin.id} -e {new.name} --trust` allows that."
        raise OmniError(
            "untrusted", "It would run settings from a folder you have not trusted.", hint
        )
    spec.adapter.require_guards(new)
    # A plan is carried out in another mode, so that is the one to compare.
    mode = modes.outside_plan(moved)
    allowed = (mode == "ask" and origin.own_mode) or mode
    if is_stricter(allowed, real := restraints.real_mode(replace(new, permissions=mode))):
        raise OmniError("forbidden", f"In mode {mode} it could do as much as in mode {real}.")
    is_same_program = (old.config.kind, old.config.command) == (new.config.kind, new.config.command)
    if not (is_same_program or new.config.skip_tool_hooks) and (file := restraints.guard(old)):
        message = f"A hook or rule in {file} guards {old.name}, and would not hold."
        hint = (
            f"If {new.name} has guards of its own, or needs none, set `skip_tool_hooks = true` "
            f"under [engines.{new.name}] in omni's config.toml."
        )
        raise OmniError("forbidden", message, hint)
