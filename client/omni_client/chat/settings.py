"""Changes the session's settings from the chat: its mode, its model and the others."""

from collections.abc import Sequence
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
from omni_protocol.views import Model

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
    if name == "thinking" and chat.is_busy:
        chat.tip = "The new effort holds from the next turn."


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


def _model_offers(chat: Chat, models: Sequence[Model]) -> list[Choice]:
    """A model that is listed under an alias and under its full name gets one row."""
    names: dict[str, list[str]] = {}
    for each in models:
        names.setdefault(each.description or each.title or each.name, []).append(each.name)
    session = chat.session
    in_use = (session.model,) if session.model else (session.answered_by, "default")
    now = next((name for name in in_use if any(each.name == name for each in models)), None)
    values = {now if now and now in same else same[0]: about for about, same in names.items()}
    offers = _offers(chat, "model", values, now)
    for offer, same in zip(offers, names.values(), strict=True):
        offer.searched = " ".join(same)
    if _choices(chat).thinking:
        label = f"Effort: {session.thinking or 'default'}"
        offers.append(Choice((label, ("   /effort", "dim")), "effort", partial(effort, chat)))
    return offers


def effort(chat: Chat, level: str = "") -> None:
    if not (levels := values_of(chat, "thinking")):
        raise OmniError("unsupported", f"{chat.session.engine} has no levels of effort.")
    if not level:
        now = chat.session.thinking
        offers = _offers(chat, "thinking", levels, now)
        chat.overlay = Picker(f"Effort (now {now or 'default'})", offers, chat.close_overlay)
    elif level in levels:
        change(chat, f"thinking {level}")
    else:
        raise OmniError("usage", f"The levels are {', '.join(levels)}.")


def rename(chat: Chat, name: str) -> None:
    """A name is used in commands, so its words are joined with hyphens."""
    name = "-".join(name.split())
    change(chat, f"name {name}")
    chat.tip = f"The session is now named {name}."


def model(chat: Chat, name: str = "") -> None:
    async def pick() -> None:
        await chat.catalog.want_menu(chat.session, chat.settings)
        menu, chat.tip = chat.catalog.menu, ""
        if not (menu.value and menu.value.models):
            problem = menu.problem or f"{chat.session.engine} names no models."
            raise OmniError("not_found", problem, "`/model NAME` sets one.")
        offers = _model_offers(chat, menu.value.models)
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
