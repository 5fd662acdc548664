"""Reading a conversation for import: from an export, or from opencode's database.

A session in a database has the path `DATABASE/ID`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec

from omni_daemon.engines.base import Environment
from omni_daemon.engines.opencode import database, paths, reader
from omni_daemon.engines.opencode.records import KIND, Record, Shape
from omni_daemon.history.conversation import Conversation
from omni_protocol.decoding import decode_json
from omni_protocol.messages import Message

_EXPORT = re.compile(rb'\s*\{\s*"info"\s*:\s*\{.*"ses_', re.DOTALL)
_OPENING_BYTES = 8192
# A session has such a title until the model has given it one.
_NO_TITLE = re.compile(r"New session - \d{4}-.*Z")


class _Revert(Shape):
    message_id: str


class _Session(Shape):
    id: str
    title: str = ""
    directory: str | None = None
    revert: _Revert | None = None
    """`/undo` has hidden the messages from this one on. The next prompt would delete them."""


class _Export(Shape):
    info: _Session
    messages: list[Any]


def is_in_database(path: Path) -> bool:
    return path.name.startswith("ses_") and path.parent.is_file()


def session_files(env: Environment, cwd: str | None) -> Iterator[Path]:
    for path in paths.databases(env):
        yield from (path / session_id for session_id in database.session_ids(path, cwd))


def read(path: Path) -> Conversation | None:
    try:
        export = load(path)
    except ValueError:
        return None
    if export is None:
        return None
    session, skipped = export.info, Counter[str]()
    undone = session.revert and session.revert.message_id
    records = list(records_of(export, skipped))
    kept = list(takewhile(lambda record: record.info.id != undone, records))
    skipped["undone message"] = len(records) - len(kept)
    entries = list(reader.entries(kept))
    models = [each.model for each in entries if isinstance(each, Message) and each.model]
    return Conversation(
        entries=entries,
        source_id=session.id,
        engine=KIND,
        model=models[-1] if models else None,
        title=None if _NO_TITLE.fullmatch(session.title) else session.title,
        cwd=session.directory,
        skipped=skipped,
    )


def load(path: Path) -> _Export | None:
    if is_in_database(path):
        found = database.export(path.parent, path.name)
        return msgspec.convert(found, _Export) if found else None
    with open(path, "rb") as file:
        if not _EXPORT.match(opening := file.read(_OPENING_BYTES)):
            return None
        return decode_json(opening + file.read(), _Export)


def records_of(export: _Export, skipped: Counter[str]) -> Iterator[Record]:
    for message in export.messages:
        try:
            yield msgspec.convert(message, Record)
        except msgspec.ValidationError:
            skipped["damaged message"] += 1
