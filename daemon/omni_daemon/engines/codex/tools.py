"""The names and arguments of Codex's tools, which its newer models call from JavaScript."""

import re
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from omni_daemon.engines.common.tools import Script, Tools
from omni_protocol.requests.edits import Edit, sides_of

_STRING = r'("(?:[^"\\]|\\.)*+")'
_PATCH = re.compile(r"apply_patch\(\s*" + _STRING)
_COMMAND = re.compile(r'\bcmd"?:\s*' + _STRING)
_PATCHED_FILE = re.compile(r"^\*\*\* \w+ File: (.+)", re.MULTILINE)
_FILE_SECTION = re.compile(
    r"^\*\*\* (Add|Update) File: (.+)\n(?:\*\*\* Move to: .+\n)?((?:(?!\*\*\* ).*\n)*)",
    re.MULTILINE,
)
_HUNK_HEADER = re.compile(r"^@@.*\n", re.MULTILINE)


def _read_script(script: str) -> Script:
    """Reads a bare patch, or JavaScript that applies patches and runs commands."""
    patches = [script] if script.startswith("*** Begin Patch") else [*_strings(_PATCH, script)]
    return Script(
        paths=_PATCHED_FILE.findall("\n".join(patches)),
        commands=[*_strings(_COMMAND, script)],
        # A patch's first and last lines only mark where it begins and ends.
        diff=[line for each in patches for line in each.strip().splitlines()[1:-1] if line != "@@"],
        edits=(edit for patch in patches for edit in _edits(patch)),
    )


def _edits(patch: str) -> Iterator[Edit]:
    """Yields one edit for each hunk. A patch does not say what a deleted file held."""
    for action, path, body in _FILE_SECTION.findall(f"{patch}\n"):
        for hunk in filter(None, _HUNK_HEADER.split(body)):
            old, new = sides_of(hunk)
            yield Edit(path=path, old=None if action == "Add" else old, new=new)


def _strings(pattern: re.Pattern[str], script: str) -> Iterator[str]:
    for literal in pattern.findall(script):
        with suppress(msgspec.DecodeError):
            yield msgspec.json.decode(literal)


TOOLS = Tools(
    names={
        "read": ["view_image"],
        "edit": ["apply_patch"],
        "execute": ["shell", "shell_command", "exec_command"],
        "fetch": ["web_search"],
    },
    path_arguments=["path"],
    nested_arguments=["input"],
    read_script=_read_script,
    # Of the heading, only a line that tells of a failure or of a process that goes on stays.
    output_wrapper=(
        r"\AScript completed\nWall time .*\nOutput:|\AExit code: 0\nWall time: .*\nOutput:"
        r"|\AChunk ID: .*\nWall time: .*(?:\nProcess exited with code 0)?"
        r"|\nOriginal token count: \d+\nOutput:"
    ),
)
