"""Converts a session's settings, title and usage to what an editor shows."""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from omni_protocol.acp import Json
from omni_protocol.errors import OmniError
from omni_protocol.requests.set import Choices
from omni_protocol.settings import Permissions, Settings
from omni_protocol.views import Model, Session

_DEFAULT = "default"
# Each setting has a menu, with a name and a category.
_MENUS = {
    "engine": ("Engine", "_engine"),
    "model": ("Model", "model"),
    "thinking": ("Thinking", "thought_level"),
    "permissions": ("Permissions", "mode"),
}
_MODES: dict[Permissions, str] = {
    "read-only": "Nothing on disk changes.",
    "plan": "Nothing changes until you approve a plan.",
    "ask": "The engine's own rules hold, and its questions come to you.",
    "edits": "File changes in the directory need no asking.",
    "auto": "The engine's own reviewer decides what needs asking.",
    "all": "Nothing needs asking.",
}


def true_mode(session: Session) -> Permissions:
    """In `ask`, the user's own settings for the engine may put it in another mode."""
    return (session.permissions == "ask" and session.own_mode) or session.permissions


def chosen(session: Session) -> dict[str, str]:
    settings = {setting: getattr(session, setting) or _DEFAULT for setting in _MENUS}
    return settings | {"permissions": true_mode(session)}


def options(session: Session, choices: Choices, models: Sequence[Model]) -> list[Json]:
    current = chosen(session)
    labels: dict[tuple[str, str], Json] = {
        ("model", each.name): {"name": each.title or each.name, "description": each.description}
        for each in models
    }
    labels |= {("permissions", mode): {"description": text} for mode, text in _MODES.items()}
    model_names = [each.name for each in models] + choices.models
    offered = {
        "engine": choices.engines,
        "model": [_DEFAULT] * (choices.default_model is None) + model_names,
        "thinking": choices.thinking,
        "permissions": choices.permissions,
    }
    return [
        {
            "id": setting,
            "name": name,
            "category": category,
            "type": "select",
            "currentValue": current[setting],
            "options": [
                {"value": value, "name": value} | labels.get((setting, value), {})
                for value in dict.fromkeys([*offered[setting], current[setting]])
            ],
        }
        for setting, (name, category) in _MENUS.items()
        if offered[setting]
    ]


def modes(session: Session, choices: Choices) -> Json:
    """Repeats the permission mode, for editors that do not support config options."""
    offered = dict.fromkeys([*choices.permissions, true_mode(session)])
    available = [{"id": mode, "name": mode, "description": _MODES[mode]} for mode in offered]
    return {"currentModeId": true_mode(session), "availableModes": available}


def change(session: Session, setting: str, value: str) -> Settings:
    if setting not in _MENUS:
        raise OmniError("usage", f"There is no option {setting}.", f"Use {', '.join(_MENUS)}.")
    if value == (getattr(session, setting) or _DEFAULT):
        return Settings()
    try:
        is_default = (setting, value) == ("model", _DEFAULT)
        return msgspec.convert({setting: "" if is_default else value}, Settings)
    except msgspec.ValidationError:
        raise OmniError("usage", f"{value} is no value for {setting}.") from None


def title(session: Session) -> str | None:
    """Marks a fork's title, which would otherwise be the same as its source's."""
    words = session.name or session.title
    return f"{words} (fork {session.id})".lstrip() if session.parent else words or None


def listed(session: Session) -> Json:
    updated = datetime.fromtimestamp(session.updated, UTC).isoformat(timespec="seconds")
    return {
        "sessionId": session.id,
        "cwd": session.cwd,
        "title": title(session),
        "updatedAt": updated,
    }


def usage(session: Session) -> Json | None:
    if not (session.context_tokens and session.window):
        return None
    cost = session.usage.cost
    return {
        "used": session.context_tokens,
        "size": session.window,
        "cost": None if cost is None else {"amount": cost, "currency": "USD"},
    }
