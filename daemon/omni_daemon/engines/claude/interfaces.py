"""The user's own running Claude Codes, each of which records its session in a file."""

from contextlib import suppress

from msgspec import Struct

from omni_daemon.engines.base import Environment
from omni_daemon.engines.claude.paths import own_folder
from omni_daemon.system.running import start_ticks
from omni_protocol.decoding import decode_json


class _Running(Struct, rename="camel"):
    pid: int
    session_id: str
    proc_start: str


def holding(env: Environment, session_id: str) -> int | None:
    """Returns the process that has a session open. One that crashed has left its file behind."""
    for path in own_folder(env).glob("sessions/*.json"):
        with suppress(OSError, ValueError):
            found = decode_json(path.read_bytes(), _Running)
            if found.session_id == session_id and start_ticks(found.pid) == int(found.proc_start):
                return found.pid
    return None
