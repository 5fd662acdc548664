"""The durable timers that Claude Code keeps in a project, which its list of timers leaves out."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from omni_daemon.engines.common.folder_settings import load, lookup
from omni_daemon.system.atomic_write import write_atomically


def made_by(session_ids: set[str], inherited: Collection[str], cwd: str) -> list[dict[str, Any]]:
    """Returns these sessions' timers and the inherited ones, as Claude Code lists the others."""
    return [
        {"id": str(task["id"]), "schedule": str(task["cron"]), "prompt": str(task["prompt"])}
        for task in _tasks(cwd)
        if (
            str(lookup(task, "createdBySessionId")) in session_ids
            or str(lookup(task, "id")) in inherited
        )
        and task.keys() >= {"id", "cron", "prompt"}
    ]


def delete(timer_id: str, cwd: str) -> None:
    """Otherwise the next Claude Code in the directory would run it."""
    tasks = _tasks(cwd)
    if len(kept := [task for task in tasks if lookup(task, "id") != timer_id]) < len(tasks):
        table = {**(load(_file(cwd)) or {}), "tasks": kept}
        write_atomically(_file(cwd), json.dumps(table, indent=2).encode() + b"\n")


def _file(cwd: str) -> Path:
    return Path(cwd, ".claude", "scheduled_tasks.json")


def _tasks(cwd: str) -> list[Any]:
    tasks = lookup(load(_file(cwd)), "tasks")
    return tasks if isinstance(tasks, list) else []
