"""Changes the session's settings from the chat: its mode, its model and the others."""

from functools import partial

import msgspec
from msgspec.structs import asdict

from omni_client.chat.background import in_background
from omni_client.chat.fields import Choice, Picker
from omni_client.chat.state import Chat
from omni_client.render.words import parse_engine
from omni_protocol.errors import OmniError
from omni_protocol.requests.set import Choices, GetChoices, ListGrants, RevokeGrants, Set
from omni_protocol.settings import Permissions, Settings

NAMES = ("engine", "model", "thinking", "permissions", "name")
_MODES: dict[Permissions, str] = {
    "read-only": "changes nothing",
    "plan": "changes nothing until you approve a plan",
    "ask": "asks before it changes or runs anything",
    "edits": "edits files without asking",
    "auto": "the engine decides what is safe",
    "all": "never asks",
}
_CYCLE: tuple[Permissions, ...] = ("ask", "edits", "plan", "auto")


def change(chat: Chat, typed: str) -> None:
    name, _, value = typed.partition(" ")
    usage = f"Use :set with one of {', '.join(NAMES)}, and a value. See `omni set --help`."
    if name not in NAMES or not (value := value.strip()):
        raise OmniError("usage", f"Cannot set {typed}.", usage)
    changes: dict[str, str | None] = {name: value}
    if name == "engine":
        engine, model = parse_engine(value)
        changes = {"engine": engine or "", "model": model}
    base = {} if chat.session.id else asdict(chat.settings)
    try:
        settings = msgspec.convert(base | changes, Settings)
    except msgspec.ValidationError:
        raise OmniError("usage", f"{value} is no value for {name}.", usage) from None
    if chat.session.id:
        settled = chat.link.call(Set(session=chat.session.id, settings=settings))
    else:
        settled, chat.settings = chat.preview_new(settings), settings
        chat.session = settled.session
    # The next key may come before the daemon's event does.
    chat.session.permissions = settled.session.permissions
    chat.announce(settled)


def _choices(chat: Chat) -> Choices:
    stored = GetChoices(session=chat.session.id)
    return chat.link.call(stored if chat.session.id else GetChoices(new=chat.settings))


def values_of(chat: Chat, name: str) -> dict[str, str]:
    """Returns the values of `engine`, `thinking` or `permissions`, with their descriptions."""
    choices = _choices(chat)
    if name == "permissions":
        return {mode: _MODES[mode] for mode in choices.permissions}
    return dict.fromkeys(choices.engines if name == "engine" else choices.thinking, "")


def next_mode(chat: Chat, *, is_repeat: bool) -> None:
    """`read-only` and `all` are in the cycle only for a session that the key took out of them."""
    now, offered = chat.session.permissions, _choices(chat).permissions
    if now not in _CYCLE:
        chat.extra_mode = now
    cycle = [mode for mode in (*_CYCLE, chat.extra_mode) if mode in offered or mode == now]
    wanted = cycle[(cycle.index(now) + 1) % len(cycle)]
    if wanted == "plan" and is_repeat:
        # An approved plan returns to the mode before it, and `edits` was only passed through.
        change(chat, "permissions ask")
    change(chat, f"permissions {wanted}")


def _offers(chat: Chat, name: str, values: dict[str, str], now: str | None) -> list[Choice]:
    column = max(map(len, values), default=0)
    return [
        Choice(
            (value.ljust(column), (" ✓ " if value == now else "   ", "green"), (about, "dim")),
            value,
            partial(change, chat, f"{name} {value}"),
        )
        for value, about in values.items()
    ]


def model(chat: Chat, name: str = "") -> None:
    async def pick() -> None:
        await chat.catalog.want_menu(chat.session, chat.settings)
        menu, chat.tip = chat.catalog.menu, ""
        if not (menu.value and menu.value.models):
            problem = menu.problem or f"{chat.session.engine} names no models."
            raise OmniError("not_found", problem, "`/model NAME` sets one.")
        values = {each.name: each.description or each.title for each in menu.value.models}
        offers = _offers(chat, "model", values, chat.session.model)
        chat.overlay = chat.overlay or Picker("Model", offers, chat.close_overlay)

    if name:
        change(chat, f"model {name}")
    else:
        chat.tip = f"Asking {chat.session.engine} for its models…"
        in_background(chat, pick())


def permissions(chat: Chat, mode: str = "") -> None:
    def revoke() -> None:
        chat.link.call(RevokeGrants(session=chat.session.id))
        chat.scrollback.remark("Nothing is allowed for the whole session any more.")

    if mode:
        change(chat, f"permissions {mode}")
        return
    offers = _offers(chat, "permissions", values_of(chat, "permissions"), chat.session.permissions)
    if grants := chat.session.id and chat.link.call(ListGrants(session=chat.session.id)):
        chat.scrollback.remark(f"Allowed for this session: {', '.join(grants)}")
        offers.append(Choice(("Take back what is allowed for this session",), "revoke", revoke))
    chat.overlay = Picker("Permission mode", offers, chat.close_overlay)
