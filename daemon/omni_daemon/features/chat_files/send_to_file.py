import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from msgspec import Struct, field
from msgspec.structs import replace

from omni_daemon.features.caller import Caller
from omni_daemon.features.chat_files.chat_file import ChatFile
from omni_daemon.features.registry import operation
from omni_daemon.features.rm.rm import remove_session
from omni_daemon.features.send.submit import deliver, make_prompt
from omni_daemon.features.sessions.settings import resolve_settings
from omni_daemon.history.pairing import paired
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.session import RunningTurn
from omni_daemon.store import chain
from omni_daemon.store.writer import Transaction, Writer
from omni_daemon.system.errors import problem_of
from omni_protocol import paths
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message, Opaque, Thinking
from omni_protocol.requests.send import Accepted
from omni_protocol.requests.send_to_file import AwaitFile, SendToFile


class _WriteBack(Struct):
    done: trio.Event = field(default_factory=trio.Event)
    backup: Path | None = None
    problem: Problem | None = None


_write_backs: dict[str, _WriteBack] = {}


async def read_chat_file(caller: Caller, name: str) -> ChatFile:
    path = Path(os.path.join(caller.cwd or "", name))
    if not path.is_absolute():
        raise OmniError("usage", f"{name} is a relative path.", "Give an absolute one.")
    return await trio.to_thread.run_sync(ChatFile.read, path)


@operation
async def send_to_file(daemon: Daemon, caller: Caller, request: SendToFile) -> Accepted:
    # Literal, because what an engine made of `/command` or `@file` could not be saved.
    prompt = make_prompt(request.text, request.attachments, literal=True)
    env = caller.required_env(daemon, None)
    file = await read_chat_file(caller, request.file)
    file.require_writable()
    asked = request.settings
    asked = replace(
        asked, permissions=asked.permissions or "read-only", system=asked.system or file.system
    )
    resolved = resolve_settings(daemon, caller, asked, None)

    def create(transaction: Transaction) -> Writer:
        writer = transaction.create(
            resolved.session, resolved.system, caller.client, str(file.path)
        )
        writer.session.title = file.path.name
        writer.extend([chain.add_entry(writer.db, message) for message in file.messages])
        return writer

    accepted = await deliver(
        daemon,
        caller,
        create,
        prompt,
        env,
        request.follow,
        make_current=False,
        timeout=request.timeout,
    )
    accepted.notices += [*resolved.notices, *file.warnings()]
    session_id = accepted.session.id
    turn = daemon.turn_of(session_id)
    assert turn, "a new session has nothing to queue behind"
    _write_backs[session_id] = state = _WriteBack()
    caller.on_leaving.callback(_write_backs.pop, session_id, None)
    daemon.nursery.start_soon(_write_back, daemon, session_id, turn, file, state)
    return accepted


async def _write_back(
    daemon: Daemon, session_id: str, turn: RunningTurn, file: ChatFile, state: _WriteBack
) -> None:
    outcome = await turn.wait()
    try:
        if not outcome or outcome.status != "idle":
            raise OmniError("conflict", f"The turn did not finish, so {file.path} is as it was.")
        head = daemon.record(session_id).head
        links = await daemon.database.read(
            lambda db: chain.entries_from(db, head, len(file.messages))
        )
        added = [_portable(link.entry) for link in links if isinstance(link.entry, Message)]
        messages = [*file.messages, *paired([message for message in added if message.parts])[0]]
        write = partial(file.write, messages, Path(paths.backup_folder()))
        state.backup = await trio.to_thread.run_sync(write)
    except Exception as error:
        hint = f"The conversation is kept as a session: `omni show {session_id}`."
        state.problem = replace(problem_of(error), hint=hint)
    else:
        # A turn that changed files keeps its session, whose snapshots can take them back.
        if not outcome.files:
            with suppress(OmniError):  # Someone has begun to use it.
                await remove_session(daemon, session_id)
    state.done.set()


def _portable(message: Message) -> Message:
    """Without what is valid only behind this engine's own system prompt."""
    parts = tuple(part for part in message.parts if not isinstance(part, Thinking | Opaque))
    return replace(message, parts=parts)


@operation
async def await_file(daemon: Daemon, caller: Caller, request: AwaitFile) -> str | None:
    if (state := _write_backs.get(request.session)) is None:
        raise OmniError("not_found", f"Session {request.session} is not continuing a chat file.")
    await state.done.wait()
    if state.problem:
        raise OmniError.of(state.problem)
    return str(state.backup) if state.backup else None
