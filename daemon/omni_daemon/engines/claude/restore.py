"""Puts a history's state where a new Claude Code looks for it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from omni_daemon.engines.claude.records import RawLine
from omni_daemon.engines.claude.state import State
from omni_daemon.engines.claude.task_list import TaskList


def restore_files(state: State, session_file: Path, own_folder: Path, home: Path) -> None:
    """`own_folder` is Claude Code's, and `home` is omni's."""
    if state.tasks.last_id:
        _write_tasks(state.tasks, own_folder / "tasks" / session_file.stem)
    subagents = session_file.with_suffix("") / "subagents"
    # A sub-agent that went on in a later engine has a later copy, which wins.
    for file in (home / path for path in reversed(state.subagent_files)):
        if file.is_file() and not (subagents / file.name).exists():
            _make_private_folder(subagents)
            with suppress(FileNotFoundError):
                shutil.copy(file, subagents / file.name)


def worktree_lines(state: State, cwd: str, session_id: str) -> list[RawLine]:
    """Returns nothing for a session that has moved since, such as a fork with its own worktree."""
    if not (state.worktree and _is_within(str(state.worktree.get("originalCwd")), cwd)):
        return []
    record = state.worktree | {"sessionId": session_id}
    return [{"type": "worktree-state", "worktreeSession": record, "sessionId": session_id}]


def _is_within(path: str, folder: str) -> bool:
    if "\0" in path or not os.path.isabs(path):
        return False
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _write_tasks(tasks: TaskList, folder: Path) -> None:
    _make_private_folder(folder)
    (folder / ".highwatermark").write_text(str(tasks.last_id))
    for task_id, task in tasks.by_id.items():
        if task_id.isdecimal():
            (folder / f"{task_id}.json").write_bytes(msgspec.json.encode(task))


def _make_private_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
