"""Gemini CLI's settings, read as it reads them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from omni_daemon.engines.base import Environment, Launch
from omni_daemon.engines.common.folder_settings import load, lookup, up_to_root
from omni_daemon.engines.common.settings_files import read_regular
from omni_daemon.engines.gemini import paths

SYSTEM = Path("/etc/gemini-cli")
_COMPRESSION_THRESHOLD = 0.5
_VARIABLE = re.compile(r"\$(?:(\w+)|\{([^}]+?)(?::-([^}]*))?\})", re.ASCII)


def own_layers(env: Environment) -> list[Path]:
    """Returns the files of the user and the administrator, with the weakest first."""
    return [
        Path(env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or SYSTEM / "system-defaults.json"),
        paths.home(env) / "settings.json",
        Path(env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or SYSTEM / "settings.json"),
    ]


def layers(launch: Launch) -> list[Path]:
    """Returns all the files that hold for a launch, with the weakest first."""
    *weaker, system = own_layers(launch.env)
    project = [Path(os.path.realpath(launch.cwd), ".gemini/settings.json")]
    return [*weaker, *(project if launch.trusted else ()), system]


def project_instructions(launch: Launch) -> Iterator[str]:
    """Yields the texts of the project's GEMINI.md files, from its root down."""
    named = value(layers(launch), "context", "fileName") or "GEMINI.md"
    for folder in reversed(up_to_root(launch.cwd) or [Path(launch.cwd)]):
        for name in named if isinstance(named, list) else [named]:
            if data := read_regular(path := folder / str(name)):
                yield f"--- Context from: {path} ---\n{data.decode(errors='replace')}"


def model(launch: Launch) -> str:
    """Returns the model or the alias that Gemini starts with."""
    chosen = launch.model or launch.env.get("GEMINI_MODEL")
    return chosen or str(value(layers(launch), "model", "name") or "auto")


def compression_threshold(launch: Launch) -> float:
    """Returns the share of the window at which Gemini summarises the history."""
    share = value(layers(launch), "model", "compressionThreshold")
    return share if isinstance(share, int | float) and share > 0 else _COMPRESSION_THRESHOLD


def may_be_confined(launch: Launch) -> bool:
    """In a sandbox or behind a wrapper, Gemini may be apart from omni's files and processes."""
    sandbox = launch.env.get("GEMINI_SANDBOX") or value(layers(launch), "tools", "sandbox")
    return bool(launch.config.command or sandbox)


def value(paths: list[Path], *keys: str) -> Any:
    """Returns what the strongest of these files says, or None."""
    values = (lookup(load(path), *keys) for path in reversed(paths))
    return next((each for each in values if each is not None), None)


def expanded(value: object, env: Environment) -> object:
    """Raises KeyError for a variable that is not set, since Gemini may find it in a .env file."""
    if isinstance(value, dict):
        return {key: expanded(each, env) for key, each in value.items()}
    if isinstance(value, list):
        return [expanded(each, env) for each in value]
    if isinstance(value, str):
        return _VARIABLE.sub(lambda found: env[found[1] or found[2]] or found[3] or "", value)
    return value
