"""What a folder supplies to opencode, which has no notion of trust and runs it all.

Its switch OPENCODE_DISABLE_PROJECT_CONFIG still lets a folder's plugins run, so the only safe way
is not to start it.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.base import Environment, Supplied
from omni_daemon.engines.common.folder_settings import in_folder, in_settings
from omni_daemon.engines.common.settings_files import read_regular

_HARMLESS = ("$schema", "theme", "keybinds", "tui", "autoupdate")
_KINDS = {
    "plugin": "a plugin, which is code that runs at the start",
    "tool": "a tool, which is code that runs at the start",
    "agent": "an agent, which may allow tools",
    "mode": "an agent, which may allow tools",
}
# A command may run a shell, name a file or choose an agent that allows more.
_ACTIVE_COMMAND = re.compile(rb"!`|@|^[^\w\n]*(agent|model)\b", re.MULTILINE)


def supplied(env: Environment, cwd: str) -> Iterator[Supplied]:
    # It stops at the root of a repository, but only git can tell which `.git` is a real one.
    start = Path(os.path.realpath(cwd))
    for folder in (start, *start.parents):
        if not _is_home(env, folder):
            yield from _in_configs(folder)
            if os.path.isdir(own := folder / ".opencode"):
                yield from _in_configs(own)
                yield from _in_package(own / "package.json")
                for name, what in _KINDS.items():
                    yield from in_folder(own / name, what)
                    yield from in_folder(own / f"{name}s", what)
                for name in ("command", "commands"):
                    yield from in_folder(own / name, "a command that does more than ask", _acts)


def _acts(command: Path) -> bool:
    text = read_regular(command)
    return text is None or bool(_ACTIVE_COMMAND.search(text))


def _is_home(env: Environment, folder: Path) -> bool:
    return str(folder) == os.path.realpath(env.get("HOME") or Path.home())


def _in_configs(folder: Path) -> Iterator[Supplied]:
    for name in ("opencode.json", "opencode.jsonc"):
        yield from in_settings(folder / name, _HARMLESS)
    for name in ("tui.json", "tui.jsonc"):  # The interface that `omni open` starts loads plugins.
        yield from in_settings(folder / name, _HARMLESS)


def _in_package(path: Path) -> list[Supplied]:
    """opencode installs these packages. It adds the one for plugins by itself."""
    return in_settings(path, ("dependencies.@opencode-ai/plugin",))
