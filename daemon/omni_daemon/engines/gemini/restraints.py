"""The user's guards for Gemini CLI. See ../restraints.py."""

from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common.settings_files import at_or_above, first_with, inside
from omni_daemon.engines.gemini import hooks, paths, settings


def guard(launch: Launch) -> Path | str | None:
    policies = [
        *inside(settings.SYSTEM, "policies/*.toml"),
        *inside(paths.home(launch.env), "policies/*.toml", "extensions/*/policies/*.toml"),
        *at_or_above(launch.cwd, ".gemini/policies/*.toml"),
    ]
    layers = settings.layers(launch)
    excluding = (path for path in layers if settings.value([path], "tools", "exclude"))
    return (
        hooks.prompt_guard(launch)
        or first_with(rb"decision\s*=\s*.(deny|ask_user)", policies)
        or next(excluding, None)
    )
