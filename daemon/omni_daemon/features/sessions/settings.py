"""Checking and changing a session's settings for a caller."""

from msgspec.structs import asdict

from omni_daemon.features.caller import Caller
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.settings import Resolved, directory, resolve, take_on
from omni_daemon.store import modes
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.messages import Note
from omni_protocol.settings import Settings


def require_same(
    record: StoredSession, asked: Settings, cwd: str | None, flag: str = "--new"
) -> None:
    """Refuses settings that differ from an existing session's. `flag` would make a new one."""
    session = record.session
    held = asdict(session) | {"system": record.system}
    if asked.permissions == modes.chosen(session):
        held["permissions"] = asked.permissions
    for field, value in asdict(asked).items():
        if (
            value is not None
            and (directory(value, cwd) if field == "cwd" else value) != held[field]
        ):
            raise OmniError(
                "usage",
                f"Session {session.id} has {field} {held[field] or 'unset'}, not {value}.",
                Hint(
                    f"Start another with {flag}, or change it with ",
                    Suggestion("set", session.id),
                    ".",
                ),
            )


def resolve_settings(
    daemon: Daemon, caller: Caller, asked: Settings, base: StoredSession | None
) -> Resolved:
    return resolve(daemon.config.get(), caller.env or {}, asked, base, caller.cwd)


def change_settings(daemon: Daemon, caller: Caller, writer: Writer, asked: Settings) -> list[str]:
    """Changes an existing session's settings, and returns the notices."""
    if asked == Settings():
        return []
    session = writer.session
    resolved = resolve_settings(daemon, caller, asked, writer.record)
    new = resolved.session
    if asked.name is not None:
        session.name = new.name
    if asked != Settings(name=asked.name):
        record = writer.record
        # A running turn takes the new mode at once, and leaves the new thinking to the next turn.
        may_be_live = asked == Settings(
            name=asked.name, permissions=asked.permissions, thinking=asked.thinking
        )
        is_live = record.in_turn and not record.lent
        if not ((is_live and may_be_live) or (record.awaits_reset and new.cwd == session.cwd)):
            record.require_no_turn()
        if new.engine != session.engine:
            writer.append(Note("settings", f"Moved from {session.engine} to {new.engine}."))
        take_on(writer, resolved, has_new_mode=bool(asked.permissions))
    return resolved.notices
