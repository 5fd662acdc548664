"""A session's settings as Claude Code's flags and environment."""

import json
import os
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from omni_daemon.engines.base import Environment, Launch
from omni_daemon.engines.claude import account, hooks
from omni_daemon.engines.claude.paths import own_folder
from omni_daemon.engines.common import unmask
from omni_daemon.engines.common.folder_settings import load, lookup

READING_TOOLS = (
    "Read",
    "Glob",
    "Grep",
    "WebFetch",
    "WebSearch",
    "AskUserQuestion",
    "Skill",
    "ToolSearch",
)
# A deny rule beats every allow rule, and also stops the shell lines of a custom command.
WRITING_TOOLS = ("Bash", "PowerShell", "Edit", "Write", "NotebookEdit", "mcp__*")
UNMASK_TOOL = f"mcp__{unmask.SERVER}__{unmask.TOOL}"

EFFORT_VARIABLE = "CLAUDE_CODE_EFFORT_LEVEL"
"""It outranks both the flag and the live control."""

STREAMING = (
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--permission-prompt-tool=stdio",
    "--thinking-display=summarized",
    "--session-mirror",
    "--await-initialize",
)


def permission_mode(launch: Launch) -> str | None:
    """Returns None where the user's own `defaultMode` holds."""
    # `all` is not bypassPermissions, which refuses root: omni allows whatever is still asked.
    if launch.permissions in ("edits", "all"):
        return "acceptEdits"
    if launch.permissions in ("plan", "auto") and launch.tools:
        return launch.permissions
    is_own = launch.permissions == "ask" and launch.tools and not _would_refuse_root(launch)
    return None if is_own else "default"


def _would_refuse_root(launch: Launch) -> bool:
    if os.getuid() != 0 or launch.env.get("IS_SANDBOX") == "1":
        return False
    file = own_folder(launch.env) / "settings.json"
    return bool(lookup(load(file), "permissions", "defaultMode") == "bypassPermissions")


def setting_flags(launch: Launch, folder: Path, *, interactive: bool = False) -> list[str]:
    """Text that may be private goes into files in `folder`, since anyone can read arguments."""
    mode = permission_mode(launch)
    if launch.permissions == "all" and interactive and os.getuid() != 0:
        mode = "bypassPermissions"
    flags = [f"--permission-mode={mode}"] if mode else []
    flags.append("--system-prompt-snapshot=off")
    settings: dict[str, object] = {}
    # Variables that are given as settings outrank those in the user's own settings.
    env = {account.KEY: ""} if not interactive and account.rejected_key(launch) else {}
    if not launch.tools:
        flags += ["--tools=", "--strict-mcp-config"]
        settings["disableAllHooks"] = True
    elif launch.permissions == "read-only":
        flags.append(f"--tools={','.join(READING_TOOLS)}")
        spared = UNMASK_TOOL if unmask.is_offered(launch) else ""
        denied = (rule for rule in WRITING_TOOLS if not fnmatchcase(spared, rule))
        flags.append(f"--disallowed-tools={','.join(denied)}")
        flags.append("--strict-mcp-config")  # No permission rule covers a server's start.
        env |= hooks.only_guards(launch, folder)
    if servers := unmask.servers_to_run(launch):
        config = json.dumps({"mcpServers": replace(launch, mcp_servers=servers).mcp_server_table()})
        flags.append(f"--mcp-config={_save(folder / 'mcp.json', config)}")
    if unmask.is_offered(launch):
        flags.append(f"--allowed-tools={UNMASK_TOOL}")
    if env:
        settings["env"] = env
    if settings:
        flags.append(f"--settings={json.dumps(settings)}")
    if launch.model:
        flags.append(f"--model={launch.model}")
    if launch.thinking:
        flags.append(f"--effort={launch.thinking}")
    if launch.system:
        flags.append(f"--append-system-prompt-file={_save(folder / 'system.md', launch.system)}")
    return flags


def _save(path: Path, text: str) -> Path:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def environment(launch: Launch, folder: Path) -> Environment:
    # Four retries take eight seconds. Its own ten take minutes, when another engine could go on.
    env = {"CLAUDE_CODE_MAX_RETRIES": "4", **launch.env}
    # Either would stop the transcript from which omni reads the turn.
    env.pop("CLAUDE_CODE_SKIP_PROMPT_HISTORY", None)
    env.pop("CLAUDE_CODE_CHILD_SESSION", None)
    if launch.thinking:
        env.pop(EFFORT_VARIABLE, None)
    if key := account.rejected_key(launch):
        env.pop(account.KEY, None)
        env |= account.key_for_tools(launch, key, folder)
    return env
