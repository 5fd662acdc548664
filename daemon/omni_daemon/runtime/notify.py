"""The `notify` command of the configuration."""

import logging
import os
import shutil

import msgspec
import trio

from omni_daemon.engines.base import Environment
from omni_daemon.system.config import Config
from omni_daemon.system.errors import TolerantNursery
from omni_daemon.system.processes import run_child
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.views import Session

_SECONDS_ALLOWED = 10


def notify(
    nursery: TolerantNursery, config: Config, session: Session, env: Environment, what: str
) -> None:
    if command := config.notify:
        # It starts with a fixed word, so it can never read as an option.
        text = first_line(f"omni: {session.name or session.title or session.id}: {what}", 200)
        details = msgspec.json.encode({"text": text, "session": session}) + b"\n"
        nursery.start_soon(_run, [*command, text.replace("\0", "")], env, details)


async def _run(command: list[str], env: Environment, details: bytes) -> None:
    program = shutil.which(os.path.expanduser(command[0]), path=env.get("PATH", ""))
    try:
        with trio.fail_after(_SECONDS_ALLOWED):
            status = (
                await run_child([program or command[0], *command[1:]], "/", env, details)
            ).returncode
    except (OmniError, OSError, trio.TooSlowError):
        status = -1
    if status:
        logging.getLogger("omni").warning("The notify command failed with status %d.", status)
