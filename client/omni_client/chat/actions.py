"""What the user can do to the session. Slash commands are the engines', so these begin with `:`."""

import asyncio
import os
import re
import shlex
from collections.abc import Callable, Coroutine
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import asdict
from prompt_toolkit.application import get_app

from omni_client import inputs
from omni_client.chat import external, pickers
from omni_client.chat.confirm import ask_to_trust, confirm
from omni_client.chat.external import existing
from omni_client.chat.link import call_apart
from omni_client.chat.rows import row
from omni_client.chat.state import COMMAND_PREFIX, Chat
from omni_client.render.words import counted
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.requests.ask import Ask
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.pause import Pause, Unpause
from omni_protocol.requests.queue import ChangeQueue
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.send import Send
from omni_protocol.requests.set import Set
from omni_protocol.requests.undo import Redo, Undo
from omni_protocol.settings import Settings

_COMMAND = re.compile(rf"{COMMAND_PREFIX}([a-z]+)(?:\s+(.*))?", re.DOTALL)
_SETTINGS = ("engine", "model", "thinking", "permissions", "name")


def _in_background(chat: Chat, work: Coroutine[None, None, object]) -> "asyncio.Task[None]":
    async def run() -> None:
        with chat.reporting():
            await work

    return get_app().create_background_task(run())


def submit(chat: Chat, text: str) -> None:
    if (chat.is_busy or chat.asking.waiting) and chat.asking.is_early_answer(text):
        chat.composer.replace("")
        raise OmniError("usage", "Ignored: no request was ready for that answer.")
    if not (typed := _COMMAND.fullmatch(text)):
        if text.strip():
            send(chat, text)
        return
    name, argument = typed[1], (typed[2] or "").strip()
    if name not in COMMANDS:
        close = "".join(f" Did you mean :{c}?" for c in get_close_matches(name, COMMANDS, 1))
        hint = "? lists them. To send this as a message, put a space before it."
        raise OmniError("usage", f"There is no command :{name}.{close}", hint)
    command = COMMANDS[name]
    if (argument and not command.argument) or (not argument and command.argument[:1].isalpha()):
        raise OmniError("usage", f"Usage: :{name} {command.argument}".rstrip())
    chat.composer.reset()
    try:
        chat.save_draft()
        command.run(chat, *([argument] if argument else []))
    except OmniError:
        chat.composer.replace(text)
        raise


def send(chat: Chat, text: str) -> None:
    session, composer = chat.stored_id(), chat.composer
    # If the answer is lost with the connection, Enter again does not send it twice.
    key = sha256(f"{composer.nonce}{session}{text}".encode(errors="replace")).hexdigest()
    chat.link.call(Send(text, session, tuple(composer.attachments), key=key, is_draft=True))
    composer.sent()


def interrupt(chat: Chat) -> None:
    chat.activity = "Stopping"
    _in_background(chat, call_apart(Interrupt(existing(chat))))


def retract(chat: Chat) -> None:
    chat.save_draft()
    _in_background(chat, call_apart(Interrupt(existing(chat), retract=True)))


def ask(chat: Chat, question: str) -> None:
    if chat.aside:
        raise OmniError("conflict", "Another aside is being answered. Esc gives it up.")
    request = Ask(question, chat.stored_id())

    def hear(event: events.Event) -> None:
        if isinstance(event, events.AsideDelta):
            chat.aside_text += event.text
            chat.redraw()

    async def answer() -> None:
        try:
            await call_apart(request, hear)
        except OmniError as error:
            if not chat.composer.buffer.text:
                chat.composer.replace(f":ask {question}")
            ask_to_trust(chat, error, partial(submit, chat, f":ask {question}"))
        finally:
            chat.aside = None

    chat.aside, chat.aside_text = _in_background(chat, answer()), f"{question}\n"


def attach(chat: Chat, typed: str = "") -> None:
    if not typed:
        chat.composer.attachments.clear()
        return
    path = os.path.expanduser(typed)
    if not os.path.exists(path):
        # A terminal quotes or escapes the path of a file that is dropped on it.
        with suppress(ValueError):
            path = os.path.expanduser(" ".join(shlex.split(typed)))
    chat.composer.attachments.append(inputs.attachment(os.path.join(chat.session.cwd, path)))


def change_setting(chat: Chat, typed: str) -> None:
    name, _, value = typed.partition(" ")
    usage = f"Use :set with one of {', '.join(_SETTINGS)}, and a value. See `omni set --help`."
    if name not in _SETTINGS or not (value := value.strip()):
        raise OmniError("usage", f"Cannot set {typed}.", usage)
    changes: dict[str, str | None] = {name: value}
    if name == "engine":
        engine, _, model = value.partition(":")
        changes = {"engine": engine, "model": model or None}
    base = {} if chat.session.id else asdict(chat.settings)
    try:
        settings = msgspec.convert(base | changes, Settings)
    except msgspec.ValidationError:
        raise OmniError("usage", f"{value} is no value for {name}.", usage) from None
    if chat.session.id:
        settled = chat.link.call(Set(chat.session.id, settings))
    else:
        settled = chat.preview_new(settings)
        chat.session, chat.settings = settled.session, settings
    chat.announce(settled)


def toggle_edits(chat: Chat) -> None:
    change_setting(chat, f"permissions {'edits' if chat.session.permissions == 'ask' else 'ask'}")


def new(chat: Chat) -> None:
    old = chat.session
    settings = Settings(old.engine, old.model, old.thinking, old.permissions, old.cwd)
    settled = chat.preview_new(settings)
    chat.leave()
    chat.composer.forget()
    chat.settings = settings
    chat.open_new(settled)


def parent(chat: Chat) -> None:
    if chat.session.parent is None:
        raise OmniError("not_found", "This session was not spawned by another.")
    chat.open(chat.session.parent.session)


def release(chat: Chat) -> None:
    session = existing(chat)
    if chat.session.status == "paused":
        chat.link.call(Unpause(session))
    else:
        chat.link.call(ChangeQueue(session, release=True))


def _step(chat: Chat, request: Undo | Redo) -> None:
    for notice in chat.link.call(request).notices:
        chat.scrollback.remark(notice, "yellow")


def undo(chat: Chat) -> None:
    _step(chat, Undo(existing(chat)))


def redo(chat: Chat) -> None:
    """As `omni redo`, it lists the files that would change and asks."""
    planned = chat.link.call(Redo(existing(chat), dry_run=True))
    carry_out = partial(_step, chat, Redo(planned.session.id, latest=planned.latest))
    if not (planned.files and planned.files.changes):
        carry_out()
        return
    files = planned.files
    chat.scrollback.remark(f"This changes {counted(len(files.changes), 'file')} in {files.root}:")
    chat.scrollback.add([row(f"  {each.kind:<8}  {each.path}") for each in files.changes], "note")
    confirm(chat, "Change the files? `omni redo --no-files` leaves them.", carry_out)


def show_help(chat: Chat) -> None:
    entries = [
        (f":{name} {command.argument}", command.key_name, command.help)
        for name, command in COMMANDS.items()
    ] + [(key, "", text) for key, text in _KEYS]
    rows = [row((f"{a:<18}", "cyan"), (f"{b:<10}", "cyan"), text) for a, b, text in entries]
    chat.scrollback.add(rows)


class Command(Struct):
    run: Callable[..., object]
    help: str
    argument: str = ""
    """In brackets if it may be left out."""
    keys: tuple[str, ...] = ()
    key_name: str = ""


def _chord(letter: str) -> tuple[tuple[str, ...], str]:
    return ("c-x", letter), f"Ctrl-X {letter.upper()}"


_KEYS = (
    ("Enter", "send, or queue during a turn"),
    ("Alt-Enter, Ctrl-J", "new line (\\ then Enter too)"),
    ("Esc", "interrupt the turn"),
    ("↑ ↓", "earlier prompts; ↑ first edits a queued one"),
    ("Tab", "complete a command or path; go to a request"),
    ("Shift-Tab", "allow edits without asking, or ask again"),
    ("Ctrl-C", "clear the input (Ctrl-_ brings it back)"),
    ("/command", "goes to the engine as it is"),
)

COMMANDS = {
    "ask": Command(ask, "an aside, kept out of the context", "TEXT"),
    "attach": Command(attach, "add a file to the message; alone, remove all", "[FILE]"),
    "rerun": Command(pickers.rerun, "edit an earlier message, in a fork", key_name="Esc Esc"),
    "plan": Command(external.edit_history, "edit the history", "", *_chord("h")),
    "undo": Command(undo, "take back the last turn or edit", "", *_chord("u")),
    "redo": Command(redo, "bring it back"),
    "retract": Command(retract, "stop the turn and take its prompt back", "", *_chord("z")),
    "retry": Command(
        lambda chat: chat.link.call(Retry(existing(chat))),
        "go on with a stopped or failed turn",
        "",
        *_chord("r"),
    ),
    "queue": Command(pickers.queue, "edit or drop queued messages"),
    "release": Command(release, "send the held queue; unpause", "", *_chord("s")),
    "pause": Command(lambda chat: chat.link.call(Pause(existing(chat))), "queue all that is sent"),
    "switch": Command(pickers.switch, "go to another session", "[SESSION]", ("c-s",), "Ctrl-S"),
    "parent": Command(parent, "go to the session that spawned this one", "", *_chord("p")),
    "new": Command(new, "start a session with the same settings", "", *_chord("n")),
    "set": Command(change_setting, ", ".join(_SETTINGS), "NAME VALUE"),
    "history": Command(external.page_history, "page through all messages", "", ("pageup",), "PgUp"),
    "details": Command(external.page_details, "recent messages in full", "", ("c-o",), "Ctrl-O"),
    "recall": Command(pickers.recall, "search earlier prompts", "", ("c-r",), "Ctrl-R"),
    "edit": Command(external.edit_input, "write in your editor", "", ("c-g",), "Ctrl-G"),
    "help": Command(show_help, "this list", "", ("f1",), "?, F1"),
    "quit": Command(lambda chat: get_app().exit(), "leave; the turn goes on", key_name="Ctrl-D"),
}
