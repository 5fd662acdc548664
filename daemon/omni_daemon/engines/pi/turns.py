"""Turns pi's live events into omni's."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from omni_daemon.engines.common.errors import quoted
from omni_daemon.engines.events import (
    Activity,
    CommandRan,
    Compacted,
    Delta,
    Ended,
    Event,
    Expanded,
    Noted,
    Printed,
    Said,
    Steered,
    Used,
)
from omni_daemon.engines.pi import errors, expansions
from omni_daemon.engines.pi.charges import charge_of
from omni_daemon.engines.pi.client import Json
from omni_daemon.engines.pi.reader import call_id, read_message
from omni_daemon.engines.pi.records import Record, Tokens
from omni_daemon.engines.pi.wire import Dialog
from omni_protocol.errors import Problem
from omni_protocol.messages import Compaction, Message, new_message_id

_CUT_SHORT = "The reply was cut short at the model's limit on tokens."


class Turn:
    def __init__(self, held: list[Message], prompt: Message | None) -> None:
        self._held = held
        """The engine's context, which this keeps up to date."""
        self._prompt = prompt
        """The prompt, until pi has shown what it made of it."""
        self.steers: list[Message] = []
        """Those that wait in pi's queue, oldest first."""
        self._queued_texts: set[str] = set()
        self._notices: list[str] = []
        self.is_command = False
        """The prompt is a command, and that has not been reported yet."""
        self.problem: Problem | None = None
        self._resets_at: float | None = None
        self._shortfall: str | None = None
        self._diverged = False

    @property
    def is_waiting(self) -> bool:
        """Whether the prompt has not joined the history, and has not been reported as a command."""
        return self._prompt is not None

    def expect(self, prompt: Message) -> None:
        self._prompt = prompt

    def hear(self, event: Json) -> Iterator[Event]:
        match event:
            case {"type": "agent_start"}:
                yield from self.report_command()
            case {"type": "message_update", "assistantMessageEvent": {"delta": str(text)} as step}:
                if step["type"] in ("text_delta", "thinking_delta"):
                    yield Delta("text" if step["type"] == "text_delta" else "thinking", text)
            case {"type": "message_end", "message": message}:
                yield from self._message(msgspec.convert(message, Record))
            case {"type": "queue_update", "steering": list(texts)}:
                self._queued_texts.update(texts)
            case {"type": "tool_execution_update", "partialResult": {"content": list(blocks)}}:
                if text := "".join(block.get("text", "") for block in blocks):
                    yield Printed(call_id(event["toolCallId"]), text, replaces=True)
            case {"method": "setStatus", "statusKey": "omni-limit", "statusText": str(end)}:
                self._resets_at = float(end) if end else None
            case {"type": "auto_retry_start", "delayMs": delay, "errorMessage": words}:
                yield Activity(f"retrying in {delay / 1000:.0f} s: {quoted(words)}")
            case {"type": "compaction_start"}:
                yield Activity("compacting")
            case {"type": "compaction_end", "result": {"usage": dict(usage)}}:
                yield _used(msgspec.convert(usage, Tokens))
            case {"type": "entry_appended", "entry": {"type": "usage", "usage": dict(usage)}}:
                yield _used(msgspec.convert(usage, Tokens))
            case {"type": "entry_appended", "entry": {"type": "context_edit"}}:
                self._diverged = True
            case {"type": "extension_error", "extensionPath": path, "error": words}:
                yield Noted(f"pi's extension {path} failed: {quoted(words)}")

    def notice(self, dialog: Dialog) -> Iterator[Event]:
        if self.is_command:
            self._notices.append(dialog.message)
        else:
            yield (Activity if dialog.notify_type == "info" else Noted)(dialog.message)

    def report_command(self) -> Iterator[Event]:
        if self.is_command:
            # A command may have changed the history in any way.
            self.is_command, self._prompt, self._diverged = False, None, True
            yield CommandRan("\n".join(self._notices))

    def compacted(self, filed: Compaction) -> Compacted:
        """Takes a compaction as the session file has it, where messages have other ids."""
        summary, *kept = filed.replacement
        self._held[:] = [summary, *_under_known_ids(kept, self._held)]
        self._diverged = self._diverged or len(self._held) != len(filed.replacement)
        return Compacted(Compaction(tuple(self._held)))

    def ended(self) -> Ended:
        problem = self.problem
        if problem and problem.kind == "rate_limit" and self._resets_at:
            problem = replace(problem, resets_at=self._resets_at)
        return Ended(
            problem=problem,
            diverged=self._diverged,
            shortfall=self._shortfall,
            sound=True,
        )

    def _message(self, record: Record) -> Iterator[Event]:
        yield from self.report_command()
        message = read_message(record, new_message_id(), time.time())
        if record.role == "user" and (prompt := self._prompt or self._steer_behind(message)):
            if prompt is not self._prompt:
                self.steers.remove(prompt)
                yield Steered(prompt.id)
            self._prompt = None
            self._held.append(replace(prompt, parts=message.parts) if message else prompt)
            if message and (parts := tuple(expansions.changes(prompt, message))):
                yield Expanded(prompt.id, parts)
            return
        if record.role == "assistant":
            failed = record.stop_reason == "error"
            self.problem = errors.of_provider(record.error_message) if failed else None
            self._shortfall = _CUT_SHORT if record.stop_reason == "length" else None
        if message:
            if message.role == "user":  # An extension sent it.
                message = replace(message, synthetic=True)
            self._held.append(message)
            yield Said(message)
        if record.usage:
            yield _used(record.usage, record)

    def _steer_behind(self, message: Message | None) -> Message | None:
        """An extension may have reworded it on its way into the queue."""
        if not (message and self.steers):
            return None
        oldest = self.steers[0] if message.text in self._queued_texts else None
        return next((each for each in self.steers if each.text == message.text), oldest)


def full_output(event: Json) -> Path | None:
    """Returns the temporary file in which pi keeps a tool's output that was too long to send."""
    match event.get("result") or event.get("partialResult"):
        case {"details": {"fullOutputPath": str(name)}} if Path(name).name.startswith("pi-"):
            return Path(name)
    return None


def _under_known_ids(kept: Sequence[Message], held: Sequence[Message]) -> list[Message]:
    """The kept messages are the newest, so they are looked for from the end."""
    newest_first = reversed(held)
    found = [
        next((each for each in newest_first if _gist(each) == _gist(message)), None)
        for message in reversed(kept)
    ]
    return [message for message in reversed(found) if message]


def _gist(message: Message) -> object:
    return message.role, message.text.strip(), [call.id for call in message.calls]


def _used(tokens: Tokens, record: Record | None = None) -> Used:
    reply = record if record and record.role == "assistant" else None
    charge = charge_of(tokens, f"{reply.provider}/{reply.model}" if reply else "", time.time())
    return Used(charge.usage, (tokens.request or None) if reply else None, charges=(charge,))
