"""opencode's SQLite databases. All of this blocks.

A running engine has a private one, into which omni writes the history. The user's own is only
read, except that a session which `omni open` put there is taken out again.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw
import msgspec

from omni_daemon.engines.opencode.records import Json
from omni_daemon.engines.opencode.rules import SessionRules
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError

_BUSY_MILLISECONDS = 5000
_PARTS_OF_A_ROW = ("id", "sessionID", "messageID")

# opencode passes only a session's deny rules on to its sub-agents, which would then ask nothing.
# No request could give them their rules in time, so the database does that as each is created.
_RULES_FOR_SUBAGENTS = """
CREATE TABLE IF NOT EXISTS omni_rules (agent TEXT PRIMARY KEY, rules TEXT NOT NULL);
DELETE FROM omni_rules;
CREATE TRIGGER IF NOT EXISTS omni_rules_for_subagent AFTER INSERT ON session BEGIN
    UPDATE session SET permission = coalesce(
        (SELECT rules FROM omni_rules WHERE agent = NEW.agent),
        '[{"permission": "*", "pattern": "*", "action": "deny"}]'
    ) WHERE id = NEW.id;
END;
"""
# opencode asks nothing for a shell line in which it finds no command, such as `> file`. It stores
# a call's empty output just before it starts the shell, so refusing that write stops the call.
_ONLY_ALLOWED_COMMANDS = """
CREATE TRIGGER omni_only_allowed_commands BEFORE UPDATE ON part
WHEN json_extract(NEW.data, '$.tool') = 'bash'
    AND json_extract(NEW.data, '$.state.status') = 'running'
    AND json_extract(NEW.data, '$.state.metadata.output') = ''
    AND json_extract(NEW.data, '$.callID') NOT IN omni_allowed
BEGIN
    SELECT RAISE(ABORT, 'not allowed');
END;
"""
_FAMILY = """
WITH RECURSIVE family (id) AS (
    VALUES (?) UNION SELECT session.id FROM session JOIN family ON parent_id = family.id
) SELECT id FROM family
"""


@contextmanager
def _connection(path: Path, flags: int = apsw.SQLITE_OPEN_READONLY) -> Iterator[apsw.Connection]:
    try:
        with closing(apsw.Connection(str(path), flags=flags)) as db:
            db.set_busy_timeout(_BUSY_MILLISECONDS)
            yield db
    except apsw.Error as error:
        message = f"omni cannot use opencode's database {path}: {error}"
        hint = "`omni doctor` compares opencode's version with the tested one."
        raise OmniError("unsupported", message, hint) from None


@contextmanager
def _transaction(path: Path) -> Iterator[apsw.Connection]:
    with _connection(path, apsw.SQLITE_OPEN_READWRITE) as db:
        db.pragma("foreign_keys", "on")
        db.pragma("secure_delete", "on")
        db.execute("BEGIN IMMEDIATE")
        yield db
        db.execute("COMMIT")


def _text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def rename_session(path: Path, old_id: str, new_id: str) -> None:
    with _transaction(path) as db:
        db.execute("UPDATE session SET id = ? WHERE id = ?", (new_id, old_id))


def set_rules(path: Path, session_id: str, rules: SessionRules) -> None:
    """Gives the session, and each sub-agent that it has or will start, its rules."""
    with _transaction(path) as db:
        db.execute(_RULES_FOR_SUBAGENTS)
        db.execute("CREATE TABLE IF NOT EXISTS omni_allowed (call_id TEXT PRIMARY KEY)")
        db.execute("DROP TRIGGER IF EXISTS omni_only_allowed_commands")
        if rules.every_command_is_asked:
            db.execute(_ONLY_ALLOWED_COMMANDS)
        for agent, own in rules.subagents.items():
            db.execute("INSERT INTO omni_rules VALUES (?, ?)", (agent, _text(own)))
            db.execute("UPDATE session SET permission = ? WHERE agent = ?", (_text(own), agent))
        db.execute(
            "UPDATE session SET permission = ? WHERE id = ?", (_text(rules.main), session_id)
        )


def allow_call(path: Path, call_id: str) -> None:
    with _transaction(path) as db:
        db.execute("INSERT OR IGNORE INTO omni_allowed VALUES (?)", (call_id,))


def take_back(path: Path, record_id: str) -> bool:
    """Removes a prompt, unless a later reply shows that the model has been given it."""
    with _transaction(path) as db:
        db.execute(
            "DELETE FROM message WHERE id = :id AND NOT EXISTS (SELECT 1 FROM message AS reply"
            " WHERE reply.session_id = message.session_id"
            " AND json_extract(reply.data, '$.parentID') >= :id)",
            {"id": record_id},
        )
        return bool(db.changes())


def replace_messages(path: Path, session_id: str, records: Sequence[Json]) -> None:
    """opencode reads a session's messages anew for each request, so it need not be restarted."""

    def insert(table: str, keys: Json, fields: Json, created: int) -> None:
        data = _text({name: fields[name] for name in fields if name not in _PARTS_OF_A_ROW})
        row = {"id": fields["id"], "session_id": session_id, **keys, "data": data}
        row |= {"time_created": created, "time_updated": created}
        db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)

    with _transaction(path) as db:
        db.execute("DELETE FROM message WHERE session_id = ?", (session_id,))
        db.execute("DELETE FROM event")  # This log holds a copy of every message.
        for record in records:
            info = record["info"]
            insert("message", {}, info, info["time"]["created"])
            for part in record["parts"]:
                insert("part", {"message_id": info["id"]}, part, info["time"]["created"])


def delete_session(path: Path, session_id: str) -> None:
    """Overwrites a session, those of its sub-agents and their logs."""
    with _transaction(path) as db:
        family = db.execute(_FAMILY, (session_id,)).fetchall()
        db.executemany("DELETE FROM session WHERE id = ?", family)
        db.executemany("DELETE FROM event_sequence WHERE aggregate_id = ?", family)
    with _connection(path, apsw.SQLITE_OPEN_READWRITE) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _rows(path: Path, query: str, *values: str) -> list[Any]:
    """Finds nothing in a file that is missing, or is no database of opencode's."""
    with suppress(OmniError), _connection(path) as db:
        return db.execute(query, values).fetchall()
    return []


def session_ids(path: Path, cwd: str | None) -> list[str]:
    """Lists the sessions, or those of one directory, without those of sub-agents."""
    rows = _rows(path, "SELECT id, directory FROM session WHERE parent_id IS NULL")
    folders = (cwd, os.path.realpath(cwd)) if cwd else None
    return [session_id for session_id, folder in rows if not folders or folder in folders]


def subagent_ids(path: Path, session_id: str) -> list[str]:
    query = """WITH RECURSIVE below (id) AS (
                   SELECT id FROM session WHERE parent_id = ?
                   UNION SELECT session.id FROM session JOIN below ON parent_id = below.id)
               SELECT id FROM below"""
    return [each for (each,) in _rows(path, query, session_id)]


def last_change(path: Path, session_id: str) -> float | None:
    latest = "SELECT coalesce(max(time_updated), 0) FROM message WHERE session_id = session.id"
    query = f"SELECT max(time_updated, ({latest})) FROM session WHERE id = ?"
    return next((time / 1000 for (time,) in _rows(path, query, session_id)), None)


def has_console_login(path: Path) -> bool:
    return bool(_rows(path, "SELECT 1 FROM account_state WHERE active_account_id IS NOT NULL"))


def export(path: Path, session_id: str) -> Json | None:
    """Returns what `opencode export` would print, as far as omni reads it."""
    with _connection(path) as db, db:

        def select(query: str) -> list[Any]:
            return db.execute(query, (session_id,)).fetchall()

        sessions = select("SELECT title, directory, revert FROM session WHERE id = ?")
        messages = select(
            "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ?"
            " ORDER BY time_created, id"
        )
        parts = select(
            "SELECT id, CAST(data AS BLOB), message_id FROM part WHERE session_id = ? ORDER BY id"
        )
    if not sessions:
        return None
    title, directory, revert = sessions[0]
    records: Json = {key: {"info": _fields(key, data), "parts": []} for key, data in messages}
    for key, data, message_id in parts:
        if message_id in records:
            records[message_id]["parts"].append(_fields(key, data))
    info = {"id": session_id, "title": title, "directory": directory}
    info["revert"] = revert and _fields("", revert.encode())
    return {"info": info, "messages": list(records.values())}


def _fields(key: str, data: bytes) -> Json:
    """Gives a damaged row no fields, so that the reader counts it and goes on."""
    try:
        return decode_json(data, Json) | {"id": key}
    except ValueError:
        return {}
