"""The chat's key bindings. Text is edited with prompt_toolkit's, which follow readline."""

import os
from collections.abc import Callable
from functools import partial

from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition, FilterOrBool
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from omni_client.chat import actions, pickers
from omni_client.chat.command import Command
from omni_client.chat.completing import completions
from omni_client.chat.confirm import with_trust
from omni_client.chat.state import Chat

_SHIFT_ENTER = "\x1b[27;2;13~"


def _enter(chat: Chat, event: KeyPressEvent) -> None:
    buffer = chat.field.buffer
    if event.data == _SHIFT_ENTER:
        buffer.insert_text("\n")
    elif buffer.document.text_before_cursor.endswith("\\"):
        buffer.delete_before_cursor()
        buffer.insert_text("\n")
    else:
        was_composing = chat.field is chat.composer
        with_trust(chat, chat.field.enter)
        if was_composing:  # A request that waited for this message gets its turn.
            chat.asking.is_ready = False


def _stop_something(chat: Chat) -> bool:
    if chat.overlay:
        chat.close_overlay()
    elif chat.aside:
        chat.aside.cancel()
    elif chat.is_busy:
        actions.interrupt(chat)
    else:
        return False
    return True


def _clear(chat: Chat) -> None:
    if chat.field.buffer.text:
        chat.field.replace("")
    elif not _stop_something(chat):
        chat.tip = "Ctrl-D leaves."


def _up(chat: Chat) -> None:
    if chat.field is chat.composer and chat.queue and not chat.composer.buffer.text:
        pickers.edit_queued(chat, chat.queue[-1])
    else:
        chat.field.step(-1)


def _tab(chat: Chat) -> None:
    buffer = chat.field.buffer
    start, options = completions(buffer.document.text_before_cursor, chat.session.cwd)
    if options:
        shared = os.path.commonprefix(options)  # noqa: RUF071 (by character is what we want)
        buffer.insert_text(shared[len(start) :])
        if len(options) > 1:
            chat.tip = "  ".join(option[start.rfind("/") + 1 :].strip() for option in options)
    elif start and chat.field is chat.composer and not chat.asking.is_ready:
        pickers.file(chat, start)
    elif chat.asking.is_ready and not chat.overlay:
        chat.asking.has_keyboard = not chat.asking.has_keyboard
        if buffer is not chat.composer.buffer:  # What was typed there was meant as a message.
            chat.composer.buffer.insert_text(buffer.text)
            buffer.reset()


def bindings(chat: Chat) -> KeyBindings:
    keys = KeyBindings()
    last_was_idle_escape = False

    def bind(
        *names: str,
        to: Callable[[KeyPressEvent], object],
        when: FilterOrBool = True,
        eager: FilterOrBool = False,
    ) -> None:
        @keys.add(*names, filter=when, eager=eager)
        def handle(event: KeyPressEvent) -> None:
            with chat.reporting():
                to(event)

    def escape(event: KeyPressEvent) -> None:
        nonlocal last_was_idle_escape
        is_second, last_was_idle_escape = event.is_repeat and last_was_idle_escape, False
        if _stop_something(chat):
            return
        if is_second:
            actions.COMMANDS["rewind"].run(chat)
        else:
            last_was_idle_escape = True
            chat.tip = "Esc again opens the time machine."

    def run(command: Command, event: KeyPressEvent) -> None:
        with_trust(chat, partial(command.run, chat))

    is_empty = Condition(lambda: not chat.field.buffer.text)
    is_composing = Condition(lambda: chat.field is chat.composer)
    # Alt with a key arrives as Esc and that key at once, so an Esc alone need not wait for more.
    is_alone = Condition(lambda: not get_app().key_processor.input_queue)
    bind("escape", to=escape, eager=is_alone)
    bind("enter", to=partial(_enter, chat))
    for newline in (("escape", "enter"), ("c-j",)):
        bind(*newline, to=lambda _: chat.field.buffer.insert_text("\n"))
    for up, down in (("up", "down"), ("c-p", "c-n")):
        bind(up, to=lambda _: _up(chat))
        bind(down, to=lambda _: chat.field.step(1))
    bind("tab", to=lambda _: _tab(chat))
    bind("s-tab", to=lambda _: actions.toggle_edits(chat), when=is_composing)
    bind("c-c", to=lambda _: _clear(chat))
    is_at_end = Condition(lambda: chat.field.buffer.document.is_cursor_at_the_end)
    bind("c-d", to=lambda event: event.app.exit(), when=is_empty | (is_at_end & is_composing))
    bind("c-z", to=lambda event: event.app.suspend_to_background())
    bind("?", to=lambda _: actions.show_help(chat), when=is_empty & is_composing)
    for command in actions.COMMANDS.values():
        if command.keys:
            bind(*command.keys, to=partial(run, command), eager=True)
        if command.keys[:1] == ("c-x",):  # Ctrl is often still down for the second key.
            bind("c-x", f"c-{command.keys[1]}", to=partial(run, command))
    return keys
