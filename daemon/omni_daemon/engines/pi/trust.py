"""What a folder supplies to pi, and whether the user has trusted it there."""

import os
from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.base import Environment, Launch, Supplied
from omni_daemon.engines.common.folder_settings import in_folder, in_settings, load, up_to_root
from omni_daemon.engines.pi import paths
from omni_daemon.engines.pi.records import KIND

_HARMLESS = ("$schema", "theme", "quietStartup", "hideThinkingBlock", "terminal", "markdown")
_FOLDERS = {
    "extensions": "an extension, which is code that runs at the start",
    "skills": "a skill, which instructs the model",
    "prompts": "a prompt template",
}


def supplied(launch: Launch) -> Iterator[Supplied]:
    """Instructions count too, because pi would silently go without them in an untrusted folder."""
    cwd = Path(os.path.realpath(launch.cwd))
    own = cwd / ".pi"
    yield from in_settings(own / "settings.json", _HARMLESS)
    yield from in_settings(own / "mcp.json", _HARMLESS)
    for name, what in _FOLDERS.items():
        yield from in_folder(own / name, what)
    for name in "SYSTEM.md", "APPEND_SYSTEM.md":
        if os.path.lexists(own / name):
            yield Supplied(str(own / name), "a system prompt")
    # Other agents share this folder, and read it without asking.
    if launch.config.kind == KIND:
        users = Path(os.path.realpath(paths.expanded(launch.env, "~")))
        for folder in up_to_root(launch.cwd) or (cwd, *cwd.parents):
            if folder != users and os.path.isdir(skills := folder / ".agents/skills"):
                yield Supplied(str(skills), "skills, which instruct the model")


def trusts(env: Environment, folder: str) -> bool:
    """The decision for the nearest folder counts, and without one the user's default."""
    decisions, start = load(paths.home(env) / "trust.json"), Path(os.path.realpath(folder))
    if decisions is None:
        return False
    for each in (start, *start.parents):
        if isinstance(decision := decisions.get(str(each)), bool):
            return decision
    return (load(paths.home(env) / "settings.json") or {}).get("defaultProjectTrust") == "always"
