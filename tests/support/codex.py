import base64
import json
import struct
import sys
import zlib
from itertools import zip_longest
from pathlib import Path

import trio

from omni_daemon.engines.codex.adapter import CodexAdapter
from omni_daemon.engines.codex.client import open_server
from omni_daemon.mock_model.items import flatten
from omni_protocol.messages import Attachment, Message, Text, ToolResult
from omni_protocol.settings import McpServer
from tests.support.driver import launch_for
from tests.support.omni import PATIENCE

CODEX = CodexAdapter()
PLAIN_TOOLS = "gpt-5.5"
"""The one model that calls tools directly. The others write JavaScript that calls them."""
_MCP_SCRIPT = Path(__file__).with_name("codex_mcp_server.py")
MCP_SERVER = McpServer("notes", sys.executable, (str(_MCP_SCRIPT),))


def png(side):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0)
    rows = zlib.compress(bytes((side + 1) * side))
    body = chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + body).decode()


IMAGE = Attachment("image/png", png(2))
DAMAGED = Attachment("image/png", IMAGE.data[:24])
PDF = Attachment("application/pdf", base64.b64encode(b"%PDF-1.4").decode(), "paper.pdf")


def user(text, *more, **fields):
    return Message("user", (Text(text), *more), **fields)


def assistant(text, *more, **fields):
    return Message("assistant", (Text(text), *more), **fields)


def result(call_id, text, *more, is_error=False):
    return Message("tool", (ToolResult(call_id, (Text(text), *more), is_error),))


def configure(sealed, top="", end="", change=("", "")):
    """Edits Codex's config.toml, and returns its path."""
    path = sealed.home / ".codex/config.toml"
    path.write_text(f"{top}\n{path.read_text().replace(*change)}\n{end}\n")
    return path


def escalation(command):
    """The arguments with which a model asks to run a command outside the sandbox."""
    arguments = {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "Why"}
    return json.dumps(arguments)


async def trust_hooks(sealed):
    """Codex runs none that its user has not reviewed."""
    launch = launch_for(CODEX, sealed)
    async with open_server(CODEX.command(launch.config, launch.env), launch) as server:
        for hook in (await server.call("hooks/list", cwds=[launch.cwd]))["data"][0]["hooks"]:
            # A plugin's hook also has a hash of the plugin's files.
            names = ("trusted_hash", "trusted_content_hash")
            hashes = zip(names, hook["currentHash"].split("/"), strict=False)
            lines = "".join(f'\n{name} = "{value}"' for name, value in hashes)
            configure(sealed, end=f'[hooks.state."{hook["key"]}"]{lines}')


async def wait_until(condition):
    with trio.fail_after(PATIENCE):
        while not condition():
            await trio.sleep(0.02)


def assert_model_got_context(model, driver):
    """The last request held all that was said, but for the reply to it."""
    assert model.last.status == 200
    got, expected = model.last.items, flatten(driver.context[:-1])
    assert got == expected, "\n".join(
        f"{one!s:.150}\n{other!s:.150}" for one, other in zip_longest(got, expected) if one != other
    )


def scripted(tool, **arguments):
    """A step in which the model calls a tool from JavaScript and prints its result."""
    return f"TOOL exec text(await tools.{tool}({json.dumps(arguments)}))"


def without_ids(request):
    """A request's input, less the ids that Codex draws anew in each thread."""
    return [
        {name: value for name, value in item.items() if name != "id" or item["type"] == "reasoning"}
        for item in request.body["input"]
    ]
