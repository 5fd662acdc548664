"""How a request for permission is put to a person, on every engine."""

import json
import os
from collections.abc import Collection
from pathlib import Path

from omni_daemon.system.manifests import project_settings
from omni_protocol.messages import Message, Text

ALL_EDITS = "all edits (mode edits)"
"""The words for a grant that is a change to the mode `edits`."""

_SUMMARY_LENGTH = 200


def are_plain_edits(real_paths: Collection[Path], cwd: str) -> bool:
    """Whether the mode `edits` covers a change to these files.

    A change to git's or an engine's settings can make programs run later, so it is more than that.
    """
    root, guarded = os.path.realpath(cwd), {".git", *project_settings()}
    return bool(real_paths) and all(
        path.is_relative_to(root) and guarded.isdisjoint(path.relative_to(root).parts)
        for path in real_paths
    )


def one_line(text: str) -> str:
    """Joins the lines of a text, since the harmful part of a command may be in a later one."""
    line = " ".join(text.split())
    return line if len(line) <= _SUMMARY_LENGTH else line[: _SUMMARY_LENGTH - 1] + "…"


def as_json(arguments: object) -> str:
    return json.dumps(arguments, indent=2, ensure_ascii=False)


def denial(reason: str | None) -> str:
    """Returns what the model is told, where a tool's result can carry it."""
    return f"Permission was denied: {reason}" if reason else "Permission was denied."


def denial_message(reason: str) -> Message:
    """Gives the reason for a denial as a user message, where a tool's result cannot carry it."""
    return Message("user", (Text(f"I refused that: {reason}"),), synthetic=True, literal=True)
