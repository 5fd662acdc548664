"""Converts changes of files to the diffs and the locations that an editor draws."""

import os
import re
from collections.abc import Iterable, Iterator

from omni_protocol.acp import Json
from omni_protocol.requests.edits import Edit, sides_of

_HUNK = re.compile(r"^@@ .*\n", re.MULTILINE)
_WHOLE_DIFF = re.compile(r"--- .+\n\+\+\+ (.+)\n((?:@@ .*\n(?:[-+ ].*\n)*)+)")


def diff_content(edits: Iterable[Edit], cwd: str) -> list[Json]:
    return [
        {"type": "diff", "path": _absolute(e.path, cwd), "oldText": e.old, "newText": e.new}
        for e in edits
    ]


def locations(paths: Iterable[str], cwd: str) -> list[Json]:
    return [{"path": _absolute(path, cwd)} for path in dict.fromkeys(paths)]


def _absolute(path: str, cwd: str) -> str:
    return os.path.normpath(os.path.join(cwd, path))


def edits_in(text: str) -> Iterator[Edit]:
    """Yields the hunks of one file's unified diff, and nothing if the text holds anything else."""
    found = _WHOLE_DIFF.fullmatch(f"{text}\n")
    if not found or "\n+++ " in found[2]:
        return
    for hunk in _HUNK.split(found[2])[1:]:
        old, new = sides_of(hunk)
        yield Edit(path=found[1], old=old or None, new=new)
