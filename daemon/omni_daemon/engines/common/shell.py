"""What can be told of a shell's script before it runs."""

import re
import shlex

# The shell expands, redirects and groups nothing in a script that has only these.
_WORD = r"""(?:[\w@%+=:,./-]|'[^'\n]*'|"[^"$`\\!\n]*")++"""
_COMMAND = re.compile(rf"{_WORD}(?:[ \t]+{_WORD})*+")
_PLAIN = re.compile(rf"\s*{_COMMAND.pattern}(?:[ \t]*(?:&&|\|\||[;|\n])\s*{_COMMAND.pattern})*+\s*")

# Splitting a longer script would take longer than the snapshots that it might save.
_LONGEST_READING = 4000
# No option makes one of these write or run a program.
_READERS = {"cat", "cd", "cut", "echo", "grep", "head", "ls", "nl", "pwd", "tail", "true", "wc"}
_PRINTS_LINES = re.compile(r"(?:(?:\d+|\$)(?:,(?:\d+|\$))?p;?)+")
_GIT_READERS = ("diff", "log", "ls-files", "show", "status")
# Git takes any beginning of a long option for the whole.
_GIT_ACTS = re.compile(r"--(?:ou|ext|te|show-s|h)")
_FIND_ACTS = re.compile(r"-(?:delete|exec|ok|fls|fprint)")
_RG_ACTS = re.compile(r"--(?:pre|hostname-bin|search-zip)|-\w*z")


def plain_commands(script: str) -> list[list[str]]:
    """Returns the words of each command, if all are known before the script runs."""
    found = _COMMAND.findall(script) if _PLAIN.fullmatch(script) else ()
    return [shlex.split(each) for each in found]


def only_reads(script: object) -> bool:
    """Whether a script surely writes no file, given that each name means the usual program."""
    if not isinstance(script, str) or len(script) > _LONGEST_READING:
        return False
    commands = plain_commands(script)
    return bool(commands) and all(map(_reads, commands))


def _reads(words: list[str]) -> bool:
    match words:
        case ["sed", "-n", program, *files]:
            has_options = any(name.startswith("-") for name in files)
            return bool(_PRINTS_LINES.fullmatch(program)) and not has_options
        case ["git", verb, *rest]:
            return verb in _GIT_READERS and not any(map(_GIT_ACTS.match, rest))
        case ["find", *rest]:
            return not any(map(_FIND_ACTS.match, rest))
        case ["rg", *rest]:
            return not any(map(_RG_ACTS.match, rest))
    return words[0] in _READERS
