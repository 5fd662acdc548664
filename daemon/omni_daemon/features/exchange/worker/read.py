"""Reading a file of any format into entries that are ready to store. This runs in the worker."""

import time
from collections.abc import Iterator, MutableSequence
from pathlib import Path

from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.engines.claude.expansions import move_mentions_in
from omni_daemon.features.exchange.compare import digests_of
from omni_daemon.features.exchange.worker import messages_file
from omni_daemon.features.exchange.worker.charges import charges_of
from omni_daemon.features.exchange.worker.jobs import Reading
from omni_daemon.features.redact.imports import redact_imported
from omni_daemon.formats import omni
from omni_daemon.history.conversation import TITLE_WIDTH, Conversation, stable_id, title_from
from omni_daemon.history.instructions import has_system_prompt, without_instructions
from omni_daemon.history.pairing import unanswered
from omni_daemon.history.visible import visible, visible_message
from omni_daemon.store import loans, native_copies
from omni_daemon.store.chain import Packed, pack
from omni_daemon.store.database import Db
from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.messages import Compaction, Entry, Message, Thinking, ToolCall, first_line

# The daemon stores one batch in one transaction, for which other sessions' writes wait.
_BATCH_BYTES = limits.MIB


class Reader:
    def __init__(self, db: Db) -> None:
        self._db = db
        self._entries: MutableSequence[Entry] = []
        self._intact = 0
        self._keeps_instructions = False
        self._unanswered: set[tuple[str, str]] = set()
        """The message's and the call's id, for each call that has no result in the file."""

    def read(self, path: Path, kind: str | None) -> Reading | None:
        self._entries = []
        if (found := _parse(path, kind)) is None:
            return None
        self._entries = found.entries
        # The user's own sessions keep them where that lets the provider's cache hit again.
        is_from_open = any(Path(loan.file) == path for loan in loans.all_loans(self._db))
        is_copy = is_from_open or native_copies.origin_at(self._db, path) is not None
        is_own = kind is not None
        self._keeps_instructions = is_copy or (is_own and has_system_prompt(found.entries))
        # In omni's own export, a result is missing only if somebody has removed it.
        calls = () if isinstance(found, omni.Bundle) else unanswered(_messages(found))
        self._unanswered = {(caller.id, call_id) for caller, call_id, _ in calls}
        reading = _of_bundle(found) if isinstance(found, omni.Bundle) else _of_conversation(found)
        if reading:
            reading.charges = charges_of(found, path, reading.about)
            self._intact = redact_imported(self._db, reading, self._entries)
        return reading

    def fetch(self, indexes: list[int]) -> list[Packed]:
        batch, size = [], 0
        for index in indexes:
            entry = _as_literal(_with_calls_marked(self._entries[index], self._unanswered))
            batch.append(pack(entry if self._keeps_instructions else without_instructions(entry)))
            batch[-1].row.intact = int(index < self._intact)
            if (size := size + len(batch[-1].body)) > _BATCH_BYTES:
                break
        return batch


def _parse(path: Path, kind: str | None) -> Conversation | omni.Bundle | None:
    if kind and path.parent.is_file():  # The session is in a database.
        return registry.adapter_for(kind).read(path)
    if path.stat().st_size > limits.FILE_BYTES:
        raise OmniError("too_large", f"{path} is over {limits.FILE_BYTES // limits.MIB} MiB.")
    # Claude Code's files are the least distinctive, so it is asked last.
    for adapter in [registry.adapter_for(kind)] if kind else reversed(registry.all_adapters()):
        if conversation := adapter.read(path):
            conversation.warnings += _undecodable(path)
            return conversation
    return None if kind else messages_file.read(path)


def _undecodable(path: Path) -> list[str]:
    """Warns of invalid UTF-8 in an engine's file, which is still read as the engine would."""
    if path.suffix == ".zst":
        return []  # A checksum guards a compressed file.
    try:
        with open(path, encoding="utf-8", newline="") as file:
            while file.read(limits.MIB):
                pass
    except UnicodeDecodeError:
        return [f"{path.name} has bytes that are not UTF-8. Each became \ufffd."]
    return []


def _messages(found: Conversation) -> Iterator[Message]:
    return (entry for entry in found.entries if isinstance(entry, Message))


def key_of(found: Conversation) -> str:
    # Some files have no id and some generated ones share an id, so the first message counts too.
    first = next((message.id for message in _messages(found)), None)
    return stable_id(found.engine, found.source_id, first)


def _of_conversation(found: Conversation) -> Reading | None:
    if not any(_messages(found)):
        return None
    opening = title_from(map(without_instructions, found.entries))
    now = time.time()
    times = [message.time for message in _messages(found) if 0 < message.time <= now] or [now]
    about = omni.About(
        title=first_line(found.title or opening, TITLE_WIDTH),
        engine=found.engine,
        model=found.model,
        answered_by=found.model,
        cwd=found.cwd,
        system=found.system,
        created=min(times),
        updated=max(times),
    )
    return Reading(
        key=key_of(found),
        about=about,
        digests=digests_of(found.entries),
        has_ids=found.engine is not None,
        skipped=+found.skipped,
        warnings=found.warnings,
    )


def _of_bundle(bundle: omni.Bundle) -> Reading:
    """Reads an omni export. Anybody may have written it, so hidden content is dropped."""
    about, log, entries = bundle.session, bundle.log, bundle.entries
    digests = digests_of(entries)
    about.queue = [replace(message, role="user", literal=True) for message in about.queue]
    key = stable_id(about, log, digests)
    about.queue = [visible_message(message) for message in about.queue]
    move_mentions_in(entries)
    entries[:] = map(visible, entries)
    # Reasoning has lost its signature, so it is shown and no longer sent.
    reasoned = {index for index, entry in enumerate(entries) if _has_reasoning(entry)}
    for revision in log.revisions:
        revision.adds = [(index, was and index not in reasoned) for index, was in revision.adds]
    return Reading(key=key, about=about, digests=digests, log=log)


def _has_reasoning(entry: Entry) -> bool:
    if isinstance(entry, Compaction):
        return any(map(_has_reasoning, entry.replacement))
    return isinstance(entry, Message) and any(isinstance(part, Thinking) for part in entry.parts)


def _with_calls_marked(entry: Entry, calls: set[tuple[str, str]]) -> Entry:
    """Marks these calls as interrupted. No result is stored, since the file may yet get one."""
    if not (calls and isinstance(entry, Message)):
        return entry
    parts = (
        replace(part, interrupted=True)
        if isinstance(part, ToolCall) and (entry.id, part.id) in calls
        else part
        for part in entry.parts
    )
    return replace(entry, parts=tuple(parts))


def _as_literal(entry: Entry) -> Entry:
    """Makes a prompt literal, so that resending it does not act on a `/command` or an `@file`."""
    if isinstance(entry, Message) and entry.role == "user" and not entry.literal:
        return replace(entry, literal=True)
    return entry
