"""The MCP servers that a session is loaded with.

Gemini restarts its servers at each load, which is slow and loses what they hold. A server that is
named in the request replaces the one of that name in the settings, so omni names a relay there.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common.folder_settings import load, lookup
from omni_daemon.engines.gemini import settings
from omni_daemon.system.processes import run_child
from omni_protocol.settings import McpServer

_RELAY = Path(__file__).with_name("mcp_relay.py")


class _Plain(Struct, forbid_unknown_fields=True):
    """An entry that loses nothing in a request, which has no place for trust, limits or filters."""

    command: str
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    description: str = ""
    type: Literal["stdio"] = "stdio"
    trust: Literal[False] = False


def relayed(launch: Launch, folder: Path) -> list[McpServer]:
    """Returns the launch's own servers and the user's plain ones, each behind a relay."""
    if settings.may_be_confined(launch):
        return list(launch.mcp_servers)
    cwd = os.path.realpath(launch.cwd)
    servers = dict(_in_settings(launch))
    for own in launch.mcp_servers:
        servers[own.name] = _Plain(command=own.command, args=list(own.args), env=dict(own.env))
    relays = []
    for number, (name, server) in enumerate(servers.items()):
        places = (folder / f"mcp-{number}.sock", os.path.join(cwd, server.cwd))
        words = ("-I", "-S", _RELAY, *places, server.command, *server.args)
        relays.append(McpServer(name, sys.executable, tuple(map(str, words)), server.env))
    return relays


async def end_relayed(folder: Path) -> None:
    """Ends the servers that `relayed` has kept in this folder."""
    for path in folder.glob("mcp-*.sock"):
        await run_child([sys.executable, "-I", "-S", str(_RELAY), str(path)], str(folder), env={})


def switched_off(launch: Launch) -> list[McpServer]:
    """Returns an entry without a command for each of the user's servers, so that none starts."""
    tables = map(_table, settings.layers(launch))
    return [McpServer(name, "", (), {}) for name in {name for table in tables for name in table}]


def _table(path: Path) -> dict[str, Any]:
    table = lookup(load(path), "mcpServers")
    return table if isinstance(table, dict) else {}


def _in_settings(launch: Launch) -> Iterator[tuple[str, _Plain]]:
    """Leaves to Gemini each server about which there is any doubt."""
    _, *own, system = layers = settings.layers(launch)
    if any(load(path) is None for path in layers):
        return
    entries = {name: entry for path in own for name, entry in _table(path).items()}
    for name, entry in entries.items():
        try:
            server = msgspec.convert(settings.expanded(entry, launch.env), _Plain)
        except (KeyError, msgspec.ValidationError):
            continue
        if server.command and name not in _table(system):
            yield name, server
