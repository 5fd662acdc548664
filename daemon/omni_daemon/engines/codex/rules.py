"""Codex's rules for "always": each allows the commands that start with some words."""

import re
import shlex
from collections.abc import Collection, Sequence

_OPENING = "Commands that start with "
_SHELL = re.compile(r"(/usr|/usr/local|/opt/homebrew)?/bin/(ba|z)?sh")
# The shell expands, redirects and groups nothing in a script that has only these.
_WORD = r"""(?:[\w@%+=:,./-]|'[^'\n]*'|"[^"$`\\!\n]*")++"""
_COMMAND = re.compile(rf"{_WORD}(?:[ \t]+{_WORD})*+")
_PLAIN = re.compile(rf"\s*{_COMMAND.pattern}(?:[ \t]*(?:&&|\|\||[;|\n])\s*{_COMMAND.pattern})*+\s*")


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
    if not (_SHELL.fullmatch(shell) and flag in ("-c", "-lc") and _PLAIN.fullmatch(script)):
        return []
    return [shlex.split(each) for each in _COMMAND.findall(script)]
