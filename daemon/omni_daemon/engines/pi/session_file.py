"""Reads a session file of pi. It is a tree, and the conversation is the path to its last entry."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from omni_daemon.engines.common.timestamps import parse_time
from omni_daemon.engines.pi.reader import read_message
from omni_daemon.engines.pi.records import KIND, Line, Record
from omni_daemon.history.conversation import Conversation, stable_id
from omni_protocol.decoding import decode_json
from omni_protocol.messages import Compaction, Entry, Message

_HEADER_BYTES = 65_536
_SUMMARIES = {
    "compaction": "The conversation history before this point was compacted into the following "
    "summary:\n\n<summary>\n{}\n</summary>",
    "branch_summary": "The following is a summary of a branch that this conversation came back "
    "from:\n\n<summary>\n{}</summary>",
}


def header_of(path: Path) -> Line | None:
    """Returns None for a file that is not one of pi's sessions."""
    try:
        with path.open("rb") as file:
            header = decode_json(file.readline(_HEADER_BYTES), Line)
    except (OSError, ValueError):
        return None
    return header if header.type == "session" and header.id and header.cwd is not None else None


def read(path: Path) -> Conversation | None:
    if not (header := header_of(path)):
        return None
    skipped = Counter[str]()
    with path.open("rb") as file:
        lines = list(_decoded(file, skipped))
    if header.version < 2:
        _link(lines)
    branch = _last_branch(lines[1:], skipped)
    names = [line.name for line in lines if line.type == "session_info"]
    return Conversation(
        entries=list(_entries(header, branch, skipped)),
        source_id=header.id,
        engine=KIND,
        model=next(filter(None, map(_model, reversed(branch))), None),
        title=(names[-1] or None) if names else None,
        cwd=header.cwd or None,
        skipped=+skipped,
    )


def _decoded(rows: Iterable[bytes], skipped: Counter[str]) -> Iterator[Line]:
    for row in filter(bytes.strip, rows):
        try:
            yield decode_json(row, Line)
        except ValueError:
            skipped["damaged line"] += 1


def _link(lines: list[Line]) -> None:
    """The first version of the format is a list, whose entries are known by their places."""
    for place, line in enumerate(lines[1:], 1):
        line.id, line.parent_id = str(place), str(place - 1) if place > 1 else None
        if line.first_kept_entry_index is not None:
            line.first_kept_entry_id = str(line.first_kept_entry_index)


def _last_branch(lines: list[Line], skipped: Counter[str]) -> list[Line]:
    lines = [line for line in lines if line.id]
    places = {line.id: place for place, line in enumerate(lines)}
    branch, place = [], len(lines) - 1
    while place >= 0:
        branch.append(line := lines[place])
        # If the parent's line is damaged, the one before it is the best guess.
        parent = places.get(line.parent_id, place) if line.parent_id else -1
        place = parent if parent < place else place - 1
    taken = {line.id for line in branch}
    left = [line for line in lines if line.message and line.id not in taken]
    skipped["message on another branch"] += len(left)
    return branch[::-1]


def _entries(header: Line, branch: list[Line], skipped: Counter[str]) -> Iterator[Entry]:
    edits = {line.target_id: line.replacement for line in branch if line.type == "context_edit"}
    places = {line.id: place for place, line in enumerate(branch)}
    said: dict[int, Message] = {}
    for place, line in enumerate(branch):
        if not (record := _record(line)):
            continue
        if replacement := edits.get(line.id):
            record.content = replacement.content
        time = parse_time(line.timestamp, 0)
        message = read_message(record, stable_id(KIND, header.id, line.id), time)
        if record.has_failed:
            skipped["failed or cancelled reply"] += 1
        elif line.id in edits and not replacement:
            skipped["message that pi left out"] += 1
        elif message and line.type == "compaction":
            first = places.get(line.first_kept_entry_id, place)
            yield Compaction((message, *(said[at] for at in range(first, place) if at in said)))
        elif message:
            said[place] = message
            yield message


def _record(line: Line) -> Record | None:
    if line.type in _SUMMARIES:
        return Record("custom", _SUMMARIES[line.type].format(line.summary))
    return Record("custom", line.content) if line.type == "custom_message" else line.message


def _model(line: Line) -> str | None:
    if line.type == "model_change":
        return f"{line.provider}/{line.model_id}"
    if (record := line.message) and record.provider and not record.omni:
        return f"{record.provider}/{record.model}"
    return None
