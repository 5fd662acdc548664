"""Codex's rules for "always": each allows the commands that start with some words."""

import re
import shlex
from collections.abc import Collection, Sequence

from omni_daemon.engines.common.shell import plain_commands

_OPENING = "Commands that start with "
_SHELL = re.compile(r"(/usr|/usr/local|/opt/homebrew)?/bin/(ba|z)?sh")


def rules_for(command: str, proposed: Sequence[str], granted: Collection[str]) -> tuple[str, ...]:
    """Returns rules that cover all of the command, granted ones first, or else none."""
    prefixes = [
        shlex.split(each.removeprefix(_OPENING)) for each in granted if each.startswith(_OPENING)
    ]
    prefixes.append(list(proposed))
    rules = []
    for words in _plain_commands(command):
        prefix = next((each for each in prefixes if each and words[: len(each)] == each), None)
        if prefix is None:
            return ()
        rules.append(_OPENING + shlex.join(prefix))
    return tuple(dict.fromkeys(rules))


def _plain_commands(command: str) -> list[list[str]]:
    """Returns the words of each command in a shell's script, if all are known before it runs."""
    try:
        shell, flag, script = shlex.split(command)
    except ValueError:
        return []
    return plain_commands(script) if _SHELL.fullmatch(shell) and flag in ("-c", "-lc") else []
