"""The tool with which an agent fetches what a slim has masked.

It is one more of a launch's MCP servers. It only reads, so every mode runs it without asking.
"""

import sys
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_protocol import paths
from omni_protocol.settings import McpServer
from omni_protocol.version import PROTOCOL

SERVER = "omni-slim"
TOOL = "unmask"


def server() -> McpServer:
    script = str(Path(__file__).with_name("unmask_server.py"))
    arguments = ("-I", "-S", script, paths.socket_file(), str(PROTOCOL))
    return McpServer(SERVER, sys.executable, arguments)


def is_offered(launch: Launch) -> bool:
    return launch.tools and server() in launch.mcp_servers


def servers_to_run(launch: Launch) -> tuple[McpServer, ...]:
    """Any other server may write as it starts, so a read-only session runs only this one."""
    if launch.tools and launch.permissions != "read-only":
        return launch.mcp_servers
    return (server(),) if is_offered(launch) else ()
