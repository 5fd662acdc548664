"""Which of Codex's hooks run in a session."""

import re
from collections.abc import Sequence

from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex import paths, trust
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.common import guards
from omni_daemon.engines.common.folder_settings import hook_handlers, load, lookup
from omni_protocol.errors import OmniError

OWN_SOURCE = "sessionFlags"
PROMPT_EVENT = "userPromptSubmit"
_GUARD_EVENTS = {
    PROMPT_EVENT: ("UserPromptSubmit", "user_prompt_submit"),
    "preToolUse": ("PreToolUse", "pre_tool_use"),
    "postToolUse": ("PostToolUse", "post_tool_use"),
}
"""Maps the server's name for each event to its names in a file and in a hook's key."""
TOOL_EVENTS = ("preToolUse", "permissionRequest", "postToolUse")
_READING_TOOLS = ("Bash", "view_image")


def own_table(command: Sequence[str], table: Json) -> Json:
    """Returns omni's hooks as settings, unless they would replace hooks on the command line."""
    return {} if _has_hooks(command) else {f"hooks.{event}": table[event] for event in table}


def own_among(command: Sequence[str], listed: list[Json]) -> list[Json]:
    """Returns omni's hooks. `command` is the one that the user has configured."""
    return [] if _has_hooks(command) else [one for one in listed if one["source"] == OWN_SOURCE]


def _has_hooks(command: Sequence[str]) -> bool:
    return any(re.match(r"(--config=|-c=?)?hooks[.=]", word) for word in command)


def are_adjusted(launch: Launch) -> bool:
    return launch.tools and (launch.permissions == "read-only" or trust.is_granted_by_omni(launch))


def run_at_start(launch: Launch, listed: list[Json]) -> bool:
    return launch.permissions != "read-only" and any(
        hook["enabled"] and hook["eventName"] == "sessionStart" for hook in listed
    )


def run_around_tools(listed: list[Json]) -> bool:
    return any(
        hook["enabled"] and hook["eventName"] in TOOL_EVENTS and hook["source"] != OWN_SOURCE
        for hook in listed
    )


def states(launch: Launch, listed: list[Json]) -> Json:
    """Returns each hook's state in this session, which overrides the user's `hooks.state`."""
    found: Json = {}
    for hook in listed:
        if launch.permissions == "read-only" and hook["eventName"] not in _GUARD_EVENTS:
            found[hook["key"]] = {"enabled": False}  # It guards nothing, and it may write.
        elif _is_reviewed_in_omni(launch, hook):
            found[hook["key"]] = {"trusted_hash": hook["currentHash"]}
    return found


def _is_reviewed_in_omni(launch: Launch, hook: Json) -> bool:
    """omni shows a folder's hooks when it asks for trust.

    If Codex gave the trust, Codex reviews them.
    """
    return hook["source"] == "project" and trust.is_granted_by_omni(launch)


def read_only_guards(launch: Launch, listed: list[Json]) -> list[Json]:
    """Returns the hooks that run for a prompt, or for a tool which a read-only session has."""
    return [
        hook
        for hook in listed
        if hook["enabled"] and hook["eventName"] in _GUARD_EVENTS
        if hook["trustStatus"] in ("trusted", "managed") or _is_reviewed_in_omni(launch, hook)
        if _applies(hook["eventName"], hook.get("matcher"))
    ]


def _applies(event: str, matcher: str | None) -> bool:
    """Codex ignores the matcher of a hook on prompts."""
    return event == PROMPT_EVENT or guards.may_cover(matcher, _READING_TOOLS)


def _stops_servers(launch: Launch) -> bool:
    return launch.permissions == "read-only" and launch.tools and not launch.config.skip_tool_hooks


def _lapsed(launch: Launch, path: object) -> OmniError:
    return guards.lapsed(launch, path, guards.NEEDS_A_SERVER)


def require_listed_guards(launch: Launch, listed: list[Json]) -> None:
    for hook in read_only_guards(launch, listed) if _stops_servers(launch) else ():
        if hook["handlerType"] == "mcpTool":
            raise _lapsed(launch, hook["sourcePath"])


def require_own_guards(launch: Launch) -> None:
    """Checks the hooks in the user's own files, for when no Codex is running to list them."""
    home = paths.codex_home(launch.env)
    for path in (home / "hooks.json", home / "config.toml") if _stops_servers(launch) else ():
        for event, (in_file, in_key) in _GUARD_EVENTS.items():
            for place, matcher, handler in hook_handlers(lookup(load(path), "hooks", in_file)):
                state = paths.own_setting(launch.env, "hooks", "state", f"{path}:{in_key}:{place}")
                runs = lookup(state, "trusted_hash") and lookup(state, "enabled") is not False
                calls_a_server = lookup(handler, "type") == "mcp_tool"
                if runs and calls_a_server and _applies(event, matcher):
                    raise _lapsed(launch, path)
