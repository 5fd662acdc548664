"""A session file as a conversation. One pass finds the live branch, and a second reads it."""

import json
import re
from collections.abc import Iterator
from hashlib import blake2b
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from msgspec import Struct

from omni_daemon.engines.claude.branch import Link, live_branch
from omni_daemon.engines.claude.reader import Reader
from omni_daemon.engines.claude.records import KIND
from omni_daemon.engines.claude.state import Tracker
from omni_daemon.formats.spool import entries_for
from omni_daemon.history.conversation import Conversation
from omni_protocol import limits
from omni_protocol.decoding import decode_json
from omni_protocol.messages import Message

# Enough to get past the bookkeeping and the summaries that can open a file.
_OPENING_LINES = 1000
_BOOKKEEPING = ("queue-operation", "file-history-snapshot", "api-request-route", "last-prompt")
_PADDING = re.compile(r"[ \t\r\n\0]*")
_RECORD_START = '{"parentUuid"'


class _BlockHead(Struct):
    id: str | None = None
    tool_use_id: str | None = None


class _BodyHead(Struct):
    content: str | list[_BlockHead | str]
    id: str | None = None


class _Head(Struct, rename="camel", kw_only=True):
    """The small fields of a line, without the content of its message."""

    type: str
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    is_sidechain: bool | None = None
    subtype: str | None = None
    message: _BodyHead | None = None
    session_id: str | None = None
    cwd: str | None = None
    custom_title: str | None = None
    ai_title: str | None = None
    summary: str | None = None
    leaf_uuid: str | None = None

    @property
    def is_message(self) -> bool:
        return self.type in ("user", "assistant") and self.message is not None


def read(path: Path) -> Conversation | None:
    with open(path, "rb") as file:
        if not _is_transcript(file):
            return None
        file.seek(0)
        conversation = Conversation(entries=entries_for(path), engine=KIND)
        links, worktree_records = _survey(file, conversation)
        last_boundary = max((link.number for link in links if link.is_boundary), default=-1)
        reader = Reader(tracker=Tracker(subagents=path.absolute().with_suffix("") / "subagents"))
        if path.absolute().parent.parent.name != "projects":
            worktree_records = []  # Claude Code heeds them only in a file among its own sessions.
        branch = [*live_branch(links, conversation), *worktree_records]
        for link in sorted(branch, key=lambda link: link.number):
            file.seek(link.offset)
            text = file.read(link.length)
            try:
                line = decode_json(text, dict[str, Any])
            except ValueError:
                conversation.skipped["damaged line"] += 1
                continue
            if link.uuid is None:
                identity = f"{conversation.source_id} {link.number} ".encode() + text.strip()
                line["uuid"] = blake2b(identity.replace(b"\xef\xbb\xbf", b"")).hexdigest()
            reader.take(line)
            conversation.entries += reader.drain()
            if link.number > last_boundary:
                reader.forget_context()
    reader.finish()
    conversation.entries += reader.drain()
    reader.expansions.attach_in(conversation.entries)
    conversation.skipped += reader.skipped
    replies = (e for e in reversed(conversation.entries) if isinstance(e, Message) and e.model)
    conversation.model = next((reply.model for reply in replies if reply.engine == KIND), None)
    return conversation


def first_directory(path: Path) -> str | None:
    with open(path, "rb") as file:
        return next((head.cwd for _, head in _heads(file) if head and head.cwd), None)


def _heads(file: BinaryIO) -> Iterator[tuple[range, _Head | None]]:
    """Yields where each record is in the file, and its head, which is None if it is damaged."""
    offset = 0
    while line := file.readline(limits.FRAME_BYTES):
        if head := _head(line):
            yield range(offset, offset + len(line)), head
        else:
            for start, end in _records_in(line):
                yield range(offset + start, offset + end), _head(line[start:end])
        offset += len(line)


def _head(record: bytes) -> _Head | None:
    try:
        return decode_json(record, _Head)
    except ValueError:
        return None


def _records_in(line: bytes) -> Iterator[tuple[int, int]]:
    """Splits a line on which a write began before the last one had its newline, or was whole."""
    text, decoder = line.decode("latin-1"), json.JSONDecoder()  # This keeps each byte's place.
    end = 0
    while (padding := _PADDING.match(text, end)) and (start := padding.end()) < len(text):
        try:
            end = decoder.raw_decode(text, start)[1] if text[start] == "{" else -1
        except (ValueError, RecursionError):
            end = -1
        if end < 0 and (end := text.find(_RECORD_START, start + 1)) < 0:
            end = len(text)
        yield start, end


def _is_transcript(file: BinaryIO) -> bool:
    # A key this early spares reading a whole file that is one long line of something else.
    opening = file.read(limits.MIB)
    if not any(key in opening for key in (b'"sessionId"', b'"message"', b'"leafUuid"')):
        return False
    file.seek(0)
    strangers = 0
    for _, head in islice(_heads(file), _OPENING_LINES):
        if head and (head.is_message or head.type in _BOOKKEEPING):
            return True
        strangers += not (head and (head.session_id or head.leaf_uuid or head.uuid))
        if strangers > 3:
            break
    return False


def _survey(file: BinaryIO, conversation: Conversation) -> tuple[list[Link], list[Link]]:
    """Fills in what the file says about the session.

    Returns the lines that form its tree, and those beside it that enter or leave a worktree.
    """
    worktree_records: list[Link] = []
    main: list[Link] = []
    side: list[Link] = []
    custom_title = ai_title = None
    summaries: dict[str | None, str] = {}
    for number, (place, head) in enumerate(_heads(file)):
        if head is None or (head.type in ("user", "assistant") and not head.is_message):
            conversation.skipped["damaged line"] += 1
            continue
        custom_title, ai_title = head.custom_title or custom_title, head.ai_title or ai_title
        if head.summary:
            summaries[head.leaf_uuid] = head.summary
        if head.type == "worktree-state":
            worktree_records.append(_link(head, number, place))
        elif head.is_message or head.uuid:
            (side if head.is_sidechain else main).append(_link(head, number, place))
            conversation.source_id = head.session_id or conversation.source_id
            conversation.cwd = conversation.cwd or head.cwd
    if not any(link.is_message for link in main):  # It is a subagent's own file.
        main, side, conversation.source_id = side, [], None
    if side:
        conversation.skipped["line of a subagent"] = len(side)
    # Old versions put the summaries of other sessions at the top of a file.
    own = [summaries[link.uuid] for link in main if link.uuid in summaries]
    conversation.title = custom_title or ai_title or (own[-1] if own else None)
    return main, worktree_records


def _link(head: _Head, number: int, place: range) -> Link:
    body = head.message or _BodyHead("")
    blocks = (
        [block for block in body.content if isinstance(block, _BlockHead)]
        if isinstance(body.content, list)
        else []
    )
    return Link(
        number=number,
        offset=place.start,
        length=len(place),
        uuid=head.uuid,
        parent=head.parent_uuid or head.logical_parent_uuid,
        is_message=head.is_message,
        is_boundary=head.subtype == "compact_boundary",
        reply=body.id if head.type == "assistant" else None,
        calls=tuple(block.id for block in blocks if block.id),
        answers=tuple(block.tool_use_id for block in blocks if block.tool_use_id),
    )
