"""A session's settings in Codex's terms."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex.records import Json, compact_json
from omni_daemon.engines.common import unmask
from omni_protocol.settings import Permissions

SANDBOXES = {"edits": "workspace-write", "auto": "workspace-write", "all": "danger-full-access"}
APPROVAL_POLICIES = {
    "read-only": "never",
    "plan": "never",
    "edits": "on-request",
    "auto": "on-request",
    "all": "never",
}
WRITING_NOTHING = ("read-only", "plan")

_MODES: dict[str, Permissions] = {"workspaceWrite": "edits", "dangerFullAccess": "all"}
_SANDBOX_NAMES = {"workspaceWrite": "workspace-write", "dangerFullAccess": "danger-full-access"}
_PROFILE = "omni-read-only"

# Left alone, Codex asks about a command only if the model wants it to: one that writes fails in the
# sandbox or, in a trusted project, just runs. With these, reading is free and writing is asked.
_REQUESTS = (
    "sandbox_approval",
    "rules",
    "skill_approval",
    "request_permissions",
    "mcp_elicitations",
)
_ASKING = {"sandbox": "read-only", "approvalPolicy": {"granular": dict.fromkeys(_REQUESTS, True)}}
_OWN_RULES = ("approval_policy", "sandbox_mode", "default_permissions")
_WORKSPACE_FIELDS = {
    "writable_roots": "writableRoots",
    "network_access": "networkAccess",
    "exclude_tmpdir_env_var": "excludeTmpdirEnvVar",
    "exclude_slash_tmp": "excludeSlashTmp",
}
_TOOL_FEATURES = (
    "shell_tool",
    "view_image",
    "multi_agent",
    "multi_agent_v2",
    "goals",
    "sleep_tool",
    "tool_suggest",
    "code_mode",
    "code_mode_only",
    "memories",
    "request_permissions_tool",
    "hooks",
)


class UserSetup(Struct, kw_only=True):
    """The user's set-up, as Codex reads it."""

    settings: Json
    features: frozenset[str] = frozenset()
    """Those that are on."""
    has_start_hooks: bool = False
    has_tool_hooks: bool = False
    """A hook of the user's may run before or after a tool."""
    own_hooks: frozenset[str] = frozenset()
    """The events for which a hook of omni's runs."""
    hook_states: Json = {}
    """What this session changes about each hook."""
    plugin_servers: Sequence[str] | None = None
    """The MCP servers of plugins, if plugins must stay on in read-only for a guard of theirs."""
    rules: Json | None = None
    """What the user's own rules come to, as `thread/start` tells it, once that has been asked."""

    @property
    def holds_calls(self) -> bool:
        """Whether omni's hook sees each call that can write, and so can guard planning."""
        return "preToolUse" in self.own_hooks

    @property
    def names_a_sandbox(self) -> bool:
        return bool(self.settings.get("sandbox_mode") or self.settings.get("default_permissions"))


def options(config: Json) -> Iterator[str]:
    """Settings as words of a command line."""
    for key, value in config.items():
        yield from ("--config", f"{key}={_toml(value)}")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return compact_json(value)


def limits(launch: Launch, own: UserSetup, unreadable: Path) -> Json:
    """Returns the settings that decide which tools, hooks and servers a session has."""
    # A whole table would take the place of omni's own hooks.
    config: Json = {"hooks.state": own.hook_states} if own.hook_states else {}
    if launch.permissions == "read-only" or not launch.tools:
        config |= _without_programs(own)
    elif launch.permissions == "plan" and not own.holds_calls:
        config |= _with_only_reading_tools(launch, own)
    if launch.permissions in WRITING_NOTHING:
        config |= {"default_permissions": _PROFILE, **_profile(unreadable)}
    if not launch.tools:
        config["features"] |= dict.fromkeys(_TOOL_FEATURES, False)
        config["web_search"] = "disabled"
        tools = ("experimental_request_user_input", "update_plan")
        config["tools"] = {name: {"enabled": False} for name in tools}
    return config


def _profile(unreadable: Path) -> Json:
    # Codex's own read-only sandbox is not enough: a command that a rule allows runs outside it, and
    # the model can type into an older one. Neither happens under a profile that hides something.
    return {"permissions": {_PROFILE: {"filesystem": {":root": "read", str(unreadable): "deny"}}}}


def inert_config(own: UserSetup) -> Json:
    """Returns the settings of a thread that runs no program of the user's."""
    config = _without_programs(own)
    config["features"] |= dict.fromkeys(("hooks", "memories", "shell_snapshot"), False)
    return config | {"thread_unload_delay_secs": 0}


def _without_programs(own: UserSetup) -> Json:
    """Turns off what runs programs outside the sandbox, or saves files."""
    features = ["apps", "image_generation", "skill_mcp_dependency_install"]
    if own.plugin_servers is None:
        features.append("plugins")
    # A server in the settings takes the place of a plugin's, and needs a command to be valid.
    servers: Json = {name: {"command": "false"} for name in own.plugin_servers or ()}
    servers |= {name: {} for name in own.settings.get("mcp_servers") or ()}
    return {
        "mcp_servers": {name: server | {"enabled": False} for name, server in servers.items()},
        "features": dict.fromkeys(features, False),
        "notify": [],
    }


def _with_only_reading_tools(launch: Launch, own: UserSetup) -> Json:
    """Makes each MCP tool that is not marked read-only need an approval, which nobody gives."""

    def guarded(entry: Json) -> Json:
        tools = {name: {"approval_mode": "writes"} for name in entry.get("tools") or ()}
        return {"default_tools_approval_mode": "writes", "tools": tools}

    def each_guarded(table: Json | None) -> Json:
        return {name: guarded(entry or {}) for name, entry in (table or {}).items()}

    servers = each_guarded(own.settings.get("mcp_servers"))
    servers |= {name: each | guarded({}) for name, each in launch.mcp_server_table().items()}
    apps = each_guarded(own.settings.get("apps"))
    plugins = {
        name: {"mcp_servers": each_guarded(plugin.get("mcp_servers"))}
        for name, plugin in (own.settings.get("plugins") or {}).items()
    }
    return {
        "mcp_servers": servers,
        "apps": apps | {"_default": {"default_tools_approval_mode": "writes"}},
        "plugins": plugins,
    }


def own_mode(launch: Launch, own: UserSetup) -> Permissions | None:
    """Returns what the user's own rules have made of `ask`."""
    if not (own.rules and follows_own_rules(launch, own)):
        return None
    if own.rules["approvalPolicy"] == "untrusted":
        return None  # It asks before all but reading, whatever the sandbox allows.
    return _MODES.get(own.rules["sandbox"]["type"])


def reviewer(launch: Launch) -> str:
    """Returns who decides on a request. Under `auto`, another call of the model does."""
    return "auto_review" if launch.permissions == "auto" else "user"


def follows_own_rules(launch: Launch, own: UserSetup) -> bool:
    return launch.permissions == "ask" and _has_own_rules(own)


def _has_own_rules(own: UserSetup) -> bool:
    return any(map(own.settings.get, _OWN_RULES))


def model_for(launch: Launch, own: UserSetup, listed: dict[str, Json]) -> str | None:
    default = next((name for name, each in listed.items() if each["isDefault"]), None)
    return launch.model or own.settings.get("model") or default


def _instructions(launch: Launch, own: UserSetup) -> str:
    return "\n\n".join(filter(None, (own.settings.get("developer_instructions"), launch.system)))


def terms(launch: Launch, own: UserSetup, model: str | None) -> Json:
    """Returns what a thread that is resumed would keep from its past, although it has changed."""
    # Codex takes from the last turn whatever part of the mode omni does not give.
    is_given = mode_update(launch, own) is not None
    rules = [launch.permissions, launch.trusted, *map(own.settings.get, _OWN_RULES)]
    return {
        "model": model,
        "provider": own.settings.get("model_provider"),
        "instructions": _instructions(launch, own),
        "rules": None if is_given else rules,
    }


def mode_update(launch: Launch, own: UserSetup) -> Json | None:
    """Returns the permission mode as `thread/settings/update` takes it, if omni decides it."""
    policy: object = APPROVAL_POLICIES.get(launch.permissions)
    sandbox: Json
    if launch.permissions == "plan":
        return {"approvalPolicy": policy, "permissions": _PROFILE}
    if launch.permissions == "all":
        sandbox = {"type": "dangerFullAccess"}
    elif launch.permissions in ("edits", "auto"):
        chosen = own.settings.get("sandbox_workspace_write") or {}
        sandbox = {"type": "workspaceWrite"}
        sandbox |= {field: chosen[key] for key, field in _WORKSPACE_FIELDS.items() if key in chosen}
    elif launch.permissions == "ask" and not _has_own_rules(own):
        policy, sandbox = _ASKING["approvalPolicy"], {"type": "readOnly"}
    else:
        return None
    return {"approvalPolicy": policy, "sandboxPolicy": sandbox}


def thread_parameters(launch: Launch, own: UserSetup, unreadable: Path, output_limit: int) -> Json:
    """Returns the parameters that `thread/start` and `thread/resume` share.

    They name no directory: Codex takes that of its process. Given one along with write access, it
    would mark the project as trusted in the user's config.toml.
    """
    config: Json = {
        "tool_output_token_limit": output_limit,
        # By default most models show none of their reasoning.
        "model_reasoning_summary": own.settings.get("model_reasoning_summary") or "auto",
        # Codex's marker would come before the words that an interrupt cut off, and before a retry.
        "agents": {"interrupt_message": False},
        "thread_unload_delay_secs": 0,
        **limits(launch, own, unreadable),
    }
    parameters: Json = {
        "model": launch.model,
        "sandbox": SANDBOXES.get(launch.permissions),
        "approvalPolicy": APPROVAL_POLICIES.get(launch.permissions),
        "approvalsReviewer": reviewer(launch),
        "config": config,
    }
    if launch.permissions == "ask" and not _has_own_rules(own):
        parameters |= _ASKING
    if launch.thinking:
        config["model_reasoning_effort"] = launch.thinking
    if launch.system:
        parameters["developerInstructions"] = _instructions(launch, own)
    if launch.permissions in WRITING_NOTHING:
        parameters["permissions"] = _PROFILE
    else:
        # The thread may plan later. Codex refuses a profile unless the settings name a sandbox.
        config |= _profile(unreadable)
        if parameters["sandbox"]:
            config["sandbox_mode"] = parameters["sandbox"]
        elif own.rules and not own.names_a_sandbox:
            config["sandbox_mode"] = _SANDBOX_NAMES.get(own.rules["sandbox"]["type"], "read-only")
    if launch.mcp_servers:
        config.setdefault("mcp_servers", launch.mcp_server_table())  # Unless they are limited.
    if unmask.is_offered(launch):
        # The model must see it in the first request, and without having to search for it.
        terms = {"default_tools_approval_mode": "approve", "omit_tools_from": ["deferred"]}
        config["mcp_servers"][unmask.SERVER] = launch.mcp_server_table()[unmask.SERVER] | terms
    # A snapshot is a copy of the environment in Codex's home, which a killed process leaves there.
    config.setdefault("features", {})["shell_snapshot"] = False
    return parameters
