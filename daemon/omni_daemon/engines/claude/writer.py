"""A context as a session file that Claude Code resumes."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from uuid import uuid4

import msgspec

from omni_daemon.engines.claude.expansions import PLACE, in_file_order, is_restored
from omni_daemon.engines.claude.jobs import virtual_ends
from omni_daemon.engines.claude.read_files import result_time, virtual_reads
from omni_daemon.engines.claude.records import RawLine, forms_in, held, is_content, own_blocks
from omni_daemon.engines.claude.restore import worktree_lines
from omni_daemon.engines.claude.state import State, state_after, state_of
from omni_daemon.engines.claude.timers import virtual_timers
from omni_daemon.engines.common.metadata import Metadata
from omni_daemon.engines.common.timestamps import format_time
from omni_daemon.system.atomic_write import write_atomically
from omni_protocol.messages import Message, expansion_of
from omni_protocol.views import Job

# Claude Code resumes on the model of the last reply, unless it does not know that name.
_UNKNOWN_MODEL = "omni"
# A line that sends nothing ends each file, and gives an empty history the line that resuming needs.
# Each kind draws a made-up reply where the other does not.
_AFTER_NOTHING = {"type": "system", "subtype": "informational", "level": "info", "content": ""}
_AFTER_HISTORY = {
    "type": "attachment",
    "attachment": {"type": "command_permissions", "allowedTools": []},
}


def write_session(
    path: Path,
    context: Sequence[Message],
    cwd: str,
    leaf: str,
    *,
    interactive: bool = False,
    model: str | None = None,
    timers: Sequence[Job] = (),
) -> dict[str, Message]:
    """Writes a file named for the session's id, and returns each message by its lines' uuids.

    The interactive interface resumes on `model`, which must be a name that it knows.
    """
    # The interactive interface would complain of the unknown name, and show the virtual lines.
    model = model if interactive else _UNKNOWN_MODEL
    lines = _lines(context, model, {} if interactive else virtual_reads(context, model))
    lines += [(line, None) for line in virtual_timers(timers, model)]
    if interactive:
        _date_last_result(lines, context)
    else:
        lines += [(line, None) for line in virtual_ends([line for line, _ in lines])]
    state = state_of(context)
    if state.goal:  # Its own line may have gone with an edit or an import.
        lines.append(({"type": "attachment", "uuid": str(uuid4()), "attachment": state.goal}, None))
    ending = {"uuid": leaf, **(_AFTER_HISTORY if lines else _AFTER_NOTHING)}
    lines.append((ending | {"omniTasks": state.tasks} if state.tasks.last_id else ending, None))
    now = format_time(time.time())
    common = {"sessionId": path.stem, "cwd": cwd, "isSidechain": False}
    if state.plan_name:
        common["slug"] = state.plan_name
    known: dict[str, Message] = {}
    parent = None
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        for line, message in lines:
            uuid = str(uuid4()) if "omni" in line and message else line["uuid"]
            if message:
                known[uuid] = message
            links = {"parentUuid": parent, "uuid": uuid}
            if message and message.steer and "attachment" in line:  # A rewind knows it by this.
                links["attachment"] = line["attachment"] | {"source_uuid": uuid}
            file.write(msgspec.json.encode({"timestamp": now} | line | common | links) + b"\n")
            parent = uuid
        for line in worktree_lines(state, cwd, path.stem):
            file.write(msgspec.json.encode(line) + b"\n")
    order = {message.id: place for place, message in enumerate(context)}
    return dict(sorted(known.items(), key=lambda item: order[item[1].id]))


def _date_last_result(
    lines: Sequence[tuple[RawLine, Message | None]], context: Sequence[Message]
) -> None:
    """The picker sorts by the last message's time, so a result there takes that of the writing.

    That of a file's tool stays, since it shows whether the file has changed since.
    """
    if not (result := context[-1].result if context else None):
        return
    call = next(c for each in reversed(context) for c in each.calls if c.id == result.call_id)
    if "file_path" not in call.input:
        for line, message in lines:
            if message is context[-1]:
                line.pop("timestamp", None)


def renew(path: Path) -> None:
    """Moves the time of writing to now, since Claude Code dates a session by its messages."""
    lines = path.read_bytes().splitlines(keepends=True)
    records = map(msgspec.json.decode, reversed(lines))
    written = next(record["timestamp"] for record in records if "uuid" in record)
    old, new = (f'{{"timestamp":"{each}"'.encode() for each in (written, format_time(time.time())))
    renewed = (new + line[len(old) :] if line.startswith(old) else line for line in lines)
    write_atomically(path, b"".join(renewed), draft=path.with_suffix(".draft"))


def _lines(
    context: Sequence[Message], model: str | None, reads: Mapping[str, list[RawLine]] = {}
) -> list[tuple[RawLine, Message | None]]:
    """Returns each line with its message, or with None if Claude Code added it."""
    forms = forms_in(context)
    lines: list[tuple[RawLine, Message | None]] = []
    prompt_at = 0
    unwritten_reads: list[RawLine] = []
    state = State()
    for message in context:
        written, state = False, state_after(state, message)
        for part in in_file_order(message.parts):
            if line := held(part, "line"):
                owner = message if expansion_of(part) and is_restored(message) else None
                place = prompt_at if held(part, "early") else _place_of(line, lines)
                prompt_at += bool(held(part, "early") or place < prompt_at)
                lines.insert(place, (line, owner))
            elif is_content(part) and not written:
                written = True
                if message.role == "user" and not message.synthetic:
                    prompt_at = len(lines)
                if message.role == "assistant":  # Elsewhere they would split a user's turn.
                    lines += [(read, None) for read in unwritten_reads]
                    unwritten_reads = []
                own = [forms[message.id]] if message.id in forms else _own_lines(message, model)
                fields = _state_fields(message, state) | {"omni": Metadata.of(message)}
                lines += [(line | fields, message) for line in own]
        unwritten_reads += reads.get(message.id, ())
    return lines + [(read, None) for read in unwritten_reads]


def _place_of(line: RawLine, lines: Sequence[tuple[RawLine, Message | None]]) -> int:
    if not isinstance(place := line.get(PLACE), int):
        return len(lines)
    summary_at = next((at for at, (each, _) in enumerate(lines) if "omni" in each), len(lines))
    return min(place, summary_at)


def _state_fields(message: Message, state: State) -> RawLine:
    if message.role == "assistant":
        return dict(state.effort)
    result, last = message.result, state.subagents[-1] if state.subagents else None
    if result and last and last.agent_id and last.call_id == result.call_id:
        # Claude Code knows a sub-agent's name again from this. None is running in a new engine.
        return {"toolUseResult": {"status": "completed", "agentId": last.agent_id}}
    return {}


def _own_lines(message: Message, model: str | None) -> Iterator[RawLine]:
    blocks = own_blocks(message)
    if message.role != "assistant":
        line = {"type": "user", "message": {"role": "user", "content": blocks}}
        yield line | {"timestamp": result_time(message)} if message.role == "tool" else line
        return
    for block in blocks:
        # Thinking is dropped unless its line names the running model.
        named = message.model if "thinking" in block["type"] else model
        body = {"role": "assistant", "id": message.id, "model": named, "content": [block]}
        yield {"type": "assistant", "message": body}
