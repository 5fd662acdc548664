"""What a folder supplies to Codex, and Codex's own record of the folders that are trusted.

Codex reads a project's `.codex` folders only once its configuration calls the project trusted.
Marking one as untrusted would also cost its AGENTS.md, so omni only ever adds trust.
"""

import os
from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.base import Environment, Launch, Supplied
from omni_daemon.engines.codex.paths import codex_home, own_setting
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.common.folder_settings import in_folder, in_settings, up_to_root
from omni_daemon.workspace.checkout import find_checkout

_HARMLESS = (
    "model",
    "review_model",
    "model_reasoning_effort",
    "plan_mode_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "personality",
    "developer_instructions",
    "project_doc_max_bytes",
    "hide_agent_reasoning",
    "show_raw_agent_reasoning",
)


def supplied(env: Environment, cwd: str) -> Iterator[Supplied]:
    users = (codex_home(env), Path(env.get("HOME") or Path.home(), ".codex"))
    for folder in _layers(env, cwd):
        codex = folder / ".codex"
        if os.path.isdir(codex) and os.path.realpath(codex) not in map(os.path.realpath, users):
            yield from in_settings(codex / "config.toml", _HARMLESS)
            yield from in_settings(codex / "hooks.json", ("description", "$schema"))
            yield from in_folder(codex / "rules", "rules that may allow commands", _is_rules)
            yield from in_folder(codex / "agents", "a sub-agent with its own settings", _is_role)


def _is_rules(path: Path) -> bool:
    return path.suffix == ".rules"


def _is_role(path: Path) -> bool:
    harmless = (*_HARMLESS, "name", "description", "nickname_candidates")
    return path.suffix == ".toml" and bool(in_settings(path, harmless))


def _project(env: Environment, cwd: str) -> list[Path]:
    """Returns the folders from `cwd` up to the project's root."""
    markers = own_setting(env, "project_root_markers")
    names = [str(each) for each in markers] if isinstance(markers, list) else [".git"]
    return up_to_root(cwd, names) or [Path(os.path.realpath(cwd))]


def _main_checkout(cwd: str) -> tuple[Path, Path] | None:
    """Returns the root of this checkout, and that of the one which holds the repository."""
    checkout = find_checkout(cwd, {})
    if checkout and Path(checkout.repository).name == ".git":
        return Path(checkout.root), Path(checkout.repository).parent
    return None


def _layers(env: Environment, cwd: str) -> list[Path]:
    """In a linked worktree, Codex takes the hooks from the same folders of the main checkout."""
    folders = _project(env, cwd)
    if roots := _main_checkout(cwd):
        root, main = roots
        folders += [main / each.relative_to(root) for each in folders if each.is_relative_to(root)]
    return list(dict.fromkeys(folders))


def trusts(env: Environment, cwd: str) -> bool:
    """Codex asks about the folder, the project's root and the main checkout, in that order."""
    project, roots = _project(env, cwd), _main_checkout(cwd)
    for folder in (project[0], project[-1], *(roots[1:] if roots else ())):
        if level := own_setting(env, "projects", str(folder), "trust_level"):
            return bool(level == "trusted")
    return False


def is_granted_by_omni(launch: Launch) -> bool:
    return launch.trusted and not trusts(launch.env, launch.cwd)


def config(launch: Launch) -> Json:
    """Trusts the project for one process, so that the user's config.toml stays as it is."""
    if not is_granted_by_omni(launch):
        return {}
    folders = _project(launch.env, launch.cwd)
    return {"projects": {str(folder): {"trust_level": "trusted"} for folder in folders}}
