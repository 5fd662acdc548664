"""What Tab completes: a command's name, or a path after `:attach` or `@`."""

import glob
import os
import re

from omni_client.chat.actions import COMMANDS
from omni_client.chat.state import COMMAND_PREFIX

_PATH = re.compile(rf"\A{COMMAND_PREFIX}attach +(.*)\Z|(?<!\S)@(\S*)\Z")


def command_names(typed: str) -> list[str]:
    return [name for name in COMMANDS if typed and (COMMAND_PREFIX + name).startswith(typed)]


def completions(typed: str, cwd: str) -> tuple[str, list[str]]:
    """Returns the end of `typed` that can be completed, and the candidates for it."""
    if names := command_names(typed):
        return typed, [f"{COMMAND_PREFIX}{name} " for name in names]
    if not (match := _PATH.search(typed)):
        return "", []
    start = match[1] or match[2] or ""
    expanded = os.path.expanduser(start)
    return start, [
        start
        + path.removeprefix(expanded)
        + ("/" if os.path.isdir(os.path.join(cwd, path)) else "")
        for path in sorted(glob.glob(glob.escape(expanded) + "*", root_dir=cwd))
    ]
