"""The policies that omni loads above the user's own rules."""

from contextlib import suppress
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common import unmask
from omni_daemon.engines.common.folder_settings import load, lookup
from omni_daemon.engines.gemini import account, settings
from omni_protocol.errors import OmniError

SYSTEM_POLICIES = settings.SYSTEM / "policies"


def flags(launch: Launch, *, may_plan: bool) -> list[str]:
    """The flag replaces the setting `adminPolicyPaths`, so those paths are given again."""
    names = _restrictions(launch)
    if obstacle := _obstacle():
        if not names:
            return []  # Plan mode is then as strict as in Gemini's interface.
        message = f"Gemini cannot be made read-only here, because {obstacle}."
        raise OmniError("unsupported", message, "Use `--permissions ask`, or another engine.")
    names = names or (["planning.toml"] if may_plan else [])
    # All these rules have the highest priority, and of two such rules the first one holds.
    names = ["unmask.toml", *names] if unmask.is_offered(launch) else names
    own = [str(Path(__file__).with_name(name)) for name in names]
    return [f"--admin-policy={path}" for path in (*own, *_in_settings(launch))] if own else []


def _restrictions(launch: Launch) -> list[str]:
    if launch.tools:
        return ["read_only.toml"] if launch.permissions == "read-only" else []
    return ["no_tools.toml"] if account.is_by_key(launch) else ["no_tools.toml", "idle_tool.toml"]


def _obstacle() -> str | None:
    if any(SYSTEM_POLICIES.glob("*.toml")):
        return f"it ignores omni's policy while {SYSTEM_POLICIES} holds others"
    return f"it would split {Path(__file__).parent} at the comma" if "," in __file__ else None


def _in_settings(launch: Launch) -> list[str]:
    paths = []
    for layer in settings.layers(launch):
        listed = lookup(load(layer), "adminPolicyPaths")
        for path in listed if isinstance(listed, list) else ():
            with suppress(KeyError):
                paths.append(str(settings.expanded(path, launch.env)))
    return paths
