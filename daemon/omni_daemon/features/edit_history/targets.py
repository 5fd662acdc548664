"""The two things that a plan can edit: a session's history and a chat file."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import apsw
from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.engines.tool_work import work_of
from omni_daemon.engines.written_files import files_written
from omni_daemon.features.caller import Caller
from omni_daemon.features.chat_files.chat_file import ChatFile
from omni_daemon.features.chat_files.send_to_file import read_chat_file
from omni_daemon.features.lookup import find_session
from omni_daemon.history import omissions, plan, plan_text
from omni_daemon.history.outline import (
    Row,
    context_tokens,
    message_of,
    messages_in,
    row_of,
    unsent_reasoning,
)
from omni_daemon.history.plan import Sources
from omni_daemon.history.ranges import parse_range
from omni_daemon.history.rewritten import Rewritten
from omni_daemon.history.slim_pass import Slimmer
from omni_daemon.history.steps import Parsed
from omni_daemon.history.tokens import Scale
from omni_daemon.history.turns import Turn
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.sizes import scale_of
from omni_daemon.store import chain, file_effects, revision_refs, sessions
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_daemon.system.config import Config
from omni_protocol.errors import OmniError
from omni_protocol.messages import Entry, Message
from omni_protocol.requests.edit_history import Target

T = TypeVar("T")
# A plan may mix the messages of a chat file with stored ones, so their keys must differ.
_FILE_KEYS = 2**63


class Size(Struct):
    tokens: int
    unsent_reasoning: int
    """This is not among the `tokens`."""


class Subject(Struct, kw_only=True):
    """A history that a plan can edit, whether it is a session's or a chat file's."""

    target: Target
    """It names the history, and holds its current version."""
    rows: list[Row]
    load: Callable[[Row], Entry]
    rows_at: Callable[[str], int | None]
    """Gives how many rows a version had, or None if the history has done more than grow since."""
    changed_files: Callable[[Message], bool | None]
    """Tells whether a message's turn changed files, or None if that is not known."""
    sources: Sources
    cwd: str | None = None
    scale: Callable[[], Scale] = Scale
    """Gives the way in which its model counts tokens."""

    def message(self, row: Row) -> Message:
        return message_of(row, self.load)

    def size(self, edited: Rewritten | None = None) -> Size:
        """Estimates the size of its context, or of the one that an edit leaves."""
        rows, load = (edited.rows, edited.load) if edited else (self.rows, self.load)
        scale = self.scale()
        try:
            unsent = unsent_reasoning(rows, load, scale)
        except apsw.CorruptError:  # A plan is the way to drop a damaged message.
            unsent = 0
        return Size(context_tokens(rows, scale) - unsent, unsent)

    def slimmer(self) -> Slimmer:
        return Slimmer(describe=work_of, scale=self.scale(), in_place=self.target.file is not None)

    def files_of(self, turn: Turn) -> list[str]:
        replies = (row for row in turn.rows if row.kind == "assistant" and row.calls)
        return files_written(map(self.message, replies), self.cwd)

    def pinned(self, text: str, asked: Target) -> Target:
        """Returns the target with the version and the range that the plan was made for."""
        version, span = plan_text.made_for(text)
        version = asked.version or version or self.target.version
        return replace(self.target, version=version, range=asked.range or span)

    def parse(self, text: str, asked: Target) -> Parsed:
        """Parses a plan. Messages that arrived after the plan was made are kept."""
        target = self.pinned(text, asked)
        known = self.rows_at(target.version or "")
        if known is None:
            raise OmniError(
                "conflict",
                "The history was changed after this plan was made, so the plan was not applied.",
                "Edit it afresh. To force a saved plan, delete its `Made for history` line.",
            )
        messages, count = messages_in(self.rows), len(messages_in(self.rows[:known]))
        scope = parse_range(target.range, count) if target.range else range(count)
        parsed = plan.parse(text, self.rows, scope, self.sources)
        omissions.refuse_accidental_drops(parsed, messages, was_offered=asked.version is not None)
        if arrived := len(messages) - count:
            parsed.notices.append(f"Messages that arrived meanwhile are kept: {arrived}.")
        return parsed


def _sources(db: Db, own: StoredSession | None) -> Sources:
    @cache
    def messages_of(reference: str) -> list[Row]:
        name, revision = revision_refs.split(db, reference)
        record = own if own and name == "." else sessions.find(db, name)
        return messages_in(chain.outline(db, revision_refs.as_of(db, record, revision).head))

    return messages_of


def of_session(db: Db, config: Config, record: StoredSession) -> Subject:
    def rows_at(version: str) -> int | None:
        depth, _, _ = version.partition("n")
        if not depth.isdecimal() or len(depth) > 18:
            return None
        node = chain.at_depth(db, record.head, int(depth))
        return int(depth) if version == f"{depth}n{node.id if node else 0}" else None

    def changed_files(message: Message) -> bool | None:
        found = file_effects.of_message(db, message.id)
        return None if not found or found[0].steps is None else bool(found[0].steps)

    def scale() -> Scale:
        try:
            return scale_of(db, config, record)
        except apsw.CorruptError:  # A plan is the way to drop a damaged message.
            return Scale()

    rows = chain.outline(db, record.head)
    target = Target(session=record.session.id, version=f"{len(rows)}n{record.head or 0}")
    return Subject(
        target=target,
        rows=rows,
        load=lambda row: chain.get_entry(db, row.key),
        rows_at=rows_at,
        changed_files=changed_files,
        sources=_sources(db, record),
        cwd=record.session.cwd,
        scale=scale,
    )


def of_file(db: Db, file: ChatFile) -> Subject:
    def load(row: Row) -> Entry:
        is_picked = row.key < _FILE_KEYS
        return chain.get_entry(db, row.key) if is_picked else file.messages[row.key - _FILE_KEYS]

    rows = [row_of(message, key) for key, message in enumerate(file.messages, _FILE_KEYS)]
    return Subject(
        target=Target(file=str(file.path), version=file.version),
        rows=rows,
        load=load,
        rows_at=lambda version: len(rows) if version == file.version else None,
        changed_files=lambda message: None,
        sources=_sources(db, None),
    )


async def existing_file(caller: Caller, name: str) -> ChatFile:
    file = await read_chat_file(caller, name)
    if not file.exists:
        hint = f"Check the path, or start it with `omni -F {name} -m TEXT`."
        raise OmniError("not_found", f"There is no file {name}.", hint)
    return file


async def inspect(
    daemon: Daemon, caller: Caller, target: Target, look: Callable[[Subject], T]
) -> T:
    """Loads the target and runs `look` on it in a thread."""
    if target.file is not None:
        file = await existing_file(caller, target.file)
        return await daemon.database.read(lambda db: look(of_file(db, file)))
    record = find_session(daemon, caller, target.session)
    config = daemon.config.last_good()
    return await daemon.database.read(lambda db: look(of_session(db, config, record)))
