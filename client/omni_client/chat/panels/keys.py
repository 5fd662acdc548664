"""The keys while a panel is open. The chat's own keys rest meanwhile."""

from functools import partial

from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import (
    ConditionalKeyBindings,
    KeyBindings,
    KeyBindingsBase,
    KeyPressEvent,
    merge_key_bindings,
)

from omni_client.chat import external
from omni_client.chat.confirm import with_trust
from omni_client.chat.panels import versions
from omni_client.chat.state import Chat

_NAMED = (
    *("enter", "tab", "up", "down", "left", "right", "s-left", "s-right"),
    *("pageup", "pagedown", "home", "end", "c-c"),
)
_SAME_AS = {"c-p": "up", "c-n": "down"}
_SHIFT_ENTER = "\x1b[27;2;13~"


def _of_panels(chat: Chat) -> KeyBindings:
    keys = KeyBindings()

    def takes(key: str) -> bool:
        return bool(chat.panel and chat.panel.takes(key))

    def press(key: str, event: KeyPressEvent) -> None:
        if event.data == _SHIFT_ENTER:
            new_line(event)
        elif chat.panel:
            with chat.reporting():
                with_trust(chat, partial(chat.panel.press, key or event.data))

    def new_line(event: KeyPressEvent) -> None:
        if not takes("c-j"):
            chat.field.buffer.insert_text("\n")

    for name in (*_NAMED, *_SAME_AS):
        key = _SAME_AS.get(name, name)
        keys.add(name, filter=Condition(partial(takes, key)))(partial(press, key))
    # A panel that has no use for text takes every character, and a paste must not reach it either.
    takes_letters = Condition(partial(takes, "a"))
    keys.add(" ", filter=Condition(partial(takes, " ")))(partial(press, " "))
    keys.add("<any>", filter=takes_letters)(partial(press, ""))
    keys.add("<bracketed-paste>", filter=takes_letters)(lambda event: None)
    is_alone = Condition(lambda: not get_app().key_processor.input_queue)
    keys.add("escape", eager=is_alone)(partial(press, "escape"))
    keys.add("escape", "enter")(new_line)
    keys.add("c-j")(new_line)
    keys.add("c-g", filter=~takes_letters)(lambda event: external.edit_input(chat))
    keys.add("c-z")(lambda event: event.app.suspend_to_background())
    keys.add("c-d", filter=Condition(lambda: not chat.field.buffer.text))(lambda e: e.app.exit())
    # These would start prompt_toolkit's own search, for which the chat has no place.
    for name in ("c-r", "c-s"):
        keys.add(name)(lambda event: None)
    return keys


def _of_versions(chat: Chat) -> KeyBindings:
    keys = KeyBindings()
    is_idle = Condition(lambda: chat.field is chat.composer and not chat.field.buffer.text)

    def step(by: int, event: KeyPressEvent) -> None:
        with chat.reporting():
            versions.step(chat, by)

    keys.add("s-left", filter=is_idle)(partial(step, -1))
    keys.add("s-right", filter=is_idle)(partial(step, 1))
    return keys


def with_panels(chat: Chat, own: KeyBindingsBase) -> KeyBindingsBase:
    """Adds the panels' keys to the chat's `own`."""
    is_open = Condition(lambda: chat.field is chat.panel)
    return merge_key_bindings(
        [
            ConditionalKeyBindings(own, ~is_open),
            ConditionalKeyBindings(_of_panels(chat), is_open),
            _of_versions(chat),
        ]
    )
