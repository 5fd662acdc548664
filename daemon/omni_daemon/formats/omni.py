"""omni's own export: one session and its log. docs/import.md describes the format."""

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, BinaryIO, Literal

import msgspec
from msgspec import Meta, Struct

from omni_daemon.history.charges import Charge
from omni_protocol.decoding import decode_json, decode_text
from omni_protocol.errors import OmniError
from omni_protocol.kinds import RevisionKind
from omni_protocol.messages import Compaction, Entry, Message, ToolResult
from omni_protocol.settings import Permissions, ThinkingLevel, Usage
from omni_protocol.views import Parent

VERSION = 1

Index = Annotated[int, Meta(ge=0)]
_LAST_TIMESTAMP = 253_370_764_800  # The year 9999, after which no date can be printed.
Timestamp = Annotated[float, Meta(ge=0, le=_LAST_TIMESTAMP)]
_MESSAGE_ID = re.compile(r"m[0-9a-f]{16}")


class About(Struct, kw_only=True):
    """What an export holds of a session, apart from its history."""

    id: str | None = None
    name: str | None = None
    title: str = ""
    engine: str | None = None
    model: str | None = None
    thinking: ThinkingLevel | None = None
    permissions: Permissions = "ask"
    cwd: str | None = None
    system: str | None = None
    parent: Parent | None = None
    created: Timestamp = 0
    updated: Timestamp = 0
    answered_by: str | None = None
    usage: Usage = Usage()
    state: Literal["idle", "stopped", "failed"] = "idle"
    paused: bool = False
    archived: bool = False
    draft: str = ""
    queue: list[Message] = []


class Shared(Struct):
    revision: Index
    length: Index


class Revision(Struct, kw_only=True):
    kind: RevisionKind
    summary: str
    actor: str
    time: Timestamp
    undo_to: Index | None = None
    prompt: str | None = None
    shares: Shared | None = None
    """Its history begins with the first entries of an earlier revision's."""
    adds: list[tuple[Index, bool]] = []
    """The rest of its history. Each item is an index in `entries`, and whether it is intact here.
    """


class Log(Struct):
    revisions: list[Revision]
    current: Index
    undone: list[Index] = []


class Bundle(Struct):
    version: int
    session: About
    log: Log
    entries: list[Entry]
    charges: list[Charge] | None = None
    """Older exports have only the session's total."""


class _Header(Struct):
    format: Literal["omni"]
    version: object = None


def write(
    file: BinaryIO,
    session: About,
    log: Log,
    entries: Iterable[Entry],
    charges: Sequence[Charge] = (),
) -> None:
    """Each entry gets a line, so that the file suits grep and diff."""
    file.write(b'{"format":"omni","version":%d,\n' % VERSION)
    file.write(b'"session":%s,\n' % msgspec.json.encode(session))
    file.write(b'"charges":%s,\n' % msgspec.json.encode(charges))
    file.write(b'"log":%s,\n"entries":[' % msgspec.json.encode(log))
    for place, entry in enumerate(entries):
        file.writelines((b",\n" if place else b"\n", msgspec.json.encode(entry)))
    file.write(b"\n]}\n")


def read(name: str, data: bytes) -> Bundle | None:
    """Returns None if the data is not an omni export, and raises if it is a damaged one."""
    data = decode_text(data, name).encode()
    try:
        header = decode_json(data, _Header)
    except ValueError:
        return None
    if isinstance(header.version, int) and header.version > VERSION:
        message = f"{name} was exported by a newer omni (format {header.version})."
        raise OmniError("version", message, "Upgrade omni.")
    try:
        bundle = decode_json(data, Bundle)
        _check_log(bundle.log, len(bundle.entries))
        for entry in (*bundle.entries, *bundle.session.queue):
            _check_entry(entry)
    except ValueError as error:
        message = f"{name} is a damaged omni export: {error}."
        raise OmniError("usage", message, "Export the session again.") from None
    return bundle


def _check_log(log: Log, entry_count: int) -> None:
    if max(log.current, *log.undone, 0) >= len(log.revisions):
        raise ValueError("`current` or `undone` names a revision that is not there")
    lengths: list[int] = []
    unused = set(range(entry_count))
    for number, revision in enumerate(log.revisions):
        shares, places = revision.shares, [place for place, _ in revision.adds]
        if shares and (shares.revision >= number or shares.length > lengths[shares.revision]):
            raise ValueError(f"revision {number} shares a history that is not there")
        if revision.undo_to is not None and revision.undo_to >= number:
            raise ValueError(f"revision {number} undoes to no earlier one")
        if max(places, default=-1) >= entry_count:
            raise ValueError(f"revision {number} adds an entry that is not there")
        lengths.append((shares.length if shares else 0) + len(places))
        unused.difference_update(places)
    if unused:
        raise ValueError(f"entry {min(unused)} is in no revision")


def _check_entry(entry: Entry) -> None:
    if isinstance(entry, Compaction):
        for message in entry.replacement:
            _check_entry(message)
    elif isinstance(entry, Message):
        if not _MESSAGE_ID.fullmatch(entry.id):
            raise ValueError(f"{entry.id[:40]!r} is no message id")
        results = sum(isinstance(part, ToolResult) for part in entry.parts)
        expected = 1 if entry.role == "tool" else 0
        if results != expected or (entry.calls and entry.role != "assistant"):
            raise ValueError(f"the tool calls or results of {entry.id} do not suit its role")
        if not 0 <= entry.time <= _LAST_TIMESTAMP:
            raise ValueError(f"the time of {entry.id} is no date")
