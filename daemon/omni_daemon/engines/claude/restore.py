"""Puts a history's state where a new Claude Code looks for it."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from omni_daemon.engines.claude.paths import main_checkout
from omni_daemon.engines.claude.records import RawLine
from omni_daemon.engines.claude.state import State
from omni_daemon.engines.claude.task_list import TaskList
from omni_daemon.engines.common.folder_settings import up_to_root

_SUBAGENT_FILE = re.compile(r"agent-[\w-]+\.(jsonl|meta\.json)|workflows/[\w-]+/journal\.jsonl")
_ORIGINS = ("originalCwd", "preEnterOriginalCwd", "extensionRoot")


def restore_files(state: State, session_file: Path, own_folder: Path, home: Path) -> None:
    """`own_folder` is Claude Code's, and `home` is omni's."""
    if state.tasks.last_id:
        _write_tasks(state.tasks, own_folder / "tasks" / session_file.stem)
    # A sub-agent that went on in a later engine has a later copy, which wins.
    for path in (path for each in reversed(state.subagents) for path in each.files):
        name = path.rpartition("/subagents/")[2]
        copy = session_file.with_suffix("") / "subagents" / name
        if (
            _SUBAGENT_FILE.fullmatch(name)
            and os.path.isfile(home / path)
            and not os.path.exists(copy)
        ):
            make_private_folder(copy.parent)
            with suppress(FileNotFoundError):
                shutil.copy(home / path, copy)


def worktree_lines(state: State, cwd: str, session_id: str) -> list[RawLine]:
    if not (state.worktree and can_enter(state.worktree, cwd)):
        return []
    record = state.worktree | {"sessionId": session_id}
    return [{"type": "worktree-state", "worktreeSession": record, "sessionId": session_id}]


def can_enter(worktree: dict[str, Any], cwd: str) -> bool:
    """Whether it was entered from this checkout, and is still a worktree of its repository.

    The session may have moved, and the record may come from anybody's file.
    """
    root = os.path.realpath((up_to_root(cwd) or [Path(cwd)])[-1])
    origins = [worktree.get(key, cwd) for key in _ORIGINS]
    path = worktree.get("worktreePath")
    if not (isinstance(path, str) and all(_is_within(each, root) for each in origins)):
        return False
    return _is_within(path, "/") and main_checkout(os.path.realpath(path)) == main_checkout(root)


def _is_within(path: object, folder: str) -> bool:
    if not (isinstance(path, str) and os.path.isabs(path)) or "\0" in path:
        return False
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def _write_tasks(tasks: TaskList, folder: Path) -> None:
    make_private_folder(folder)
    (folder / ".highwatermark").write_text(str(tasks.last_id))
    for task_id, task in tasks.by_id.items():
        if task_id.isdecimal():
            (folder / f"{task_id}.json").write_bytes(msgspec.json.encode(task))


def make_private_folder(folder: Path) -> None:
    """`mkdir` gives its mode only to the last of the folders that it makes."""
    for missing in [each for each in (*reversed(folder.parents), folder) if not each.exists()]:
        missing.mkdir(mode=0o700, exist_ok=True)
