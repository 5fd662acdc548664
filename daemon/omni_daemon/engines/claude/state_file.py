"""Reads the user's answers about trust and API keys from Claude Code's state file."""

import os
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from omni_daemon.engines.base import Environment
from omni_daemon.engines.claude.paths import state_file
from omni_protocol.decoding import decode_json


class Project(Struct, rename="camel"):
    has_trust_dialog_accepted: bool | None = None


class KeyAnswers(Struct, frozen=True):
    """The API keys that the user approved or rejected, each by its last characters."""

    approved: tuple[str, ...] = ()
    rejected: tuple[str, ...] = ()


class Choices(Struct, rename="camel"):
    projects: dict[str, Project] = {}
    custom_api_key_responses: KeyAnswers = KeyAnswers()


def choices(env: Environment) -> Choices:
    path = state_file(env)
    try:
        found = path.stat()
        return _read(path, (found.st_ino, found.st_ctime_ns, found.st_size))
    except (OSError, ValueError):
        return Choices()


@lru_cache(maxsize=4)
def _read(path: Path, version: tuple[int, ...]) -> Choices:
    """The file grows to megabytes, so each version of it is read once."""
    return decode_json(path.read_bytes(), Choices) if os.path.isfile(path) else Choices()
