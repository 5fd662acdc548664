"""Makes messages of opencode's records. No I/O."""

import json
from collections.abc import Iterable, Iterator, Sequence

from omni_daemon.engines.opencode.records import KIND, Info, Part, Record, own_id
from omni_daemon.formats.data_urls import from_data_url
from omni_daemon.history.pairing import INTERRUPTED
from omni_protocol import messages
from omni_protocol.messages import (
    Attachment,
    Compaction,
    Entry,
    Message,
    Opaque,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

# opencode gives the model these words in place of such a part.
_STAND_INS = {
    "compaction": "What did we do so far?",
    "subtask": "The following tool was executed by the user",
}
# The model gets such a file as text, in a part of its own.
_TOLD_AS_TEXT = ("text/plain", "application/x-directory")


def prompt(record: Record) -> Message | None:
    is_typed = any(part.type == "text" and not part.synthetic for part in record.parts)
    parts: list[Text | Attachment] = []
    for part in record.parts:
        if part.type == "text" and part.text and not part.ignored:
            is_added = is_typed and part.synthetic
            parts.append(Text(part.text, "added by opencode" if is_added else None))
        elif part.type == "file" and part.mime not in _TOLD_AS_TEXT:
            parts.append(_attachment(part.url, part.filename))
        elif part.type in _STAND_INS:
            parts.append(Text(_STAND_INS[part.type]))
    if not parts:
        return None
    return Message(
        "user",
        tuple(parts),
        id=own_id(record.info.id),
        time=record.info.time.created / 1000,
        engine=KIND,
        synthetic=not is_typed and all(isinstance(part, Text) for part in parts),
    )


def is_call(part: Part) -> bool:
    """A call that was cut off while the model wrote its arguments never ran, and does not count."""
    state = part.state
    was_cut_off = state.metadata.get("interrupted") and not state.input
    return part.type == "tool" and state.status != "pending" and not was_cut_off


def reply(info: Info, parts: Iterable[Part], message_id: str) -> Message | None:
    if not (said := tuple(each for part in parts for each in _said(part))):
        return None
    return Message(
        "assistant",
        said,
        id=message_id,
        time=info.time.created / 1000,
        engine=KIND,
        model=f"{info.provider_id}/{info.model_id}",
        synthetic=info.is_summary,
        request_tokens=None if info.is_summary else info.tokens.of_request or None,
    )


def _said(part: Part) -> Iterator[messages.Part]:
    if part.type == "reasoning" and (part.text or part.metadata):
        yield Thinking(part.text, json.dumps(part.metadata) if part.metadata else None)
    elif is_call(part) or (part.type == "text" and part.text.strip()):
        if part.metadata:
            yield Opaque({"before": part.type, "metadata": part.metadata})
        is_text = part.type == "text"
        yield Text(part.text) if is_text else ToolCall(part.call_id, part.tool, part.state.input)


def result(info: Info, call: Part) -> Message:
    state = call.state
    text = state.output if state.status == "completed" else state.error or INTERRUPTED
    if state.metadata.get("interrupted"):
        printed = state.metadata.get("output")
        text = f"{printed}\n{INTERRUPTED}" if printed else INTERRUPTED
    files = (_attachment(file.url, file.filename) for file in state.attachments)
    outcome = ToolResult(call.call_id, (Text(text), *files), is_error=state.status != "completed")
    return Message(
        "tool", (outcome,), id=own_id(call.id), time=info.time.created / 1000, engine=KIND
    )


def _attachment(url: str, name: str | None) -> Text | Attachment:
    return from_data_url(url, name) or Text(f"[attachment left out: {name or url[:200]}]")


def asks_for_summary(record: Record) -> bool:
    return any(part.type == "compaction" for part in record.parts)


def compaction(question: Record, summary: Record, before: Sequence[Message]) -> Compaction | None:
    """Returns what the model gets from now on, or None if the summary failed."""
    asked = prompt(question)
    answer = reply(summary.info, summary.parts, own_id(summary.info.id))
    if not (asked and answer and summary.info.finish) or summary.info.error:
        return None
    kept = {own_id(part.tail_start_id) for part in question.parts if part.tail_start_id}
    start = next((place for place, each in enumerate(before) if each.id in kept), len(before))
    return Compaction((asked, answer, *before[start:]))


def entries(records: Iterable[Record]) -> Iterator[Entry]:
    stored: list[Message] = []
    question = None
    for record in records:
        info = record.info
        if asks_for_summary(record):
            question = record
        elif info.is_summary:
            if question and (summary := compaction(question, record, stored)):
                # A later compaction may keep a stretch that has this one in it.
                stored += summary.replacement[:2]
                yield summary
        else:
            is_prompt = info.role == "user"
            first = prompt(record) if is_prompt else reply(info, record.parts, own_id(info.id))
            results = [result(info, part) for part in record.parts if is_call(part)]
            stored += (said := [first, *results] if first else [])
            yield from said
