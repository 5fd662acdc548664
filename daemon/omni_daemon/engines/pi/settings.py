"""pi's flags and settings."""

import re
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common import unmask
from omni_daemon.engines.common.folder_settings import load, lookup
from omni_daemon.engines.pi import paths
from omni_daemon.engines.pi.tools import READING
from omni_daemon.engines.pi.wire import Model
from omni_daemon.engines.pi.writer import write_private

EXTENSION = ("--extension", str(Path(__file__).with_name("extension.mjs")))
UNMASK_TOOL = "omni_unmask"

_DEFAULT_RESERVE = 16_384


def flags(launch: Launch, session: Path) -> list[str]:
    """Returns the flags for a running engine and for `omni open`. It may write `system_file`."""
    words = ["--session", str(session), "--approve" if launch.trusted else "--no-approve"]
    if launch.model:
        words += ["--model", launch.model]
    if launch.thinking:
        words += ["--thinking", launch.thinking]
    if not launch.tools:
        words += ["--no-tools", "--no-mcp"]
    elif launch.permissions == "read-only":
        tools = (*READING, UNMASK_TOOL) if unmask.is_offered(launch) else READING
        words += ["--tools", ",".join(tools), "--no-mcp"]
    if launch.system:
        write_private(system_file(session), launch.system.encode())
    return words + system_flags(launch, session)


def system_flags(launch: Launch, session: Path) -> list[str]:
    if not launch.system:
        return []
    # The flag takes the place of the file that pi would find by itself.
    own = (folder / "APPEND_SYSTEM.md" for folder in _folders(launch))
    files = (*[path for path in own if path.is_file()][:1], system_file(session))
    return [word for path in files for word in ("--append-system-prompt", str(path))]


def servers(launch: Launch) -> dict[str, dict[str, object]]:
    """Returns the session's own MCP servers, which the extension gives to pi."""
    return {
        re.sub(r"[^A-Za-z0-9_-]", "_", server.name): {
            "command": server.command,
            "args": server.args,
            # pi would run a value that starts with `!`, and fill in each `$NAME`.
            "env": {name: re.sub(r"[$!]", r"$\g<0>", text) for name, text in server.env.items()},
            "exposure": "direct",
        }
        for server in unmask.servers_to_run(launch)
    }


def system_file(session: Path) -> Path:
    return session.with_suffix(".system.md")


def reserved_for_reply(launch: Launch, model: Model) -> int:
    """Returns how much of the window is left when pi compacts the history."""
    tables = [lookup(load(folder / "settings.json"), "compaction") for folder in _folders(launch)]
    overrides = [lookup(each, "modelOverrides", model.full_name) for each in tables]
    values = (lookup(table, "reserveTokens") for table in (*overrides, *tables))
    return next((value for value in values if isinstance(value, int)), _DEFAULT_RESERVE)


def _folders(launch: Launch) -> list[Path]:
    """Returns the folders of settings, with the one that prevails first."""
    own = paths.home(launch.env)
    return [Path(launch.cwd, ".pi"), own] if launch.trusted else [own]
