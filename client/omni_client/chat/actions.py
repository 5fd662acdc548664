"""The chat's commands. They begin with `:`, because slash commands belong to the engines."""

import re
from difflib import get_close_matches
from functools import partial
from hashlib import sha256

from msgspec.structs import replace
from prompt_toolkit.application import get_app

from omni_client.chat import attaching, external, jobs, pickers, reports, settings, sharing
from omni_client.chat.background import in_background
from omni_client.chat.command import Command
from omni_client.chat.composer import SHELL_PREFIX
from omni_client.chat.confirm import ask_to_trust, confirm
from omni_client.chat.external import existing
from omni_client.chat.help import command_rows, help_rows
from omni_client.chat.link import call_apart
from omni_client.chat.panels.commands import PANELS
from omni_client.chat.rows import row
from omni_client.chat.state import COMMAND_PREFIX, Chat
from omni_client.chat.vendor_commands import send_unless_vendors
from omni_client.render.size_bars import short
from omni_client.render.words import counted
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.requests.ask import Ask
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.pause import Pause, Unpause
from omni_protocol.requests.queue import ChangeQueue
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.send import RunShell, Send
from omni_protocol.requests.undo import Redo, Undo
from omni_protocol.settings import Settings

_COMMAND = re.compile(rf"([{COMMAND_PREFIX}/][a-z][a-z-]*)(?:\s+(.*))?", re.DOTALL)


def _own_command(text: str) -> tuple[str, str] | None:
    """Returns the name with its sign and the argument, if the text is a command for the chat."""
    typed = _COMMAND.fullmatch(text)
    if typed and (typed[1].startswith(COMMAND_PREFIX) or typed[1] in BY_NAME):
        return typed[1], (typed[2] or "").strip()
    return None


def can_queue(chat: Chat) -> bool:
    text = chat.composer.buffer.text
    is_message = text.strip() and not (_own_command(text) or chat.composer.is_shell_command)
    return bool(is_message and chat.field is chat.composer and chat.is_busy)


def submit(chat: Chat, text: str, *, steer: bool = True) -> None:
    if (chat.is_busy or chat.asking.waiting) and chat.asking.is_early_answer(text):
        chat.composer.replace("")
        raise OmniError("usage", "Ignored: no request was ready for that answer.")
    if command := _own_command(text):
        _run(chat, text, *command)
    elif chat.composer.is_shell_command:
        _run_in_shell(chat, text.removeprefix(SHELL_PREFIX).strip())
    elif text.strip() or chat.composer.attachments:
        # A message needs some words, so attachments alone go with their names.
        text = text if text.strip() else ", ".join(chat.composer.attachments)
        send_unless_vendors(chat, text, partial(_send, chat, text, steer=steer))


def _command(name: str, argument: str) -> Command:
    if name not in BY_NAME:
        close = "".join(f" Did you mean :{c}?" for c in get_close_matches(name[1:], COMMANDS, 1))
        hint = "? lists them. To send this as a message, press Ctrl-_ and put a space before it."
        raise OmniError("usage", f"There is no command {name}.{close}", hint)
    command = BY_NAME[name]
    if (argument and not command.argument) or (not argument and command.argument[:1].isalpha()):
        raise OmniError("usage", f"Usage: {name} {command.argument}".rstrip())
    return command


def _run(chat: Chat, text: str, name: str, argument: str) -> None:
    chat.composer.reset()
    try:
        command = _command(name, argument)
        chat.save_draft()
        command.run(chat, *([argument] if argument else []))
    except OmniError as error:
        chat.composer.replace(text)
        if error.problem.folder is None:  # Otherwise it runs again once the folder is trusted.
            chat.composer.discard()
        raise


def _run_in_shell(chat: Chat, command: str) -> None:
    if not command:
        raise OmniError("usage", "Type a shell command after the !.")
    if chat.is_busy:
        raise OmniError("conflict", "A shell command can run once the turn has ended.")
    chat.link.call(RunShell(command=command, session=chat.stored_id(), is_draft=True))
    chat.scrollback.shell_command = command
    chat.composer.sent()


def _send(chat: Chat, text: str, *, steer: bool) -> None:
    session, composer = chat.stored_id(), chat.composer
    # With this idempotency key, Enter after a lost connection does not send the message twice.
    key = sha256(f"{composer.nonce}{session}{text}".encode(errors="replace")).hexdigest()
    request = Send(text=text, session=session, key=key, is_draft=True, steer=steer)
    if chat.link.call(request).session.held:
        chat.tip = "This message goes first. The held ones stay until you send them."
    composer.sent()
    composer.attachments = []


def take_back(chat: Chat) -> None:
    """Moves the last steer to the input, or else opens the last queued message."""
    if steers := [queued for queued in chat.queue if queued.steer]:
        chat.save_draft()
        chat.link.call(ChangeQueue(session=chat.session.id, retract=(steers[-1].id,)))
        # The next key may come before the daemon's event does, and must not overwrite the text.
        chat.composer.replace(steers[-1].text)
    else:
        pickers.edit_queued(chat, chat.queue[-1])


def interrupt(chat: Chat, *, send_steers: bool) -> None:
    chat.activity = "Stopping"
    request = Interrupt(session=existing(chat), turn=chat.session.turn, send_steers=send_steers)
    in_background(chat, call_apart(request))


def retract(chat: Chat) -> None:
    chat.save_draft()
    in_background(chat, call_apart(Interrupt(session=existing(chat), retract=True)))


def ask(chat: Chat, question: str) -> None:
    if chat.aside:
        raise OmniError("conflict", "Another aside is being answered. Esc gives it up.")
    request = Ask(text=question, session=chat.stored_id())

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

    chat.aside, chat.aside_text = in_background(chat, answer()), f"{question}\n"


def new(chat: Chat) -> None:
    old = chat.session
    same = Settings(
        engine=old.engine,
        model=old.model,
        thinking=old.thinking,
        permissions=old.permissions,
        cwd=old.cwd,
    )
    settled = chat.preview_new(same)
    chat.leave()
    chat.composer.forget()
    chat.settings = same
    chat.open_new(settled)


def parent(chat: Chat) -> None:
    if chat.session.parent is None:
        raise OmniError("not_found", "This session was not spawned by another.")
    chat.open(chat.session.parent.session)


def release(chat: Chat) -> None:
    session = existing(chat)
    if chat.session.status == "paused":
        chat.link.call(Unpause(session=session))
    else:
        chat.link.call(ChangeQueue(session=session, release=True))


def _step(chat: Chat, request: Undo | Redo) -> None:
    for notice in chat.link.call(request).notices:
        chat.scrollback.remark(notice, "yellow")


def undo(chat: Chat, typed: str = "") -> None:
    if typed not in ("", "files"):
        raise OmniError("usage", "Usage: :undo [files]")
    if typed:
        _step_with_files(chat, Undo(session=existing(chat), files=True), "`:undo`")
    else:
        _step(chat, Undo(session=existing(chat)))


def slim(chat: Chat) -> None:
    applied = chat.link.call(ApplyPlan(target=Target(existing(chat)), plan="slim"))
    sizes = f"{short(applied.tokens_before)} → {short(applied.tokens_after)} tokens"
    chat.tip = f"{sizes}. :undo reverses it." if applied.changed else " ".join(applied.notices)


def redo(chat: Chat) -> None:
    _step_with_files(chat, Redo(session=existing(chat)), "`omni redo --no-files`")


def _step_with_files(chat: Chat, request: Undo | Redo, without_files: str) -> None:
    """Lists the files that would change and asks first, as the commands do."""
    planned = chat.link.call(replace(request, dry_run=True))
    carry_out = partial(_step, chat, replace(request, latest=planned.latest))
    if not (planned.files and planned.files.changes):
        carry_out()
        return
    files = planned.files
    chat.scrollback.remark(f"This changes {counted(len(files.changes), 'file')} in {files.root}:")
    chat.scrollback.add([row(f"  {each.kind:<8}  {each.path}") for each in files.changes], "note")
    chat.scrollback.remark(f"To keep the files as they are, answer n and use {without_files}.")
    confirm(chat, "Change the files?", carry_out)


def show_help(chat: Chat, typed: str = "") -> None:
    if typed:
        external.page(chat, "".join(f"{line}\n" for line in ("", *command_rows(COMMANDS))))
    else:
        chat.scrollback.add(help_rows(COMMANDS))


COMMANDS = {
    "ask": Command(run=ask, help="an aside, kept out of the context", argument="TEXT"),
    "attach": Command(
        run=attaching.attach, help="add a file to the message; alone, remove all", argument="[FILE]"
    ),
    **PANELS,
    "diff": Command(run=reports.diff, help="the uncommitted changes, with new files"),
    "status": Command(run=reports.status, help="the session, its settings and its account"),
    "usage": Command(run=reports.usage, help="tokens, cost and usage limits"),
    "copy": Command(run=sharing.copy, help="copy the last reply"),
    "export": Command(run=sharing.export, help="save the conversation", argument="[FILE]"),
    "plan": Command(
        run=external.edit_history,
        help="edit the history (for plan mode, Shift-Tab)",
        keys=("c-x", "h"),
        key_name="Ctrl-X H",
    ),
    "slim": Command(run=slim, help="mask old tool outputs, to save tokens"),
    "undo": Command(
        run=undo,
        help="take back the last turn or edit",
        argument="[files]",
        keys=("c-x", "u"),
        key_name="Ctrl-X U",
    ),
    "redo": Command(run=redo, help="bring it back"),
    "retract": Command(
        run=retract,
        help="stop the turn and take its prompt back",
        keys=("c-x", "z"),
        key_name="Ctrl-X Z",
    ),
    "retry": Command(
        run=lambda chat: chat.link.call(Retry(session=existing(chat))),
        help="go on with a stopped or failed turn",
        keys=("c-x", "r"),
        key_name="Ctrl-X R",
    ),
    "queue": Command(run=pickers.queue, help="edit or drop queued messages"),
    "jobs": Command(
        run=jobs.jobs, help="list background jobs; stop ID, or output ID", argument="[VERB ID]"
    ),
    "agents": Command(run=jobs.agents, help="open a sub-agent's steps"),
    "todos": Command(run=jobs.todos, help="the whole to-do list", keys=("c-t",), key_name="Ctrl-T"),
    "release": Command(
        run=release, help="send the held queue; unpause", keys=("c-x", "s"), key_name="Ctrl-X S"
    ),
    "pause": Command(
        run=lambda chat: chat.link.call(Pause(session=existing(chat))),
        help="queue all that is sent",
    ),
    "parent": Command(
        run=parent,
        help="go to the session that spawned this one",
        keys=("c-x", "p"),
        key_name="Ctrl-X P",
    ),
    "new": Command(
        run=new,
        help="start a session with the same settings",
        keys=("c-x", "n"),
        key_name="Ctrl-X N",
    ),
    "model": Command(run=settings.model, help="choose the model", argument="[NAME]"),
    "effort": Command(run=settings.effort, help="choose how hard it thinks", argument="[LEVEL]"),
    "rename": Command(run=settings.rename, help="name the session", argument="NAME"),
    "permissions": Command(
        run=settings.permissions, help="choose the mode; see what is allowed", argument="[MODE]"
    ),
    "set": Command(run=settings.change, help=", ".join(settings.NAMES), argument="NAME VALUE"),
    "history": Command(
        run=external.page_history,
        help="page through all messages",
        keys=("pageup",),
        key_name="PgUp",
    ),
    "details": Command(
        run=external.page_details,
        help="recent messages in full",
        keys=("c-o",),
        key_name="Ctrl-O",
    ),
    "recall": Command(
        run=pickers.recall,
        help="search earlier prompts",
        keys=("c-r",),
        key_name="Ctrl-R",
    ),
    "edit": Command(
        run=external.edit_input,
        help="write in your editor",
        keys=("c-g",),
        key_name="Ctrl-G",
    ),
    "help": Command(
        run=show_help,
        help="list the keys and commands",
        argument="[all]",
        keys=("f1",),
        key_name="?, F1",
    ),
    "quit": Command(
        run=lambda chat: get_app().exit(), help="leave; the turn goes on", key_name="Ctrl-D"
    ),
}

_SAME_NAME = "help model permissions rewind context diff status usage export copy rename effort new"
_OTHER_NAME = {
    "resume": "switch",
    "btw": "ask",
    "side": "ask",
    "tasks": "jobs",
    "ps": "jobs",
    "exit": "quit",
}
SLASH_COMMANDS = {
    **{f"/{name}": COMMANDS[name] for name in (*_SAME_NAME.split(), "todos", "quit")},
    **{f"/{name}": COMMANDS[own] for name, own in _OTHER_NAME.items()},
    "/plan": Command(run=lambda chat: settings.permissions(chat, "plan"), help="go to plan mode"),
}
"""These belong to a vendor's own interface, so the chat runs its own command of that meaning."""

BY_NAME = {COMMAND_PREFIX + name: command for name, command in COMMANDS.items()} | SLASH_COMMANDS
