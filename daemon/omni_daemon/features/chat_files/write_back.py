"""Turns on a chat file: they run in a temporary session, and are then written to the file."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import trio
from msgspec.structs import replace

from omni_daemon.features.caller import Caller
from omni_daemon.features.chat_files.chat_file import ChatFile
from omni_daemon.features.rm.rm import remove_session
from omni_daemon.features.sessions.settings import resolve_settings
from omni_daemon.history.pairing import paired
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.running_turn import RunningTurn
from omni_daemon.store import chain
from omni_daemon.store.writer import Transaction, Writer
from omni_daemon.system.errors import problem_of
from omni_protocol import paths
from omni_protocol.errors import OmniError, Problem
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.messages import Message, Opaque, Thinking
from omni_protocol.outcomes import combined
from omni_protocol.requests.send import Accepted
from omni_protocol.settings import Settings
from omni_protocol.views import Outcome


@dataclass(kw_only=True)
class WriteBack:
    """Writes a turn or a replay to the chat file. It goes on if the client hangs up."""

    daemon: Daemon
    file: ChatFile
    start: Sequence[Message]
    """The messages that the session begins with."""
    kept: Sequence[Message] = ()
    """The later messages that no new turn made, which are written as they are given here."""
    replaces: Mapping[str, str] = field(default_factory=dict)
    """See `ChatFile.write`."""
    session_id: str = ""
    done: trio.Event = field(default_factory=trio.Event)
    backup: Path | None = None
    problem: Problem | None = None

    async def run(self, turn: RunningTurn | None) -> None:
        try:
            outcome = await self._whole_outcome(turn)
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

    async def _whole_outcome(self, turn: RunningTurn | None) -> Outcome | None:
        """Returns None if a replay is left unfinished."""
        so_far = None
        while turn and (outcome := await turn.wait()):
            so_far = combined(so_far, outcome)
            if outcome.status != "idle" or not self.daemon.record(self.session_id).session.replay:
                return so_far
            following = self.daemon.turn_of(self.session_id)
            turn = None if following is turn else following
        return None

    async def _write(self) -> Path | None:
        head, known = self.daemon.record(self.session_id).head, self.start
        links = await self.daemon.database.read(lambda db: chain.entries_from(db, head, len(known)))
        kept = {message.id: message for message in self.kept}
        stored = (link.entry for link in links if isinstance(link.entry, Message))
        added = [kept.get(message.id) or _portable(message) for message in stored]
        messages = [*known, *paired([message for message in added if message.parts])[0]]
        backups = Path(paths.backup_folder())
        return await trio.to_thread.run_sync(self.file.write, messages, backups, self.replaces)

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


async def start_in_file(
    daemon: Daemon,
    caller: Caller,
    write_back: WriteBack,
    asked: Settings,
    begin: Callable[[Writer], Accepted],
    *,
    follow: bool,
) -> Accepted:
    """Makes the file's temporary session, in which `begin` starts a turn or a replay."""
    file = write_back.file
    file.require_writable()
    asked = replace(
        asked, permissions=asked.permissions or "read-only", system=asked.system or file.system
    )
    resolved = resolve_settings(daemon, caller, asked, None)

    def accept(transaction: Transaction) -> Accepted:
        writer = transaction.create(
            resolved.session, resolved.system, caller.client, summary=str(file.path)
        )
        writer.session.title = file.path.name
        writer.extend(chain.add_entries(writer.db, write_back.start))
        return begin(writer)

    accepted = await daemon.transact(accept, follower=caller.listener if follow else None)
    accepted.notices += [*resolved.notices, *file.warnings()]
    session_id = write_back.session_id = accepted.session.id
    daemon.write_backs[session_id] = write_back.wait
    caller.on_disconnect.callback(daemon.write_backs.pop, session_id, None)
    daemon.nursery.start_soon(write_back.run, daemon.turn_of(session_id))
    return accepted
