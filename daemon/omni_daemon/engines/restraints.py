"""What holds an engine back beside omni's mode, from the restraints.py in its folder.

Settings are only read, and in doubt they count as a guard. No engine is started.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

from omni_daemon.engines.acp.trust import named_agents
from omni_daemon.engines.base import Launch
from omni_daemon.system.manifests import manifests
from omni_protocol.settings import Permissions


def guard(launch: Launch) -> Path | str | None:
    """Returns a file with one of the user's hooks or rules that may stop a prompt or a tool."""
    kinds = [launch.config.kind]
    if kinds == ["acp"]:  # It may be one of the vendors' programs under another name.
        kinds = named_agents(launch)
    found = (_module(kind).guard(launch) for kind in kinds if kind in manifests())
    return next(filter(None, found), None)


def real_mode(launch: Launch) -> Permissions:
    """Returns the most that the launch's mode may allow, given the engine's own settings."""
    kind, mode = launch.config.kind, launch.permissions
    if kind == "acp":
        return "all"  # omni hears only of what the agent chooses to ask.
    if mode == "ask" and kind in manifests():
        return getattr(_module(kind), "mode_for_ask", lambda _: mode)(launch)
    return mode


def _module(kind: str) -> Any:
    return import_module(f"omni_daemon.engines.{kind}.restraints")
