"""Which of the user's extensions Gemini loads."""

import os
from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.base import Environment, Launch
from omni_daemon.engines.common.folder_settings import load, lookup
from omni_daemon.engines.gemini import paths


def installed(env: Environment) -> Iterator[Path]:
    for folder in sorted(paths.home(env).glob("extensions/*/")):
        install = load(folder / ".gemini-extension-install.json")
        is_linked = lookup(install, "type") == "link"
        yield Path(str(lookup(install, "source"))) if is_linked else folder


def enabled(launch: Launch) -> dict[str, Path]:
    """Maps the name of each to its folder."""
    found = {}
    enablement = load(paths.home(launch.env) / "extensions/extension-enablement.json")
    for folder in installed(launch.env):
        name = str(lookup(load(folder / "gemini-extension.json"), "name") or folder.name)
        rules = lookup(enablement, name, "overrides")
        if _is_enabled(rules if isinstance(rules, list) else [], launch.cwd):
            found[name] = folder
    return found


def _is_enabled(rules: list[object], cwd: str) -> bool:
    """The last rule that fits decides. "!" disables, and a final "*" takes in subfolders."""
    here = os.path.join(os.path.realpath(cwd), "")
    for rule in map(str, reversed(rules)):
        folder = os.path.join(rule.removeprefix("!").removesuffix("*"), "")
        if here == folder or (rule.endswith("*") and here.startswith(folder)):
            return not rule.startswith("!")
    return True
