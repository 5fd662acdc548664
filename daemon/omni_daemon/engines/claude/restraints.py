"""The user's guards for Claude Code, and the mode that its settings give. See ../restraints.py."""

from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.claude import paths
from omni_daemon.engines.claude.modes import LOOSER_MODES
from omni_daemon.engines.common.folder_settings import load, lookup
from omni_daemon.engines.common.settings_files import at_or_above, first_with, inside
from omni_protocol.settings import Permissions

_HOOKS = rb'"(UserPromptSubmit|UserPromptExpansion|PreToolUse|PostToolUse|PermissionRequest)"'
_RULES = rb'"(deny|ask)"\s*:\s*\[\s*"'


def _layers(launch: Launch) -> list[str]:
    """Returns the settings files, with the strongest first."""
    project = at_or_above(launch.cwd, ".claude/settings.local.json", ".claude/settings.json")
    own = inside(paths.own_folder(launch.env), "settings.json")
    return [*paths.managed_settings(launch.env), *project, *own]


def _first(layers: list[str], *keys: str) -> object:
    values = (lookup(load(Path(path)), *keys) for path in layers)
    return next((value for value in values if value is not None), None)


def guard(launch: Launch) -> Path | str | None:
    layers = _layers(launch)
    installed = load(paths.own_folder(launch.env) / "plugins/installed_plugins.json")
    plugins = lookup(installed, "plugins")
    of_plugins = (
        file
        for name, copies in (plugins.items() if isinstance(plugins, dict) else ())
        if _first(layers, "enabledPlugins", name)
        for copy in (copies if isinstance(copies, list) else [copies])
        for file in inside(
            str(lookup(copy, "installPath")), "hooks/*.json", ".claude-plugin/*.json"
        )
    )
    sandboxing = (path for path in layers if _first([path], "sandbox", "enabled"))
    return (
        first_with(_HOOKS + b"|" + _RULES, layers)
        or first_with(_HOOKS, of_plugins)
        or next(sandboxing, None)
    )


def mode_for_ask(launch: Launch) -> Permissions:
    """The loosest counts, since it is not certain which of the files Claude Code reads."""
    named = {str(_first([path], "permissions", "defaultMode")) for path in _layers(launch)}
    return next((mode for name, mode in reversed(LOOSER_MODES.items()) if name in named), "ask")
