"""What a folder may supply to an ACP agent, of which only the command is known."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.base import Launch, Supplied
from omni_daemon.engines.common.folder_settings import in_folder, in_settings, up_to_root
from omni_daemon.engines.registry import VENDORS, adapter_for

# Where other agents keep a project's hooks, servers and permissions.
_OTHER_SETTINGS = (
    ".qwen/settings.json",
    ".pi/settings.json",
    ".cursor/mcp.json",
    ".cursor/hooks.json",
    ".cursor/cli.json",
    ".kiro/settings/mcp.json",
    ".augment/settings.json",
    ".factory/settings.json",
    ".factory/mcp.json",
    ".vibe/config.toml",
)
_OTHER_CODE = (".pi/extensions", ".github/hooks")


def named_agents(launch: Launch) -> list[str]:
    """Finds the known agents that a command names, as `npx claude-agent-acp` names Claude Code."""
    words = [os.path.basename(word) for word in launch.config.command or ()]
    programs = [word for word in words if not word.startswith("-")]
    # A later word may be a model, as in `qwen --model gemini-pro`.
    candidates = programs[:1] + [word for word in programs[1:] if "acp" in word or word in VENDORS]
    # Only whole words count, or `copilot` would name pi.
    words = [word for candidate in candidates for word in re.split("[^a-z]+", candidate)]
    return [agent for agent in VENDORS if agent in words]


def supplied(launch: Launch) -> Iterator[Supplied]:
    """Lists what every known agent would run if the command names none, since it may wrap any."""
    named = named_agents(launch)
    for agent in named or VENDORS:
        if not (named and adapter_for(agent).trusts(launch.env, launch.cwd)):
            yield from adapter_for(agent).supplied(launch)
    if not named:
        yield from _of_other_agents(launch)


def _of_other_agents(launch: Launch) -> Iterator[Supplied]:
    home = os.path.realpath(launch.env.get("HOME") or Path.home())
    for folder in up_to_root(launch.cwd) or [Path(os.path.realpath(launch.cwd))]:
        if str(folder) != home:
            for name in _OTHER_SETTINGS:
                yield from in_settings(folder / name, ("$schema", "version"))
            for name in _OTHER_CODE:
                yield from in_folder(folder / name, "code that an agent may run")
