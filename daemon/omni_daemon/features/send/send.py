"""`omni send`: sending a prompt to an existing session, or to a new one."""

import re

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import (
    make_current,
)
from omni_daemon.features.registry import operation
from omni_daemon.features.send.submit import earlier_answer, make_prompt, submit
from omni_daemon.features.sessions.recipient import addressee
from omni_daemon.features.sessions.recipient import recipient as recipient
from omni_daemon.features.sessions.trust import require_trust
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.settings import Resolved
from omni_daemon.store import chain, drafts, steers, turns
from omni_daemon.store.effects import RunCommand, UseEnvironment
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, ShellRun, first_line, new_message_id, shell_message
from omni_protocol.requests.send import Accepted, RunShell, Send

_COMMAND = re.compile(r"\s*/[\w:.-]+(\s|$)")
# Linux takes no argument of over 128 KiB.
_COMMAND_BYTES = 100_000
_SHELL_SECONDS = 600


def _open(
    transaction: Transaction, caller: Caller, target: StoredSession | Resolved, *, is_draft: bool
) -> Writer:
    if isinstance(target, Resolved):
        writer = transaction.create(target.session, target.system, caller.client)
    else:
        writer = transaction.open(target.session.id)
        if is_draft:
            writer.set_draft("", by=caller.terminal or "")
    make_current(caller, writer)
    return writer


@operation
async def send(daemon: Daemon, caller: Caller, request: Send) -> Accepted:
    if earlier := earlier_answer(daemon.database.reader, request.key):
        return earlier
    if request.now and request.steer:
        raise OmniError("usage", "--now and --steer exclude each other.", "Give one of them.")
    typed = make_prompt(request.text, request.attachments, literal=request.literal)
    daemon.config.get()  # A broken config.toml is refused before anything is stored.
    target = addressee(daemon, caller, request)
    env = caller.env_for(daemon, target.session.id or None)
    notices = target.notices if isinstance(target, Resolved) else []
    if request.now and not isinstance(target, Resolved):
        require_trust(daemon, caller, target.session, env)
        await daemon.session(target.session.id).interrupt()

    def accept(transaction: Transaction) -> Accepted:
        # A repeat on another connection may have been stored since the check above.
        if earlier := earlier_answer(transaction.db, request.key):
            return earlier
        writer = _open(transaction, caller, target, is_draft=request.is_draft)
        prompt = _with_drafts_attachments(writer, request, typed) if request.is_draft else typed
        accepted = submit(
            daemon, caller, writer, prompt, env=env, timeout=request.timeout, key=request.key
        )
        if request.steer and accepted.queued and writer.record.in_turn and not _is_command(prompt):
            steers.mark(writer, prompt.id)
            accepted.is_steer = True
        return accepted

    accepted = await daemon.transact(accept, follower=caller.listener if request.follow else None)
    if accepted.is_steer and (turn := daemon.turn_of(accepted.session.id)):
        turn.offer_steers()
    accepted.notices += notices
    return accepted


def _with_drafts_attachments(writer: Writer, request: Send, prompt: Message) -> Message:
    if not (stored := drafts.attachments(writer.db, writer.id)):
        return prompt
    writer.change_draft_attachments(keep=0)
    return make_prompt(request.text, (*stored, *request.attachments), literal=request.literal)


def _is_command(prompt: Message) -> bool:
    """An engine acts on a `/command` only between turns, so it waits in the queue."""
    return not prompt.literal and bool(_COMMAND.match(prompt.own_text))


@operation
async def run_shell(daemon: Daemon, caller: Caller, request: RunShell) -> Accepted:
    command = request.command.strip()
    if not command or "\0" in command or len(command.encode()) > _COMMAND_BYTES:
        hint = f"Give up to {_COMMAND_BYTES:,} bytes of text. Put anything longer in a script."
        raise OmniError("usage", "That cannot be a shell command.", hint)
    target = addressee(daemon, caller, request)
    env = caller.required_env(daemon, target.session.id or None)
    prompt = shell_message(ShellRun(command, ""), new_message_id())
    seconds = _SHELL_SECONDS if request.timeout is None else request.timeout

    def accept(transaction: Transaction) -> Accepted:
        writer = _open(transaction, caller, target, is_draft=request.is_draft)
        writer.record.require_no_turn()
        writer.begin_revision("turn", first_line(f"!{command}"), caller.client, prompt.id)
        writer.effects += [
            UseEnvironment(message_id=prompt.id, env=env),
            RunCommand(command=command, seconds=seconds),
        ]
        turns.mark_running(writer, prompt, chain.context_key(writer.db, writer.record.head))
        notices = target.notices if isinstance(target, Resolved) else []
        return Accepted(session=writer.session, message=prompt.id, queued=False, notices=notices)

    return await daemon.transact(accept, follower=caller.listener if request.follow else None)
