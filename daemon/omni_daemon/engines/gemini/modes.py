"""Gemini's approval modes, and which changes of settings a running Gemini takes exactly."""

from collections.abc import Sequence

from omni_daemon.engines.base import Launch
from omni_daemon.engines.gemini import settings
from omni_daemon.engines.gemini.records import KIND
from omni_protocol.messages import Message

PLAN = "plan"
LEGACY_MODELS = ("gemini-1", "gemini-2", "auto-gemini-2")
_YOLO_BANS = (("security", "disableYoloMode"), ("admin", "secureModeEnabled"))
# The results of the two tools say this if they have changed the mode.
_ENTERED, _APPROVED = "Switching to Plan mode", "Plan approved"


def at_start(launch: Launch) -> str:
    # `auto_edit` would also let web requests through, so omni itself approves edits.
    return "yolo" if launch.permissions == "all" else "default"


def candidates(launch: Launch, is_planning: bool) -> list[str]:
    """Settings can turn plan mode off, and an untrusted folder has no `yolo`.

    In `default`, omni itself gives the approvals that the launch allows.
    """
    if launch.permissions == "plan":
        return [PLAN]
    may_plan = is_planning and launch.permissions != "read-only"
    return [*([PLAN] if may_plan else []), at_start(launch), "default"]


def is_planning(history: Sequence[Message]) -> bool:
    """Whether the model has entered plan mode and is still in it."""
    names: dict[str, str] = {}
    planning = False
    for message in history:
        names |= {call.id: call.name for call in message.calls}
        if (result := message.result) and not result.is_error and message.engine == KIND:
            match names.get(result.call_id):
                case "enter_plan_mode" if _ENTERED in message.text:
                    planning = True
                case "exit_plan_mode" if _APPROVED in message.text:
                    planning = False
                case "run_shell_command":
                    planning = False  # The user has left the mode in Gemini's own interface.
    return planning


def can_change(old: Launch, new: Launch, old_model: str) -> bool:
    """`old_model` is the model that Gemini says it has."""
    if old.permissions != new.permissions and "read-only" in (old.permissions, new.permissions):
        return False  # That mode is made of flags.
    changes_mode, changes_model = at_start(old) != at_start(new), old.model != new.model
    if new.system and (changes_mode or changes_model):
        return False  # Gemini's own prompt, which depends on both, was copied at the start.
    if changes_mode and any(settings.value(settings.layers(new), *ban) for ban in _YOLO_BANS):
        return False  # Gemini enforces these only as it starts.
    # Only a start finds the default model, and chooses between the old and the new prompt.
    return not changes_model or (
        new.model is not None
        and old_model.startswith(LEGACY_MODELS) == new.model.startswith(LEGACY_MODELS)
    )
