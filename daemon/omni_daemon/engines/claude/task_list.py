"""Claude Code's task list, as the model's calls have made it.

Claude Code's own files hold only the latest list, and a fork needs that of its own history.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from omni_protocol.views import Todo

Task = dict[str, Any]

_FIELDS = ("subject", "description", "activeForm", "owner", "status")
_LINKS = (("addBlocks", "blocks", "blockedBy"), ("addBlockedBy", "blockedBy", "blocks"))


class TaskList(Struct, frozen=True):
    by_id: dict[str, Task] = {}
    last_id: int = 0
    """The id of a deleted task is not given out again."""


def todos_of(tasks: TaskList, written: Iterable[Task]) -> tuple[Todo, ...]:
    """`written` is the list of the older tool TodoWrite, which some settings offer instead."""
    return tuple(map(_todo, tasks.by_id.values() or written))


def _todo(task: Task) -> Todo:
    text, status = str(task.get("subject") or task.get("content")), task.get("status")
    return Todo(text, status if status in ("in_progress", "completed") else "pending")


def after_call(tasks: TaskList, tool: str, given: Task, outcome: dict[str, Any]) -> TaskList:
    by_id = {task_id: dict(task) for task_id, task in tasks.by_id.items()}
    match tool, outcome:
        case "TaskCreate", {"task": {"id": str(new)}} if new.isdecimal() and len(new) < 10:
            by_id[new] = {"id": new, "status": "pending", "blocks": [], "blockedBy": []}
            _update(by_id, new, given)
            return TaskList(by_id, max(tasks.last_id, int(new)))
        case "TaskUpdate", {"success": True, "taskId": str(known)} if known in by_id:
            _update(by_id, known, given)
            if given.get("status") == "deleted":
                _delete(by_id, known)
    return TaskList(by_id, tasks.last_id)


def _update(by_id: dict[str, Task], task_id: str, given: Task) -> None:
    task = by_id[task_id]
    task |= {key: given[key] for key in _FIELDS if isinstance(given.get(key), str)}
    if isinstance(metadata := given.get("metadata"), dict):
        merged = task.get("metadata", {}) | metadata
        task["metadata"] = {key: value for key, value in merged.items() if value is not None}
    for argument, own, reverse in _LINKS:
        others = given.get(argument)
        for other in map(str, others if isinstance(others, list) else ()):
            if other in by_id and other not in task[own]:
                task[own] = [*task[own], other]
                by_id[other][reverse] = [*by_id[other][reverse], task_id]


def _delete(by_id: dict[str, Task], task_id: str) -> None:
    del by_id[task_id]
    for task in by_id.values():
        for _, key, _ in _LINKS:
            task[key] = [other for other in task[key] if other != task_id]
