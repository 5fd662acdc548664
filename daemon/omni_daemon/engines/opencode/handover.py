"""Putting a history where opencode's own interface finds it."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from omni_daemon.engines.base import Handover, Launch
from omni_daemon.engines.common.errors import quoted
from omni_daemon.engines.opencode import database, paths, rules, settings, writer
from omni_daemon.engines.opencode.errors import TESTED_VERSION
from omni_daemon.engines.opencode.settings import Setup
from omni_daemon.history.conversation import title_from
from omni_daemon.system.processes import run_child
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message


async def hand_over(command: list[str], launch: Launch, context: Sequence[Message]) -> Handover:
    """Imports it into the user's own database, so that all they do there is as it always is."""
    session_id = writer.new_id("ses", writer.now())
    with tempfile.TemporaryDirectory(prefix="omni-") as folder:
        async with settings.start(command, launch, Path(folder, "opencode.db")) as (_, setup):
            export = _export(session_id, launch, setup, context)
        (file := Path(folder, "session.json")).write_bytes(export)
        done = await run_child([*command, "import", str(file)], launch.cwd, launch.env)
    for path in paths.databases(launch.env):
        if database.last_change(path, session_id) is None:
            continue
        if done.returncode == 0:
            flags = ["--session", session_id, f"--model={setup.model(launch)}"]
            flags += ["--auto"] if launch.permissions == "all" else []
            return Handover([*command, *flags], path / session_id, ["--session", session_id])
        database.delete_session(path, session_id)
    message = f"opencode did not import the history: {quoted(done.stderr or done.stdout)}"
    raise OmniError(
        "unsupported", message, "`omni doctor` compares its version with the tested one."
    )


def _export(session_id: str, launch: Launch, setup: Setup, context: Sequence[Message]) -> bytes:
    agent, now = setup.agents[0], writer.now()
    info = {
        "id": session_id,
        "slug": "omni",
        "title": title_from(context) or "omni",
        "version": TESTED_VERSION,
        "time": {"created": now, "updated": now},
        "permission": rules.for_interface(agent, launch),
    }
    records = writer.records(
        context, session_id=session_id, cwd=launch.cwd, agent=agent.name, model=setup.model(launch)
    )
    return msgspec.json.encode({"info": info, "messages": records})
