"""Codex's databases, of which each engine has its own.

They quote prompts and errors, and they would list omni's threads in the user's own Codex.
"""

import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import apsw

from omni_daemon.engines.base import Environment
from omni_daemon.engines.codex import paths
from omni_daemon.engines.codex.records import Json, compact_json

FOLDER = "databases"
_MEMORIES = "memories_1.sqlite"
_BUSY_MILLISECONDS = 5000


def prepare(env: Environment, folder: Path) -> None:
    """Makes the folder for `sqlite_home`. Only the memories in it are the user's own."""
    configured = paths.own_setting(env, "sqlite_home") or env.get("CODEX_SQLITE_HOME")
    own = (paths.codex_home(env) / Path(str(configured or "")).expanduser()).absolute()
    folder.mkdir()
    if own.is_dir():
        for name in {_MEMORIES, *(path.name for path in own.glob("memories_*.sqlite"))}:
            (folder / name).symlink_to(own / name)
    for source in own.glob("state_*.sqlite"):
        try:
            _copy_empty(source, folder / source.name)
        except apsw.Error:
            (folder / source.name).unlink(missing_ok=True)


def _copy_empty(source: Path, target: Path) -> None:
    """Codex fills a new index with all the user's sessions. It takes this one to be complete."""
    flags = apsw.SQLITE_OPEN_READWRITE | apsw.SQLITE_OPEN_CREATE | apsw.SQLITE_OPEN_URI
    with closing(apsw.Connection(str(target), flags)) as db:
        db.set_busy_timeout(_BUSY_MILLISECONDS)
        db.pragma("synchronous", "off")
        db.execute("ATTACH ? AS own", (f"{source.as_uri()}?mode=ro",))
        db.execute("BEGIN")
        schema = "SELECT sql FROM own.sqlite_master WHERE name NOT LIKE 'sqlite_%' ORDER BY rowid"
        for (statement,) in db.execute(schema).fetchall():
            db.execute(str(statement))
        for table in ("_sqlx_migrations", "backfill_state"):
            db.execute(f"INSERT INTO main.{table} SELECT * FROM own.{table}")
        db.execute("UPDATE main.backfill_state SET status = 'complete'; COMMIT")


def _insert(folder: Path, database: str, rows: dict[str, Json]) -> None:
    """A release with other tables starts the thread without these rows."""
    for path in folder.glob(f"{database}_*.sqlite"):
        with suppress(apsw.Error), closing(apsw.Connection(str(path))) as db, db:
            db.set_busy_timeout(_BUSY_MILLISECONDS)
            for table, row in rows.items():
                names, blanks = ", ".join(row), ", ".join("?" * len(row))
                db.execute(f"REPLACE INTO {table} ({names}) VALUES ({blanks})", [*row.values()])


def add_subagent(folder: Path, rollout: Path, header: Json) -> None:
    """Codex looks here for the sub-agents of a thread that it resumes."""
    spawn, now = header["source"]["subagent"]["thread_spawn"], int(time.time())
    thread = {
        "id": header["id"],
        "rollout_path": str(rollout),
        "created_at": now,
        "updated_at": now,
        "source": compact_json(header["source"]),
        "model_provider": header.get("model_provider") or "",
        "cwd": header["cwd"],
        "history_mode": header.get("history_mode") or "legacy",
        "title": "",
        "sandbox_policy": "read-only",
        "approval_mode": "on-request",
        **{name: spawn.get(name) for name in ("agent_path", "agent_nickname", "agent_role")},
    }
    edge = {
        "parent_thread_id": spawn["parent_thread_id"],
        "child_thread_id": header["id"],
        "status": "open",
    }
    _insert(folder, "state", {"threads": thread, "thread_spawn_edges": edge})


def add_goal(folder: Path, thread: str, goal: Json) -> None:
    """`thread/goal/set` would call the model at once, and would forget what the goal has used."""
    row = {
        "thread_id": thread,
        "goal_id": str(uuid.uuid4()),
        "objective": goal.get("objective"),
        "status": str(goal.get("status")).replace("Limited", "_limited"),
        "token_budget": goal.get("tokenBudget"),
        "tokens_used": goal.get("tokensUsed", 0),
        "time_used_seconds": goal.get("timeUsedSeconds", 0),
        "created_at_ms": goal.get("createdAt", 0) * 1000,
        "updated_at_ms": goal.get("updatedAt", 0) * 1000,
    }
    waits = {"thread_id": thread}
    _insert(folder, "goals", {"thread_goals": row, "thread_goal_continuation_deferrals": waits})
