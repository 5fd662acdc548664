"""Turns Gemini CLI's records into messages, for live turns and for import. It does no I/O."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from omni_daemon.engines.common.timestamps import parse_time
from omni_daemon.engines.gemini import hook_context, signatures
from omni_daemon.engines.gemini.expansions import with_referenced_files
from omni_daemon.engines.gemini.records import (
    IN_PIECES,
    INTERRUPTED,
    KIND,
    OPENING,
    Blob,
    Call,
    Content,
    Piece,
    Record,
    Response,
    as_recorded,
    bare_id,
    pieces,
)
from omni_daemon.history.conversation import stable_id
from omni_protocol.messages import (
    Attachment,
    Message,
    Part,
    Role,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

_STATUS = ("info", "warning", "error")
_LEADING_HOOK_TEXT = re.compile("<hook_context>.*?</hook_context>\n\n(.+)", re.DOTALL)


class Reader:
    """Turns records into messages: as they were first filed, or as Gemini now holds them."""

    def __init__(self, session_id: str, start_time: str, as_held: bool) -> None:
        self.skipped = Counter[str]()
        self._session_id = session_id
        self._as_held = as_held
        self._prompt_id = ""
        self._hooked: list[str] = []
        """What hooks added to the last prompt, until its reply has been read."""
        self._time = parse_time(start_time, 0.0)

    def messages(self, records: Iterable[Record]) -> list[Message]:
        rounds: list[tuple[Record | None, list[Record]]] = [(None, [])]
        for record in records:
            if self._as_held and record.absorbed:
                continue
            if record.type == "gemini":
                rounds.append((record, []))
            elif record.type == "user":
                rounds[-1][1].append(record)
            else:
                self.skipped["status line" if record.type in _STATUS else "unknown record"] += 1
        return [
            message
            for reply, following in rounds
            for message in self._round(reply, following, answered=following is not rounds[-1][1])
            if message.parts
        ]

    def _round(
        self, reply: Record | None, following: list[Record], answered: bool
    ) -> Iterator[Message]:
        """Yields a reply, its results, and what the user said before the next reply."""
        results: dict[str, ToolResult] = {}
        prompts = []
        for record in following:
            found, rest = _split(self._pieces(record))
            results = found | results
            prompts.append((record, rest))
        if reply:
            yield from self._exchange(reply, results)
        self.skipped["tool result without a call"] += len(results)
        for record, said in prompts:
            if record.omni is None:
                said = [piece for piece in map(_as_typed, said) if not is_added_by_gemini(piece)]
                # The terminal interface files its own commands, which get no reply.
                is_command = said and (said[0].text or "").lstrip().startswith(("/", "?"))
                if is_command and not (answered and record is following[-1]):
                    self.skipped["command"] += 1
                    continue
            elif not record.omni:
                self._hooked += hook_context.in_record(record)
                continue
            prompt = self._message(record, 0, "user", with_referenced_files(parts_of(said)))
            if prompt.parts:
                self._prompt_id, self._hooked = prompt.id, hook_context.in_record(record)
            yield prompt

    def _exchange(self, record: Record, results: dict[str, ToolResult]) -> Iterator[Message]:
        thoughts = (
            (f"**{each.subject}**\n" if each.subject else "") + (each.description or "")
            for each in record.thoughts or ()
        )
        parts = [Thinking(text) for text in ["\n\n".join(thoughts)] if text]
        said = parts_of(self._pieces(record))
        if not any(isinstance(part, ToolCall) for part in said):
            said += map(_call, record.tool_calls or ())
        signed = signatures.as_parts(pieces(record.content)) if said else []
        reply = self._message(record, 0, "assistant", [*parts, *said, *signed])
        if said:
            reply = hook_context.kept_in(reply, self._hooked, self._prompt_id)
            self._hooked = []
        yield reply
        early = {bare_id(call.id, call.name): call.result for call in record.tool_calls or ()}
        for place, call in enumerate(reply.calls, 1):
            if result := results.pop(call.id, None) or _early_result(call, early.get(call.id)):
                yield self._message(record, place, "tool", [result])

    def _pieces(self, record: Record) -> list[Piece]:
        as_it_stands = self._as_held or record.original is None
        return pieces(record.content if as_it_stands else record.original)

    def _message(self, record: Record, place: int, role: Role, parts: Sequence[Part]) -> Message:
        if record.omni and place < len(record.omni):
            return record.omni[place].message(role, tuple(parts))
        self._time = parse_time(record.timestamp, self._time)
        return Message(
            role,
            tuple(parts),
            stable_id(KIND, self._session_id, record.id, place),
            self._time,
            engine=None if role == "user" else KIND,
            model=record.model if role == "assistant" else None,
            synthetic=role == "assistant" and list(parts) == [Text(INTERRUPTED)],
            literal=role == "user",
            request_tokens=_request_tokens(record) if role == "assistant" else None,
        )


def _request_tokens(reply: Record) -> int | None:
    """Google's count of the input includes what was cached."""
    count = (reply.tokens or {}).get("input")
    return count if type(count) is int and count > 0 else None


def _as_typed(piece: Piece) -> Piece:
    """A prompt on the command line is filed in one piece with what a starting hook said."""
    found = _LEADING_HOOK_TEXT.match(piece.text or "")
    return Piece(text=found[1]) if found else piece


def is_added_by_gemini(piece: Piece) -> bool:
    return (piece.text or "").startswith((OPENING, "<hook_context>"))


def _call(call: Call) -> ToolCall:
    return ToolCall(bare_id(call.id, call.name), call.name, call.args or {})


def parts_of(said: Iterable[Piece]) -> list[Part]:
    parts: list[Part] = []
    for piece in said:
        if piece.function_call:
            parts.append(_call(piece.function_call))
        elif piece.inline_data:
            parts.append(_attachment(piece.inline_data))
        elif piece.text and not piece.thought:
            parts.append(Text(piece.text))
    return parts


def _attachment(blob: Blob) -> Attachment:
    return Attachment(blob.mime_type, blob.data)


def _split(content: list[Piece]) -> tuple[dict[str, ToolResult], list[Piece]]:
    """Returns the tool results by call, and the rest."""
    results: list[ToolResult] = []
    rest: list[Piece] = []
    for piece in content:
        if piece.function_response:
            results.append(_result(piece.function_response))
        elif piece.inline_data and results and not rest:
            # Models before Gemini 3 get a tool's images beside its result.
            last = results[-1]
            results[-1] = replace(last, content=(*last.content, _attachment(piece.inline_data)))
        else:
            rest.append(piece)
    return {result.call_id: result for result in results}, rest


def _result(response: Response) -> ToolResult:
    body = response.response
    fields = body if isinstance(body, dict) else {"output": body}
    values = [fields[key] for key in ("output", "error") if key in fields] or [fields]
    if IN_PIECES in fields:
        values = ["".join(map(str, value)) for value in values if isinstance(value, list)]
    text = "\n\n".join(
        value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for value in values
        if value
    )
    content: list[Text | Attachment] = [Text(text)] if text else []
    content += (_attachment(each.inline_data) for each in response.parts if each.inline_data)
    return ToolResult(bare_id(response.id, response.name), tuple(content), "error" in fields)


def _early_result(call: ToolCall, content: Content) -> ToolResult | None:
    """Returns what is filed with the call as soon as it ends. Old files have nothing else."""
    if isinstance(content, str):
        return ToolResult(call.id, (Text(content),))
    results = _split(pieces(content))[0]
    return results.get(call.id) or next(
        (replace(result, call_id=call.id) for result in results.values() if len(results) == 1), None
    )


def under_known_ids(rewritten: Sequence[Message], known: Sequence[Message]) -> tuple[Message, ...]:
    """Restores known ids in a history that Gemini rewrote, and marks the rest synthetic."""
    alike: defaultdict[Hashable, deque[Message]] = defaultdict(deque)
    for message in known:
        alike[_substance(message)].append(message)
    # From the end, because that is the part which Gemini keeps.
    matched = [
        candidates.pop()
        if (candidates := alike[_substance(message)])
        else replace(message, id=stable_id(message.id, message.text), synthetic=True)
        for message in reversed(rewritten)
    ]
    return tuple(reversed(matched))


def _substance(message: Message) -> Hashable:
    result = message.result
    parts = result.content if result else message.parts
    text = "".join(part.text for part in parts if isinstance(part, Text))
    return (
        message.role,
        as_recorded(text) if message.role == "assistant" else text,
        result.call_id if result else tuple(call.id for call in message.calls),
        tuple(part.data for part in parts if isinstance(part, Attachment)),
    )
