import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio
from msgspec import Struct, field
from msgspec.structs import replace

from omni_daemon.faults import problem_of
from omni_daemon.formats.chat_file import ChatFile
from omni_daemon.history.pairing import paired
from omni_daemon.operations import operation
from omni_daemon.operations.caller import Caller
from omni_daemon.operations.prompts import deliver, make_prompt
from omni_daemon.operations.removal import remove_session
from omni_daemon.operations.sessions import shape_for
from omni_daemon.running.service import Service
from omni_daemon.running.turn import Turn
from omni_daemon.store import chain
from omni_daemon.store.writer import Transaction, Writer
from omni_protocol import paths
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message, Opaque, Thinking
from omni_protocol.requests.chat_files import AwaitFile, SendToFile
from omni_protocol.requests.turns import Accepted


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
async def send_to_file(service: Service, caller: Caller, request: SendToFile) -> Accepted:
    # Literal, because what an engine made of `/command` or `@file` could not be saved.
    prompt = make_prompt(request.text, request.attachments, literal=True)
    env = caller.required_env(service, None)
    file = await read_chat_file(caller, request.file)
    file.require_writable()
    asked = request.settings
    asked = replace(
        asked, permissions=asked.permissions or "read-only", system=asked.system or file.system
    )
    shape = shape_for(service, caller, asked, None)

    def create(transaction: Transaction) -> Writer:
        writer = transaction.create(shape.session, shape.system, caller.client, str(file.path))
        writer.session.title = file.path.name
        writer.extend([chain.add_entry(writer.db, message) for message in file.messages])
        return writer

    accepted = await deliver(
        service,
        caller,
        create,
        prompt,
        env,
        request.follow,
        make_current=False,
        timeout=request.timeout,
    )
    accepted.notices += [*shape.notices, *file.warnings()]
    session_id = accepted.session.id
    turn = service.runner(session_id).turn
    assert turn, "a new session has nothing to queue behind"
    _write_backs[session_id] = state = _WriteBack()
    caller.on_leaving.callback(_write_backs.pop, session_id, None)
    service.nursery.start_soon(_write_back, service, session_id, turn, file, state)
    return accepted


async def _write_back(
    service: Service, session_id: str, turn: Turn, file: ChatFile, state: _WriteBack
) -> None:
    await turn.finished.wait()
    try:
        if not turn.outcome or turn.outcome.status != "idle":
            raise OmniError("conflict", f"The turn did not finish, so {file.path} is as it was.")
        head = service.record(session_id).head
        links = await service.database.read(
            lambda db: chain.links_from(db, head, len(file.messages))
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
        if not turn.outcome.files:
            with suppress(OmniError):  # Someone has begun to use it.
                await remove_session(service, session_id)
    state.done.set()


def _portable(message: Message) -> Message:
    """Without what is valid only behind this engine's own system prompt."""
    parts = tuple(part for part in message.parts if not isinstance(part, Thinking | Opaque))
    return replace(message, parts=parts)


@operation
async def await_file(service: Service, caller: Caller, request: AwaitFile) -> str | None:
    if (state := _write_backs.get(request.session)) is None:
        raise OmniError("not_found", f"Session {request.session} is not continuing a chat file.")
    await state.done.wait()
    if state.problem:
        raise OmniError.of(state.problem)
    return str(state.backup) if state.backup else None
