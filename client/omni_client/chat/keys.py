"""The chat's key bindings. Text is edited with prompt_toolkit's, which follow readline."""

from collections.abc import Callable
from functools import partial

from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition, FilterOrBool
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from omni_client.chat import actions, attaching, external, settings
from omni_client.chat.answer_field import AnswerField
from omni_client.chat.command import Command
from omni_client.chat.confirm import with_trust
from omni_client.chat.menu import Menu
from omni_client.chat.state import Chat

_SHIFT_ENTER = "\x1b[27;2;13~"


def _enter(chat: Chat, menu: Menu, event: KeyPressEvent) -> None:
    buffer = chat.field.buffer
    if event.data == _SHIFT_ENTER:
        buffer.insert_text("\n")
    elif buffer.document.text_before_cursor.endswith("\\"):
        buffer.delete_before_cursor()
        buffer.insert_text("\n")
    elif isinstance(chat.field, AnswerField) and chat.field.wants_editor:
        external.edit_plan(chat, chat.field)
    elif chat.field is not chat.composer:
        with_trust(chat, chat.field.enter)
    elif menu.enter():
        _submit(chat, steer=True)


def _submit(chat: Chat, *, steer: bool) -> None:
    with_trust(chat, lambda: actions.submit(chat, chat.composer.text, steer=steer))
    chat.asking.is_ready = False  # A request that waited for this message gets its turn.


def _stop_something(chat: Chat, *, send_steers: bool = False) -> bool:
    if chat.overlay:
        chat.close_overlay()
    elif chat.aside:
        chat.aside.cancel()
    elif chat.is_busy:
        actions.interrupt(chat, send_steers=send_steers)
    else:
        return False
    return True


def _step(chat: Chat, menu: Menu, by: int) -> None:
    if menu.is_open:
        menu.step(by)
    elif by < 0 and chat.field is chat.composer and chat.queue and not chat.composer.buffer.text:
        actions.take_back(chat)
    else:
        chat.field.step(by)


def _tab(chat: Chat, menu: Menu) -> None:
    field = chat.field
    if menu.is_open or menu.is_waiting:
        menu.tab()
    elif chat.asking.is_ready and not chat.overlay:
        chat.asking.has_keyboard = not chat.asking.has_keyboard
        if isinstance(field, AnswerField) and field.words:  # They were meant as a message.
            chat.composer.buffer.insert_text(field.words)
            field.clear()
    elif actions.can_queue(chat) and not chat.asking.waiting:
        _submit(chat, steer=False)


def bindings(chat: Chat, menu: Menu) -> KeyBindings:
    keys = KeyBindings()
    last_was_idle_escape = last_was_idle_cancel = False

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
        if menu.is_open:
            menu.close()
            return
        if _stop_something(chat, send_steers=True):
            return
        if is_second:
            actions.COMMANDS["rewind"].run(chat)
        else:
            last_was_idle_escape = True
            chat.tip = "Esc again opens the time machine."

    def cancel(event: KeyPressEvent) -> None:
        nonlocal last_was_idle_cancel
        is_second, last_was_idle_cancel = event.is_repeat and last_was_idle_cancel, False
        if chat.field.buffer.text:
            chat.field.replace("")
        elif _stop_something(chat):
            return
        elif is_second:
            event.app.exit()
        else:
            last_was_idle_cancel = True
            chat.tip = "Ctrl-C again leaves."

    def detach(event: KeyPressEvent) -> None:
        attaching.keep_attachments(chat, len(chat.composer.attachments) - 1)

    def run(command: Command, event: KeyPressEvent) -> None:
        with_trust(chat, partial(command.run, chat))

    is_empty = Condition(lambda: not chat.field.buffer.text)
    is_composing = Condition(lambda: chat.field is chat.composer)
    # Alt with a key arrives as Esc and that key at once, so an Esc alone need not wait for more.
    is_alone = Condition(lambda: not get_app().key_processor.input_queue)
    bind("escape", to=escape, eager=is_alone)
    bind("enter", to=partial(_enter, chat, menu))
    for newline in (("escape", "enter"), ("c-j",)):
        bind(*newline, to=lambda _: chat.field.buffer.insert_text("\n"))
    for up, down in (("up", "down"), ("c-p", "c-n")):
        bind(up, to=lambda _: _step(chat, menu, -1))
        bind(down, to=lambda _: _step(chat, menu, 1))
    bind("tab", to=lambda _: _tab(chat, menu))
    bind("c-q", to=lambda _: _submit(chat, steer=False), when=is_composing)
    bind(
        "s-tab",
        to=lambda event: settings.next_mode(chat, is_repeat=event.is_repeat),
        when=Condition(lambda: not chat.overlay),
    )
    bind("<bracketed-paste>", to=lambda event: attaching.paste(chat, event.data))
    bind("c-v", to=lambda _: attaching.paste_image(chat), when=is_composing)
    bind("backspace", to=detach, when=is_empty & is_composing)
    is_answering = Condition(lambda: isinstance(chat.field, AnswerField))
    can_mark = is_answering & Condition(lambda: chat.asking.waiting[0].can_mark)
    bind(" ", to=lambda _: chat.asking.waiting[0].mark(), when=can_mark)
    bind("left", to=lambda _: chat.asking.waiting[0].back(), when=is_empty & is_answering)
    bind("c-c", to=cancel)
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
