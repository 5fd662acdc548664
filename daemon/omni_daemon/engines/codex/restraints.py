"""The user's guards for Codex, and the mode that its settings give. See ../restraints.py."""

from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex.paths import codex_home
from omni_daemon.engines.common.folder_settings import load, lookup
from omni_daemon.engines.common.settings_files import at_or_above, first_with, inside
from omni_protocol.settings import Permissions

_FILES = ("config.toml", "requirements.toml", "hooks.json", "rules/*.rules")
_GUARDS = (
    rb"\b(UserPromptSubmit|PreToolUse|PostToolUse|PermissionRequest)\b"
    rb"|decision\s*=\s*.(forbidden|prompt)"
)
_READING = (None, "read-only", ":read-only")
_IN_THE_WORKSPACE = (*_READING, "workspace-write", ":workspace")


def _files(launch: Launch) -> list[str]:
    project = at_or_above(launch.cwd, *(f".codex/{name}" for name in _FILES))
    return [*inside("/etc/codex", *_FILES), *inside(codex_home(launch.env), *_FILES), *project]


def guard(launch: Launch) -> Path | str | None:
    of_plugins = inside(codex_home(launch.env), "plugins/cache/*/*/*/hooks/*.json")
    return first_with(_GUARDS, [*_files(launch), *of_plugins])


def mode_for_ask(launch: Launch) -> Permissions:
    """The loosest counts, and a profile of the user's own may allow anything."""
    tables = [load(Path(path)) for path in _files(launch) if path.endswith("config.toml")]
    tables += [lookup(table, "profiles", str(lookup(table, "profile"))) for table in tables]
    named = [
        lookup(each, key) for each in tables for key in ("sandbox_mode", "default_permissions")
    ]
    if any(name not in _IN_THE_WORKSPACE for name in named):
        return "all"
    # With only a policy of the user's own, Codex lets a trusted project be written.
    has_policy = any(lookup(table, "approval_policy") for table in tables)
    may_write = any(name not in _READING for name in named) or (has_policy and not any(named))
    return "edits" if may_write else "ask"
