"""Where Claude Code keeps its files, and in which folders it looks for a project's."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from omni_daemon.engines.base import Environment
from omni_daemon.engines.claude.session_file import first_directory
from omni_daemon.engines.common.folder_settings import up_to_root
from omni_daemon.engines.common.settings_files import at_or_above, inside

_NAME_LENGTH = 200
"""Claude Code cuts a longer name here, and adds a hash of its own."""
_MANAGED = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_SETTINGS = (
    "settings.json",
    "settings.local.json",
    "CLAUDE.md",
    "agents/*",
    "commands/*",
    "skills/*/SKILL.md",
)


def project_folder(env: Environment, cwd: str) -> Path:
    # It replaces UTF-16 units, of which an emoji has two.
    name = re.sub(
        "[^A-Za-z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", os.path.realpath(cwd)
    )
    return _projects(env) / name[:_NAME_LENGTH]


def session_files(env: Environment, cwd: str | None) -> Iterator[Path]:
    name = project_folder(env, cwd).name if cwd else ""
    pattern = name if 0 < len(name) < _NAME_LENGTH else f"{name}*"
    for path in _projects(env).glob(f"{pattern}/*.jsonl"):
        # Older versions keep subagents beside the sessions. And a/b shares its folder with a-b.
        if not path.name.startswith("agent-") and (cwd is None or _began_in(path, cwd)):
            yield path


def unlisted_session_file(env: Environment, session_id: str) -> Path:
    """Returns a place among Claude Code's sessions that is too deep to be listed with them."""
    return _projects(env).absolute() / f"omni-{session_id}" / "running" / f"{session_id}.jsonl"


def traces(file: Path) -> list[Path]:
    """Returns a session file, and all that Claude Code keeps under its id."""
    return [file, file.with_suffix(""), *files_under_id(file.parents[2], file.stem)]


def files_under_id(folder: Path, session_id: str) -> list[Path]:
    """Lists what Claude Code stores for a session in its own folder and no message refers to."""
    names = ("file-history/{}", "session-env/{}", "tasks/{}", "debug/{}.txt")
    return [folder / name.format(session_id) for name in names]


def temporary_folder(env: Environment) -> Path:
    """Returns the folder for pasted images and the output of background jobs."""
    root = env.get("CLAUDE_CODE_TMPDIR") or env.get("TMPDIR") or "/tmp"
    return Path(root, f"claude-{os.getuid()}").absolute()


def state_file(env: Environment) -> Path:
    """Returns the file in which Claude Code records the user's answers. An older name wins."""
    older = own_folder(env) / ".config.json"
    return (
        older
        if os.path.exists(older)
        else Path(env.get("CLAUDE_CONFIG_DIR") or home(env), ".claude.json")
    )


def settings_files(env: Environment, cwd: str) -> Iterator[str]:
    yield from inside(env.get("CLAUDE_CONFIG_DIR") or home(env), ".claude.json")
    yield from inside(own_folder(env), *_SETTINGS, ".config.json", ".credentials.json")
    yield from inside(own_folder(env), "plugins/installed_plugins.json")
    for managed in _MANAGED:
        yield from inside(managed, "*", "managed-settings.d/*")
    yield from at_or_above(cwd, *(f".claude/{pattern}" for pattern in _SETTINGS))
    yield from at_or_above(cwd, "CLAUDE.md", "CLAUDE.local.md", ".mcp.json", ".git/config")


def managed_settings(env: Environment) -> Iterator[str]:
    """Yields an administrator's settings: from the organisation's server, and on this machine."""
    yield from inside(own_folder(env), "remote-settings.json")
    for managed in _MANAGED:
        yield from inside(managed, "managed-settings.json", "managed-settings.d/*.json")


def _began_in(path: Path, cwd: str) -> bool:
    try:
        return os.path.realpath(first_directory(path) or cwd) == os.path.realpath(cwd)
    except OSError:
        return False


def home(env: Environment) -> Path:
    return Path(env.get("HOME") or Path.home())


def own_folder(env: Environment) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or home(env) / ".claude")


def _projects(env: Environment) -> Path:
    return own_folder(env) / "projects"


_LONGEST_PATH = 4096


def lineage(cwd: str) -> list[str]:
    """Returns the directory and all above it, with links resolved."""
    folders = [os.path.realpath(cwd)]
    while (parent := os.path.dirname(folders[-1])) != folders[-1]:
        folders.append(parent)
    return folders


def project_folders(cwd: str) -> list[str]:
    """Returns the directory and those above it, up to the root of its checkout if it is in one."""
    return [str(folder) for folder in up_to_root(cwd) or lineage(cwd)]


def main_checkout(root: str) -> str:
    """Returns the checkout that `root` is a linked worktree of, or else `root`.

    Any folder can claim to be a worktree, so the repository must name it too.
    """
    with suppress(OSError, ValueError):
        records = _named_by(f"{root}/.git", "gitdir:")
        common = _named_by(f"{records}/commondir")
        is_listed = os.path.dirname(records) == f"{common}/worktrees"
        if is_listed and _named_by(f"{records}/gitdir") == f"{root}/.git":
            return common.removesuffix("/.git")
    return root


def _named_by(file: str, prefix: str = "") -> str:
    if not os.path.isfile(file):
        raise FileNotFoundError(file)
    with open(file, "rb") as opened:
        path = os.fsdecode(opened.read(_LONGEST_PATH)).removeprefix(prefix).strip()
    return os.path.realpath(os.path.join(os.path.dirname(file), path))
