"""`omni -F FILE`: continuing a chat file in a temporary session, and writing the reply back."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio
from msgspec.structs import replace

from omni_daemon.features.caller import Caller
from omni_daemon.features.chat_files.chat_file import ChatFile
from omni_daemon.features.registry import operation
from omni_daemon.features.rm.rm import remove_session
from omni_daemon.features.send.submit import make_prompt, submit
from omni_daemon.features.sessions.settings import resolve_settings
from omni_daemon.history.pairing import paired
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.session import RunningTurn
from omni_daemon.store import chain
from omni_daemon.store.writer import Transaction
from omni_daemon.system.errors import problem_of
from omni_protocol import paths
from omni_protocol.errors import OmniError, Problem
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.messages import Message, Opaque, Thinking
from omni_protocol.requests.send import Accepted
from omni_protocol.requests.send_to_file import AwaitFile, SendToFile


async def read_chat_file(caller: Caller, name: str) -> ChatFile:
    path = Path(os.path.join(caller.cwd or "", name))
    if not path.is_absolute():
        raise OmniError("usage", f"{name} is a relative path.", "Give an absolute one.")
    return await trio.to_thread.run_sync(ChatFile.read, path)


@operation
async def send_to_file(daemon: Daemon, caller: Caller, request: SendToFile) -> Accepted:
    # The prompt is literal, because the file could not hold the effect of a `/command` or `@file`.
    prompt = make_prompt(request.text, request.attachments, literal=True)
    env = caller.required_env(daemon, None)
    file = await read_chat_file(caller, request.file)
    file.require_writable()
    asked = request.settings
    asked = replace(
        asked, permissions=asked.permissions or "read-only", system=asked.system or file.system
    )
    resolved = resolve_settings(daemon, caller, asked, None)

    def accept(transaction: Transaction) -> Accepted:
        writer = transaction.create(
            resolved.session, resolved.system, caller.client, summary=str(file.path)
        )
        writer.session.title = file.path.name
        writer.extend([chain.add_entry(writer.db, message) for message in file.messages])
        return submit(daemon, caller, writer, prompt, env=env, timeout=request.timeout)

    accepted = await daemon.transact(accept, follower=caller.listener if request.follow else None)
    accepted.notices += [*resolved.notices, *file.warnings()]
    session_id = accepted.session.id
    turn = daemon.turn_of(session_id)
    assert turn, "a new session has nothing to queue behind"
    write_back = _WriteBack(daemon=daemon, session_id=session_id, file=file)
    daemon.write_backs[session_id] = write_back.wait
    caller.on_disconnect.callback(daemon.write_backs.pop, session_id, None)
    daemon.nursery.start_soon(write_back.run, turn)
    return accepted


@dataclass(kw_only=True)
class _WriteBack:
    """Adds a turn's messages to the chat file. It goes on if the client hangs up."""

    daemon: Daemon
    session_id: str
    file: ChatFile
    done: trio.Event = field(default_factory=trio.Event)
    backup: Path | None = None
    problem: Problem | None = None

    async def run(self, turn: RunningTurn) -> None:
        outcome = await turn.wait()
        try:
            if not outcome or outcome.status != "idle":
                message = f"The turn did not finish, so {self.file.path} is as it was."
                raise OmniError("conflict", message)
            self.backup = await self._write()
        except Exception as error:
            show = Suggestion("show", self.session_id)
            hint = Hint("The conversation is kept as a session: ", show, ".")
            self.problem = problem_of(error).with_hint(hint)
        else:
            # If the turn changed files, the session stays, because its snapshots can undo that.
            if not outcome.files:
                with suppress(OmniError):  # Someone has begun to use the session.
                    await remove_session(self.daemon, self.session_id)
        self.done.set()

    async def _write(self) -> Path | None:
        head, known = self.daemon.record(self.session_id).head, self.file.messages
        links = await self.daemon.database.read(lambda db: chain.entries_from(db, head, len(known)))
        added = [_portable(link.entry) for link in links if isinstance(link.entry, Message)]
        messages = [*known, *paired([message for message in added if message.parts])[0]]
        return await trio.to_thread.run_sync(self.file.write, messages, Path(paths.backup_folder()))

    async def wait(self) -> str | None:
        """Returns the path of the file's backup, or raises what went wrong."""
        await self.done.wait()
        if self.problem:
            raise OmniError.of(self.problem)
        return str(self.backup) if self.backup else None


def _portable(message: Message) -> Message:
    """Drops reasoning and opaque parts, which are valid only with this engine's system prompt."""
    parts = tuple(part for part in message.parts if not isinstance(part, Thinking | Opaque))
    return replace(message, parts=parts)


@operation
async def await_file(daemon: Daemon, caller: Caller, request: AwaitFile) -> str | None:
    if (wait := daemon.write_backs.get(request.session)) is None:
        raise OmniError("not_found", f"Session {request.session} is not continuing a chat file.")
    return await wait()
