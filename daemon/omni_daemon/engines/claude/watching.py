"""Keeps what appears in an untrusted folder from a Claude Code that is already running there.

It reloads settings and skills as they change. So omni registers hooks of its own, which Claude Code
calls over the pipe and waits for.
"""

from collections.abc import Mapping
from typing import Any

from omni_daemon.engines.base import Launch
from omni_daemon.engines.claude import trust
from omni_protocol.errors import OmniError

HOOKS = {
    event: [{"hookCallbackIds": [event]}] for event in ("ConfigChange", "PreSkillShellCommand")
}

_REASON = "You have not trusted this folder. `omni send --trust` does."


def require_nothing_new(launch: Launch) -> None:
    """A spare starts, and gets its history, some time after its folder was checked."""
    if not launch.trusted and (new := next(trust.supplied(launch.env, launch.cwd), None)):
        message = f"{new.file} has changed, and you have not trusted its folder."
        raise OmniError("untrusted", message, "If you trust it, send again with --trust.")


def verdict(launch: Launch, event: Mapping[str, Any]) -> dict[str, Any]:
    """Answers a call of one of `HOOKS`."""
    if event.get("hook_event_name") == "ConfigChange":
        # A change to the user's own settings would have the project's read again as well.
        is_refused = any(trust.supplied(launch.env, launch.cwd))
    else:
        is_refused = event.get("command_source") == "projectSettings"
    return {"decision": "block", "reason": _REASON} if is_refused else {}
