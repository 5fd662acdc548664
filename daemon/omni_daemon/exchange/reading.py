"""In the worker: from a file of any format to entries that are ready to store."""

import time
from collections.abc import Iterator, MutableSequence
from pathlib import Path

from msgspec.structs import replace

from omni_daemon.conversation import Conversation, stable_id
from omni_daemon.engines import registry
from omni_daemon.exchange.jobs import Reading
from omni_daemon.exchange.scrubbing import scrub
from omni_daemon.formats import omni
from omni_daemon.formats.chat_file import ChatFile
from omni_daemon.history.merging import marks_of
from omni_daemon.store.chain import Packed, pack
from omni_daemon.store.database import Db
from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.messages import Entry, Message, first_line

# The daemon stores one batch in one transaction, for which other sessions' writes wait.
_BATCH_BYTES = limits.MIB
_TITLE_WIDTH = 60
_FORMATS = (
    "omni imports the session files of Claude Code, Codex and Gemini CLI, "
    "JSON files of OpenAI or Anthropic messages, and its own exports."
)


class Reader:
    def __init__(self, db: Db) -> None:
        self._db = db
        self._entries: MutableSequence[Entry] = []
        self._intact = 0

    def read(self, path: Path, kind: str | None) -> Reading | None:
        self._entries = []
        if (found := _parse(path, kind)) is None:
            return None
        self._entries = found.entries
        reading = _of_bundle(found) if isinstance(found, omni.Bundle) else _of_conversation(found)
        if reading:
            self._intact = scrub(self._db, reading, self._entries)
        return reading

    def fetch(self, places: list[int]) -> list[Packed]:
        batch, size = [], 0
        for place in places:
            batch.append(pack(_as_data(self._entries[place])))
            batch[-1].row.intact = int(place < self._intact)
            if (size := size + len(batch[-1].body)) > _BATCH_BYTES:
                break
        return batch


def _parse(path: Path, kind: str | None) -> Conversation | omni.Bundle | None:
    if path.stat().st_size > limits.FILE_BYTES:
        raise OmniError("too_large", f"{path} is over {limits.FILE_BYTES // limits.MIB} MiB.")
    # Claude Code's files are the least distinctive, so it is asked last.
    for each in [kind] if kind else reversed(registry.VENDORS):
        if conversation := registry.adapter_for(each).read(path):
            return conversation
    if kind:
        return None
    if bundle := omni.read(str(path), path.read_bytes()):
        return bundle
    try:
        return ChatFile.read(path).conversation()
    except OmniError as error:
        hint = f"{error.problem.hint}\n{_FORMATS}"
        raise OmniError.of(replace(error.problem, hint=hint)) from None


def _messages(found: Conversation) -> Iterator[Message]:
    return (entry for entry in found.entries if isinstance(entry, Message))


def key_of(found: Conversation) -> str:
    # Not every file has an id, and some that tools make up share one.
    first = next((message.id for message in _messages(found)), None)
    return stable_id(found.engine, found.source_id, first)


def _of_conversation(found: Conversation) -> Reading | None:
    if not any(_messages(found)):
        return None
    typed = (m.own_text for m in _messages(found) if m.role == "user" and not m.synthetic)
    opening = next((text for text in typed if text.strip() and text[0] != "/"), "")
    now = time.time()
    times = [message.time for message in _messages(found) if 0 < message.time <= now] or [now]
    about = omni.About(
        title=first_line(found.title or opening, _TITLE_WIDTH),
        engine=found.engine,
        model=found.model,
        answered_by=found.model,
        cwd=found.cwd,
        system=found.system,
        created=min(times),
        updated=max(times),
    )
    return Reading(
        key_of(found),
        about,
        marks_of(found.entries),
        has_ids=found.engine is not None,
        skipped=+found.skipped,
        warnings=found.warnings,
    )


def _of_bundle(bundle: omni.Bundle) -> Reading:
    about, marks = bundle.session, marks_of(bundle.entries)
    about.queue = [replace(message, role="user", literal=True) for message in about.queue]
    return Reading(stable_id(about, bundle.log, marks), about, marks, log=bundle.log)


def _as_data(entry: Entry) -> Entry:
    """If it is sent again, a `/command` or an `@file` in it is not acted on."""
    if isinstance(entry, Message) and entry.role == "user" and not entry.literal:
        return replace(entry, literal=True)
    return entry
