"""Controls which hooks Claude Code runs, and adds omni's own.

In read-only, only the user's hooks on prompts and tools run, since they may be guards. The others,
such as one that commits after each turn, may write. Claude Code can only turn all hooks off, but it
starts each one through a wrapper if it is given one.

Claude Code also reloads settings and skills as they change. In an untrusted folder, omni registers
hooks that block this. Claude Code calls them over the pipe and waits for the answer.
"""

import os
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from omni_daemon.engines.base import Launch
from omni_daemon.engines.claude import trust
from omni_daemon.engines.claude.paths import managed_settings, own_folder, settings_files
from omni_daemon.engines.common import guards
from omni_daemon.engines.common.folder_settings import hook_handlers, load, lookup
from omni_daemon.engines.common.settings_files import first_with, inside
from omni_protocol.errors import OmniError

_PROMPT_EVENTS = ("UserPromptSubmit", "UserPromptExpansion")
_TOOL_EVENTS = ("PreToolUse", "PostToolUse")
_AROUND_TOOLS = rb"(?:PreToolUse|PostTool\w+|Permission(?:Request|Denied))"
_PLUGINS = "plugins/cache/*/*/*"
_DEFINITIONS = ("agents/*.md", "commands/*.md", "skills/*/SKILL.md")
_WRAPPER = "CLAUDE_CODE_SHELL_PREFIX"
# A command that is no hook, such as omni's MCP server, runs as it would have. So does an event of
# an unknown shape.
_ONLY_GUARDS = """\
#!/bin/sh
[ -n "$CLAUDE_PROJECT_DIR" ] || exec "${SHELL:-/bin/sh}" -c "$1"
case $1 in */unmask_server.py*) exec /bin/sh -c "$1" ;; esac
event=$(command -p cat)
case $event in
*'"tool_name":'* | *'"hook_event_name":"UserPrompt'*) ;;
*'"hook_event_name":'*) exit 0 ;;
esac
printf '%s\\n' "$event" | /bin/sh -c "$1"
"""


def only_guards(launch: Launch, folder: Path) -> dict[str, str]:
    """Returns the variables that bring this about.

    Where it could cost a guard, all hooks stay on.
    """
    # The wrapper cannot tell an administrator's hooks from the user's.
    if launch.env.get(_WRAPPER) or first_with(rb'"hooks"', managed_settings(launch.env)):
        return {}
    folder.mkdir(mode=0o700, exist_ok=True)
    script = folder / "only-guards"
    script.write_text(_ONLY_GUARDS)
    script.chmod(0o700)
    # A disk may forbid programs, and Claude Code takes " -" for the start of arguments.
    can_run = os.access(script, os.X_OK) and " -" not in str(script)
    return {_WRAPPER: str(script)} if can_run else {}


def require_guards(launch: Launch, reading_tools: Sequence[str]) -> None:
    """Refuses read-only if a guard in the user's or the project's settings needs an MCP server."""
    if launch.permissions != "read-only" or not launch.tools or launch.config.skip_tool_hooks:
        return
    files = [Path(own_folder(launch.env), "settings.json")]
    if launch.trusted:
        files += Path(launch.cwd, ".claude").glob("settings*.json")
    for path, event in product(files, (*_PROMPT_EVENTS, *_TOOL_EVENTS)):
        for _, matcher, handler in hook_handlers(lookup(load(path), "hooks", event)):
            applies = event in _PROMPT_EVENTS or guards.may_cover(matcher, reading_tools)
            if applies and lookup(handler, "type") == "mcp_tool":
                raise guards.lapsed(launch, path, guards.NEEDS_A_SERVER)


def may_run_at_start(launch: Launch) -> bool:
    """Whether the settings may have a SessionStart hook, of their own or from a plugin."""
    if launch.permissions == "read-only" or not launch.tools:
        return False
    return first_with(rb'SessionStart|"enabledPlugins"\s*:\s*\{\s*"', _settings(launch)) is not None


def may_run_between_steps(launch: Launch) -> bool:
    """Whether the settings or a plugin may have a PostToolBatch hook."""
    return first_with(rb'"PostToolBatch"', _settings_and_plugins(launch)) is not None


def may_run_around_tools(launch: Launch) -> bool:
    """Whether the settings, a plugin, a skill or an agent may have a hook on tool calls."""
    own = (file for file in settings_files(launch.env, launch.cwd) if file.endswith(".md"))
    installed = inside(own_folder(launch.env), *(f"{_PLUGINS}/{each}" for each in _DEFINITIONS))
    is_in_json = first_with(b'"%s"' % _AROUND_TOOLS, _settings_and_plugins(launch))
    return bool(is_in_json or first_with(_AROUND_TOOLS + rb"""["']?:""", [*own, *installed]))


def _settings_and_plugins(launch: Launch) -> list[str]:
    return [*_settings(launch), *inside(own_folder(launch.env), f"{_PLUGINS}/*/*.json")]


def _settings(launch: Launch) -> list[str]:
    files = [*settings_files(launch.env, launch.cwd), *managed_settings(launch.env)]
    return [file for file in files if file.endswith(".json") and "settings" in file]


TRUST_EVENTS = ("ConfigChange", "PreSkillShellCommand")

_REASON = "You have not trusted this folder. `omni send --trust` does."


def require_nothing_new(launch: Launch) -> None:
    """A spare starts, and gets its history, some time after its folder was checked."""
    if not launch.trusted and (new := next(trust.supplied(launch.env, launch.cwd), None)):
        message = f"{new.file} has changed, and you have not trusted its folder."
        raise OmniError("untrusted", message, "If you trust it, send again with --trust.")


def answer_trust_hook(launch: Launch, event: Mapping[str, Any]) -> dict[str, Any]:
    """Answers a call of a hook on one of `TRUST_EVENTS`."""
    if event.get("hook_event_name") == "ConfigChange":
        # A change to the user's own settings would have the project's read again as well.
        is_refused = any(trust.supplied(launch.env, launch.cwd))
    else:
        is_refused = event.get("command_source") == "projectSettings"
    return {"decision": "block", "reason": _REASON} if is_refused else {}
