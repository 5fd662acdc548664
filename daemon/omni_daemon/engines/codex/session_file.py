"""Reading a rollout, in all three forms that the file has had."""

from collections.abc import Callable
from itertools import count, islice
from pathlib import Path

import msgspec
from msgspec import Struct

from omni_daemon.engines.codex.compaction import zstd
from omni_daemon.engines.codex.paths import (
    ORIGINATOR,
    Header,
    base_file,
    continuation,
    open_rollout,
    read_header,
    title_of,
)
from omni_daemon.engines.codex.reader import SUMMARY_OPENING, Reader, Stamp, labels
from omni_daemon.engines.codex.records import KIND, Json
from omni_daemon.engines.common.metadata import Metadata
from omni_daemon.engines.common.timestamps import parse_time
from omni_daemon.formats.spool import entries_for
from omni_daemon.history.conversation import Conversation, stable_id
from omni_protocol.decoding import decode_json
from omni_protocol.messages import Compaction, Message, Note

# They repeat the items for the screen, or hold settings and counts.
_BOOKKEEPING = ("session_meta", "event_msg", "world_state", "token_usage_record", "state")


class UserSetup(Metadata, kw_only=True):
    is_error: bool = False


class _Line(Struct, kw_only=True):
    type: str = ""
    payload: Json | None = None
    """The oldest format has no payload, because each line is itself an item."""
    record_type: str = ""
    timestamp: str | None = None
    ordinal: int | None = None
    metadata: Json | None = None
    omni: UserSetup | None = None


def read(path: Path) -> Conversation | None:
    if (header := read_header(path)) is None:
        return None
    # People may go back to an earlier prompt in a session that omni handed over.
    if header.originator == ORIGINATOR:
        path = continuation(path, header.id)
        header = read_header(path) or header
    entries = entries_for(path)
    reading = _Reading(
        Conversation(entries=entries, source_id=header.id, engine=KIND, cwd=header.cwd)
    )
    files: list[tuple[Path, Header, int | None]] = [(path, header, None)]
    while base := files[-1][1].history_base:
        earlier = base_file(path, base)
        if not earlier or not (its := read_header(earlier)) or any(earlier == f[0] for f in files):
            reading.conversation.warnings.append(
                f"Its first {base.end_ordinal_exclusive} records are in the file of thread"
                f" {base.thread_id}, which was not found."
            )
            break
        files.append((earlier, its, base.end_ordinal_exclusive))
    for file in reversed(files):
        try:
            reading.take_file(*file)
        except (EOFError, zstd.ZstdError):
            reading.conversation.warnings.append(f"{file[0].name} is damaged. Its end is missing.")
    conversation = reading.finish()
    conversation.title = title_of(path, header.id) or conversation.title
    return conversation


class _Reading:
    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self._entries = conversation.entries
        self._reader = Reader()
        self._reader.skipped = conversation.skipped
        self._time = 0.0
        self._own_id: str | None = None

    def take_file(self, path: Path, header: Header, end: int | None) -> None:
        self._time = parse_time(header.timestamp, self._time)
        # Only items are counted, since Codex adds and removes other lines when it migrates a file.
        numbers = count()
        with open_rollout(path) as file:
            for text in islice(filter(bytes.strip, file), 1, None):
                try:
                    line = decode_json(text, _Line)
                    if end is not None and (line.ordinal or 0) >= end:
                        break
                    self._time = parse_time(line.timestamp, self._time)
                    if line.payload is None and not line.record_type:
                        line = _Line(type="response_item", payload=decode_json(text, Json))
                    self._take(line, lambda: stable_id(KIND, header.id, next(numbers), self._time))
                except (ValueError, LookupError, TypeError, AttributeError):
                    self.conversation.skipped["damaged line"] += 1

    def _take(self, line: _Line, next_id: Callable[[], str]) -> None:
        kind, payload = line.record_type or line.type, line.payload or {}
        match kind, payload:
            case "response_item", _:
                self._item(payload, line, {"id": next_id(), "time": self._time})
            case "compacted", _:
                self._compacted(payload, {"id": next_id(), "time": self._time})
            case "turn_context", {"model": str(model)}:
                self._finish_reply()
                self._reader.model = self.conversation.model = model
            case ("token_usage_record", {"usage": {"input_tokens": int(tokens)}}) | (
                "event_msg",
                {"info": {"last_token_usage": {"input_tokens": int(tokens)}}},
            ):
                self._reader.count_request(tokens)
            case "event_msg", {"type": "thread_name_updated", "thread_name": str(title)}:
                self.conversation.title = title
            case "event_msg", {"type": "turn_aborted"}:
                self._finish_reply()
                self._entries.append(Note("interrupted", "Interrupted."))
            case "event_msg", {"type": "task_complete"}:
                self._finish_reply()
            case "event_msg", {"type": "thread_rolled_back", "num_turns": int(turns)}:
                self._roll_back(turns)
            case "event_msg", {"item": {"id": str(call_id), "status": "failed" | "declined"}}:
                self._reader.failed_calls.add(call_id)
            case _ if kind not in _BOOKKEEPING:
                self.conversation.skipped[f"{kind} record"] += 1

    def _item(self, item: Json, line: _Line, stamp: Stamp) -> None:
        own_id = line.omni.id if line.omni else None
        if own_id != self._own_id:
            self._finish_reply()
        self._own_id = own_id
        if line.omni:
            if item.get("role") == "developer" and not labels(item):
                self.conversation.system = "".join(each["text"] for each in item["content"])
                return
            stamp = msgspec.structs.asdict(line.omni)
            if stamp.pop("is_error"):
                self._reader.failed_calls.add(item["call_id"])
        budget = (line.metadata or {}).get("fallback_token_limit_override")
        self._entries += self._reader.take(item, stamp, budget)

    def _compacted(self, payload: Json, stamp: Stamp) -> None:
        self._finish_reply()
        summary = payload.get("message") or ""
        # The reply that is the summary is also saved as if it had been said.
        last = self._entries[-1] if self._entries else None
        if isinstance(last, Message) and last.role == "assistant" and _is_summary(last, summary):
            self._entries.pop()
        if (history := payload.get("replacement_history")) is not None:
            self._entries.append(self._reader.replaced(history, stamp))
        else:
            self._entries.append(self._reader.summarised(summary, stamp))

    def _roll_back(self, turns: int) -> None:
        self._finish_reply()
        while turns > 0 and self._entries:
            if isinstance(entry := self._entries.pop(), Message):
                self.conversation.skipped["message that was rolled back"] += 1
                turns -= entry.role == "user" and not entry.synthetic
        prompts = self._reader.prompts = []
        for entry in self._entries:
            if isinstance(entry, Compaction):
                prompts[:] = (each for each in entry.replacement if each.role == "user")
            elif isinstance(entry, Message) and entry.role == "user":
                prompts.append(entry)

    def _finish_reply(self) -> None:
        self._entries += self._reader.finish_reply()

    def finish(self) -> Conversation:
        self._finish_reply()
        self._reader.expansions.attach_in(self._entries)
        return self.conversation


def _is_summary(reply: Message, summary: str) -> bool:
    return bool(reply.text) and reply.text == summary.removeprefix(SUMMARY_OPENING)
