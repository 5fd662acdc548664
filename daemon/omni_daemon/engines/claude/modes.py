"""The permission mode of a running Claude Code, and the settings that go with it."""

from collections.abc import Sequence

from omni_daemon.engines.base import Launch
from omni_daemon.engines.claude import grants, settings
from omni_daemon.engines.claude.client import Client
from omni_protocol.errors import OmniError
from omni_protocol.settings import Permissions

# The other modes need a launch flag, or may be refused when they come from a project's settings.
_PLAIN_MODES = ("default", "manual", "acceptEdits", "dontAsk")
LOOSER_MODES: dict[str | None, Permissions] = {
    "acceptEdits": "edits",
    "auto": "auto",
    "bypassPermissions": "all",
}
_SETTINGS = ("permissions", "useAutoModeDuringPlan")
"""Those that omni sets in a running process. None takes one back."""
_AUTO_HINT = "It depends on the model and the account. `omni set --permissions` picks another mode."


class Modes:
    def __init__(self, launch: Launch) -> None:
        self.present: str | None = None
        """The mode by Claude Code's name for it, once it has said."""
        self._can_bypass = False
        self._had_writing_tools = launch.permissions != "read-only"
        self._applied: dict[str, object] = dict.fromkeys(_SETTINGS)

    @property
    def is_planning(self) -> bool:
        return self.present == "plan"

    def users_own(self, launch: Launch) -> Permissions | None:
        """Returns what the user's `defaultMode` makes of `ask`, if it allows more."""
        return LOOSER_MODES.get(self.present) if launch.permissions == "ask" else None

    def note(self, mode: str | None) -> None:
        self.present = mode or self.present
        self._can_bypass |= mode == "bypassPermissions"

    async def begin(self, client: Client, launch: Launch, *, was_planning: bool) -> None:
        """Puts a new process into its mode. `was_planning` is what its history shows."""
        if not launch.tools:
            return
        if launch.permissions == "auto" and self.present != "auto":
            raise OmniError("unsupported", "Claude Code has no auto mode here.", _AUTO_HINT)
        if was_planning:
            # A flag outranks the resumed mode. Only by leaving it does the model hear of its end.
            await self._set(client, "plan")
        if self.is_planning and not launch.resumes_planning and launch.permissions != "plan":
            await self._set(client, await self.after_planning(client, launch))

    async def change(self, client: Client, launch: Launch) -> bool:
        if launch.permissions == "plan" and self._can_bypass:
            return False  # Such a process asks about nothing while it plans.
        mode = settings.permission_mode(launch) or await _users_mode(client)
        return mode is not None and await self._set(client, mode)

    async def after_planning(self, client: Client, launch: Launch) -> str:
        return settings.permission_mode(launch) or await _users_mode(client) or "default"

    async def apply_settings(self, client: Client, launch: Launch, granted: Sequence[str]) -> None:
        """Gives Claude Code the session's rules, which do not hold while it plans."""
        wanted: dict[str, object] = dict.fromkeys(_SETTINGS)
        if launch.permissions == "read-only":
            if self._had_writing_tools:
                wanted["permissions"] = {"deny": settings.WRITING_TOOLS}
        elif not self.is_planning:
            if rules := list(filter(grants.is_rule, granted)):
                wanted["permissions"] = {"allow": rules}
        elif launch.permissions in ("plan", "all"):
            # Its reviewer could let a command that writes through without asking.
            wanted["useAutoModeDuringPlan"] = False
        if wanted != self._applied:
            self._applied = wanted
            await client.control("apply_flag_settings", settings=wanted)

    async def _set(self, client: Client, mode: str) -> bool:
        answer = await client.control("set_permission_mode", mode=mode)
        if answer is not None:
            self.note(mode)
        return answer is not None


async def _users_mode(client: Client) -> str | None:
    """Returns the user's `defaultMode`, or None if only a new process can take it."""
    if (answer := await client.control("get_settings")) is None:
        return None
    mode = answer["effective"].get("permissions", {}).get("defaultMode", "default")
    if mode == "plan":  # That is how a session begins, and not where it returns to.
        return "default"
    return mode if mode in _PLAIN_MODES else None
