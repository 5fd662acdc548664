"""Starts Codex's server, with the settings that it reads only then."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import msgspec
import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Emit, Launch
from omni_daemon.engines.codex import cli, compaction, databases, hooks, steering, tool_calls
from omni_daemon.engines.codex.client import open_server
from omni_daemon.engines.codex.engine import CodexEngine
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.codex.settings import options
from omni_daemon.engines.scratch import Scratch


def _process_config(command: Sequence[str], launch: Launch, scratch: Scratch) -> Json:
    """Returns the settings that Codex reads only as it starts."""
    databases.prepare(launch.env, scratch.folder / databases.FOLDER)
    config: Json = {"sqlite_home": str(scratch.folder / databases.FOLDER)}
    if launch.tools:
        table = steering.hook_table(scratch.folder)
        if launch.permissions != "read-only":
            table |= tool_calls.hook_table(scratch.folder)
        # Only if they are given here does Codex list them, with the hashes that trust needs.
        config |= hooks.own_table(command, table)
    else:
        catalog = scratch.folder / "models.json"
        catalog.write_bytes(msgspec.json.encode(cli.models_without_tools(command, launch)))
        config["model_catalog_json"] = str(catalog)
    return config


@asynccontextmanager
async def open_engine(
    command: Sequence[str], launch: Launch, scratch: Scratch, emit: Emit
) -> AsyncIterator[CodexEngine]:
    traced = replace(launch, env={**launch.env, compaction.VARIABLE: str(scratch.folder)})
    config = await trio.to_thread.run_sync(
        _process_config, command, launch, scratch, abandon_on_cancel=not launch.tools
    )
    async with open_server([*command, *options(config)], traced) as server:
        engine = CodexEngine(server, launch, scratch, emit)
        await engine.start()
        yield engine
