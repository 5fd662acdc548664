"""The chat's commands. They begin with `:`, because slash commands belong to the engines."""

import asyncio
import os
import re
import shlex
from collections.abc import Coroutine
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from hashlib import sha256

import msgspec
from msgspec.structs import asdict, replace
from prompt_toolkit.application import get_app

from omni_client.chat import external, pickers
from omni_client.chat.command import Command
from omni_client.chat.confirm import ask_to_trust, confirm
from omni_client.chat.external import existing
from omni_client.chat.link import call_apart
from omni_client.chat.panels.commands import PANELS
from omni_client.chat.rows import row, width
from omni_client.chat.state import COMMAND_PREFIX, Chat
from omni_client.interact import inputs
from omni_client.render.size_bars import short
from omni_client.render.words import counted, parse_engine
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.requests.ask import Ask
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.jobs import ListJobs, StopJob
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
    # With this idempotency key, Enter after a lost connection does not send the message twice.
    key = sha256(f"{composer.nonce}{session}{text}".encode(errors="replace")).hexdigest()
    chat.link.call(
        Send(
            text=text,
            session=session,
            attachments=tuple(composer.attachments),
            key=key,
            is_draft=True,
        )
    )
    composer.sent()


def interrupt(chat: Chat) -> None:
    chat.activity = "Stopping"
    _in_background(chat, call_apart(Interrupt(session=existing(chat), turn=chat.session.turn)))


def retract(chat: Chat) -> None:
    chat.save_draft()
    _in_background(chat, call_apart(Interrupt(session=existing(chat), retract=True)))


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
        settled = chat.preview_new(settings)
        chat.session, chat.settings = settled.session, settings
    chat.announce(settled)


def toggle_edits(chat: Chat) -> None:
    change_setting(chat, f"permissions {'edits' if chat.session.permissions == 'ask' else 'ask'}")


def new(chat: Chat) -> None:
    old = chat.session
    settings = Settings(
        engine=old.engine,
        model=old.model,
        thinking=old.thinking,
        permissions=old.permissions,
        cwd=old.cwd,
    )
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
        chat.link.call(Unpause(session=session))
    else:
        chat.link.call(ChangeQueue(session=session, release=True))


def jobs(chat: Chat, typed: str = "") -> None:
    match typed.split():
        case []:
            _list_jobs(chat)
        case ["stop", job_id]:
            _in_background(chat, call_apart(StopJob(session=existing(chat), id=job_id)))
        case _:
            raise OmniError("usage", "Usage: :jobs [stop ID]")


def _list_jobs(chat: Chat) -> None:
    running = chat.link.call(ListJobs(session=chat.session.id)) if chat.session.id else []
    if not running:
        chat.scrollback.remark("No job is running.")
        return
    chat.scrollback.remark(f"{counted(len(running), 'job')}. `:jobs stop ID` ends one.")
    rows = [
        row((f"  {job.id}  ", "cyan"), f"{job.kind:<9}", first_line(job.description, width()))
        for job in running
    ]
    chat.scrollback.add(rows, "note")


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
    confirm(chat, f"Change the files? {without_files} leaves them.", carry_out)


def show_help(chat: Chat) -> None:
    entries = [
        (f":{name} {command.argument}", command.key_name, command.help)
        for name, command in COMMANDS.items()
    ] + [(key, "", text) for key, text in _KEYS]
    rows = [row((f"{a:<18}", "cyan"), (f"{b:<10}", "cyan"), text) for a, b, text in entries]
    chat.scrollback.add(rows)


_KEYS = (
    ("Enter", "send, or queue during a turn"),
    ("Alt-Enter, Ctrl-J", "new line (\\ then Enter too)"),
    ("Esc", "interrupt the turn"),
    ("↑ ↓", "earlier prompts; ↑ first edits a queued one"),
    ("Tab", "complete a command or path; go to a request"),
    ("Shift-Tab", "allow edits without asking, or ask again"),
    ("Shift-← →", "step between the versions of a message"),
    ("Ctrl-C", "clear the input (Ctrl-_ brings it back)"),
    ("/command", "goes to the engine as it is"),
)

COMMANDS = {
    "ask": Command(run=ask, help="an aside, kept out of the context", argument="TEXT"),
    "attach": Command(
        run=attach, help="add a file to the message; alone, remove all", argument="[FILE]"
    ),
    **PANELS,
    "plan": Command(
        run=external.edit_history, help="edit the history", keys=("c-x", "h"), key_name="Ctrl-X H"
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
    "jobs": Command(run=jobs, help="list background jobs, or stop one", argument="[stop ID]"),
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
    "set": Command(run=change_setting, help=", ".join(_SETTINGS), argument="NAME VALUE"),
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
    "help": Command(run=show_help, help="this list", keys=("f1",), key_name="?, F1"),
    "quit": Command(
        run=lambda chat: get_app().exit(), help="leave; the turn goes on", key_name="Ctrl-D"
    ),
}
