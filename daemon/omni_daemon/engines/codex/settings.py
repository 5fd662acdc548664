"""A session's settings in Codex's terms."""

from collections.abc import Iterable
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex.items import Json

SANDBOXES = {"edits": "workspace-write", "all": "danger-full-access"}
APPROVAL_POLICIES = {"read-only": "never", "edits": "on-request", "all": "never"}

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


def read_only_config(mcp_servers: Iterable[str], unreadable: Path) -> Json:
    """Codex's own read-only sandbox is not enough: a command that a rule allows runs outside it.

    That never happens under a profile that hides something, so this one hides `unreadable`.
    Everything else that is turned off here runs programs outside the sandbox, or saves files.
    """
    features = ("hooks", "plugins", "apps", "image_generation", "skill_mcp_dependency_install")
    return {
        "default_permissions": _PROFILE,
        "permissions": {_PROFILE: {"filesystem": {":root": "read", str(unreadable): "deny"}}},
        "mcp_servers": {name: {"enabled": False} for name in mcp_servers},
        "features": dict.fromkeys(features, False),
        "notify": [],
    }


def thread_parameters(launch: Launch, own: Json, scratch: Path, output_limit: int) -> Json:
    """For `thread/start`. `own` is the user's configuration, as Codex reads it.

    They name no directory: Codex takes that of its process. Given one along with write access, it
    would mark the project as trusted in the user's config.toml.
    """
    config: Json = {
        "tool_output_token_limit": output_limit,
        # By default most models show none of their reasoning.
        "model_reasoning_summary": own.get("model_reasoning_summary") or "auto",
    }
    parameters: Json = {
        "ephemeral": True,
        "experimentalRawEvents": True,
        "model": launch.model,
        "sandbox": SANDBOXES.get(launch.permissions),
        "approvalPolicy": APPROVAL_POLICIES.get(launch.permissions),
        "approvalsReviewer": "user",
        "config": config,
    }
    if launch.permissions == "ask" and not any(map(own.get, _OWN_RULES)):
        parameters |= _ASKING
    if launch.thinking:
        config["model_reasoning_effort"] = launch.thinking
    if launch.system:
        instructions = filter(None, (own.get("developer_instructions"), launch.system))
        parameters["developerInstructions"] = "\n\n".join(instructions)
    if launch.permissions == "read-only":
        config |= read_only_config(own.get("mcp_servers") or (), scratch)
        parameters["permissions"] = _PROFILE
    elif launch.mcp_servers:
        config["mcp_servers"] = {
            server.name: {"command": server.command, "args": server.args, "env": server.env}
            for server in launch.mcp_servers
        }
    # A snapshot is a copy of the environment in Codex's home, which a killed process leaves there.
    config.setdefault("features", {})["shell_snapshot"] = False
    return parameters
