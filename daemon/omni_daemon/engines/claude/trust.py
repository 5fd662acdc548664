"""What a folder supplies to Claude Code, and whether the user has trusted it there.

With `--print`, Claude Code asks nothing and runs it all.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

from omni_daemon.engines.base import Environment, Supplied
from omni_daemon.engines.claude import folder_settings
from omni_daemon.engines.claude.paths import (
    home,
    lineage,
    main_checkout,
    own_folder,
    project_folders,
)
from omni_daemon.engines.claude.state_file import choices

_LARGEST_FILE = 1 << 20
_MOST_ENTRIES = 5000
_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md")


def trusts(env: Environment, folder: str) -> bool:
    """Trust reaches down to the folders below, but not into another repository."""
    projects = choices(env).projects
    folders = project_folders(folder)
    records = map(projects.get, (*folders, main_checkout(folders[-1])))
    return any(record and record.has_trust_dialog_accepted for record in records)


def supplied(env: Environment, cwd: str) -> Iterator[Supplied]:
    """Claude Code takes each kind of file from other folders: the directory, its root or all."""
    own = os.path.realpath(own_folder(env))
    project = project_folders(cwd)
    roots = list(dict.fromkeys([project[0], project[-1], main_checkout(project[-1])]))
    for folder in dict.fromkeys([*project, *roots]):
        settings = os.path.join(folder, ".claude")
        if not os.path.isdir(settings) or os.path.realpath(settings) == own:
            continue
        if folder == project[0]:
            yield from _in_file(f"{settings}/settings.json", folder_settings.in_settings)
        if folder in roots:
            yield from _in_file(f"{settings}/settings.local.json", folder_settings.in_settings)
            yield from _in_file(f"{settings}/scheduled_tasks.json", folder_settings.in_schedule)
        if folder == project[0] or folder != os.path.realpath(home(env)):
            yield from _in_extensions(settings)
    for folder in lineage(cwd):
        yield from _in_file(os.path.join(folder, ".mcp.json"), folder_settings.in_servers)
    yield from _borrowed_instructions(project)


def _in_extensions(settings: str) -> Iterator[Supplied]:
    for kind in ("commands", "agents", "workflows"):
        for path in _below(f"{settings}/{kind}"):
            if os.path.isdir(path):
                yield Supplied(path, "more files than omni can check")
            elif path.lower().endswith(".md"):
                yield from _in_file(path, folder_settings.in_prompt)
            elif kind == "workflows":
                yield Supplied(path, "a workflow script")
    yield from _in_skills(f"{settings}/skills")


def _in_skills(skills: str) -> Iterator[Supplied]:
    for name in _names(skills):
        for entry in _names(f"{skills}/{name}"):
            if entry.lower() == "skill.md":
                yield from _in_file(f"{skills}/{name}/{entry}", folder_settings.in_prompt)
            elif entry.lower() == ".claude-plugin":
                yield Supplied(f"{skills}/{name}", "a plugin, which may have hooks and servers")


def _borrowed_instructions(project: list[str]) -> Iterator[Supplied]:
    """Claude Code follows a link to any file of the user's, and sends that to the model."""
    is_checkout = os.path.exists(f"{project[-1]}/.git")
    folders = project if is_checkout else project[:1]
    for folder in folders:
        for path in (os.path.join(folder, name) for name in _INSTRUCTIONS):
            if os.path.islink(path) and os.path.isfile(path):
                target = os.path.realpath(path)
                if not target.startswith(f"{folders[-1]}/") and not target.endswith(".md"):
                    yield Supplied(path, f"a link that sends {target} to the model")


def _in_file(path: str, find: Callable[[str], Iterator[str]]) -> list[Supplied]:
    """Reports a file that cannot be checked, since Claude Code may understand more of it."""
    if not os.path.lexists(path):
        return []
    with suppress(OSError, ValueError, RecursionError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                data = file.read(_LARGEST_FILE)
            if len(data) < _LARGEST_FILE and b"\0" not in data:
                return [Supplied(path, what) for what in find(data.decode(errors="replace"))]
    return [Supplied(path, folder_settings.UNREADABLE)]


def _below(top: str) -> Iterator[str]:
    """Lists the files below a folder, following links. If there are too many, `top` comes last."""
    waiting, seen, count = deque([top]), set(), 0
    while waiting:
        folder = waiting.popleft()
        names = _names(folder)
        if not names or (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        if (count := count + len(names)) > _MOST_ENTRIES:
            yield top
            return
        for path in (f"{folder}/{name}" for name in names):
            if os.path.isdir(path):
                waiting.append(path)
            else:
                yield path


def _names(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
