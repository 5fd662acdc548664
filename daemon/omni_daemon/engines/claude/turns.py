"""Claude Code's output as omni's events, with no I/O.

Two accounts of a turn arrive. The stream is immediate, but lacks the context that Claude Code adds.
The mirror of the session file is complete, but runs up to 100 ms late. Messages are read from the
mirror, and what the stream shows next waits until the messages before it have been reported.
"""

import re
import time
from collections import deque
from collections.abc import Iterable
from itertools import pairwise
from typing import Any
from uuid import uuid4

from omni_daemon.engines.claude.errors import Failure, turn_problem
from omni_daemon.engines.claude.limits import blocked_until
from omni_daemon.engines.claude.mirror import Mirror
from omni_daemon.engines.claude.records import RawLine
from omni_daemon.engines.claude.settings import UNMASK_TOOL
from omni_daemon.engines.claude.state import Tracker
from omni_daemon.engines.claude.turn import BLOCKED, Turn
from omni_daemon.engines.claude.usage import Meter
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.common.errors import RETRY_SECONDS
from omni_daemon.engines.events import (
    Activity,
    Asked,
    Began,
    CommandRan,
    Delta,
    Event,
    Expanded,
    Noted,
    Withdrawn,
)
from omni_protocol.messages import Message, Opaque

_REFUSED = re.compile(r"(/\S+) isn't available in this environment\.")
_RENAMED = "Session renamed to: "
_SHORTFALLS = {
    "max_tokens": "The reply was cut short by the limit on tokens.",
    "model_context_window_exceeded": "The reply was cut short by the model's window.",
    "refusal": "The model refused to go on.",
}


class Turns:
    def __init__(self, known: dict[str, Message], tracker: Tracker | None = None) -> None:
        self._mirror = Mirror(known, tracker)
        self.memory, self._reader = self._mirror.memory, self._mirror.reader
        self.has_jobs = False
        self.must_interrupt = False
        """The turn has failed, while Claude Code still waits to try again."""
        self.tracker = self._reader.tracker
        self._turn: Turn | None = None
        self._events: list[Event] = []
        self._held: deque[Event | frozenset[str]] = deque()
        """Events in order, behind the sets of lines that the mirror must show first."""
        self._meter = Meter()
        self._resets_at: float | None = None

    @property
    def is_waiting_for_mirror(self) -> bool:
        return bool(self._held)

    @property
    def is_prompted(self) -> bool:
        return bool(self._turn and self._turn.prompt_uuid)

    @property
    def may_pause(self) -> bool:
        return bool(self._turn and self._turn.may_pause)

    @property
    def pending(self) -> tuple[Opaque, ...]:
        """Claude Code's own context that no message carries yet."""
        return self._reader.pending

    def drain(self) -> list[Event]:
        events, self._events = self._events, []
        for event in events:
            if isinstance(event, Expanded):
                self.memory.expanded(event)
        return events

    def prompted(self, uuid: str, prompt: Message) -> None:
        # A turn that began by itself at this very moment becomes part of the prompt's turn.
        turn = self._turn = self._turn or Turn(first_step=len(self.memory.steps))
        turn.diverged |= turn.running
        turn.prompt_uuid, turn.prompt_text, turn.undecided = uuid, prompt.text, True
        turn.pending = self.pending
        turn.steers.clear()
        # The model and the tools that a command or a skill names hold only until the next prompt.
        turn.may_pause &= prompt.literal or not prompt.own_text.startswith("/")
        self._mirror.expect(uuid, prompt)

    def steer(self, message: Message) -> None:
        if turn := self._turn:
            turn.steers[message.id] = message

    def take_back(self, message_id: str) -> bool:
        if turn := self._turn:
            turn.steers.pop(message_id, None)
        return all(given.id != message_id for given in self._reader.steers.values())

    def next_steer(self) -> tuple[str, Message] | None:
        """Returns the oldest steer and its line's uuid. It is now too late to take it back."""
        turn = self._turn
        if not (turn and turn.running and turn.steers) or turn.interrupted:
            return None
        uuid, message = str(uuid4()), turn.steers.pop(next(iter(turn.steers)))
        self._reader.steers[uuid] = message
        return uuid, message

    def note_calls(self, calls: Iterable[dict[str, Any]]) -> None:
        """An MCP server may hold something for the turn, such as an open page. So may a skill."""
        tools = {str(call.get("tool_name")) for call in calls} - {UNMASK_TOOL}
        if self._turn and any(tool.startswith("mcp__") or tool == "Skill" for tool in tools):
            self._turn.may_pause = False

    def interrupted(self) -> None:
        if turn := self._turn:
            turn.interrupted = True
            turn.open_asks.clear()
            self._end_if_over(turn)

    def rewound(self, pending: Iterable[Opaque]) -> None:
        self._reader.rewind(pending)

    def fed(self, uuid: str, message: Message | None) -> None:
        self._mirror.fed(uuid, message)

    def began_with(self, lines: list[RawLine]) -> None:
        """Takes Claude Code's own context at the start of a conversation."""
        for raw in lines:
            self._reader.take(raw)

    def asked(self, ask: Asked, by_subagent: bool) -> None:
        turn = self._current()
        turn.open_asks.add(ask.id)
        if turn.replying and not by_subagent:
            turn.asks_after_reply.append(ask)
        else:
            self._hold(ask)

    def answered(self, ask_id: str) -> None:
        if turn := self._turn:
            turn.open_asks.discard(ask_id)
            self._end_if_over(turn)

    def withdraw(self, ask_id: str) -> None:
        if turn := self._turn:
            turn.asks_after_reply = [ask for ask in turn.asks_after_reply if ask.id != ask_id]
            self._hold(Withdrawn(ask_id))

    def stop_waiting(self) -> None:
        """Stops waiting for a line that was streamed but never copied from the session file."""
        self._events += [item for item in self._held if not isinstance(item, frozenset)]
        self._held.clear()

    def take(self, output: Output) -> None:
        if output.parent_tool_use_id:
            return
        match output.type:
            case "stream_event" if output.event and self._turn:
                self._take_stream(self._turn, output.event)
            case "assistant" | "user" if self._turn:
                self._turn.take_message(output)
            case "transcript_mirror":
                self._take_lines(output.entries)
            case "rate_limit_event":
                self._resets_at = blocked_until(output.rate_limit_info)
            case "system":
                self._take_system(output)
            case "control_cancel_request" if self._turn:
                self.withdraw(output.request_id)
                self.answered(output.request_id)
            case "command_lifecycle" if self._turn and output.state == "cancelled":
                self._take_cancellation(self._turn, output.command_uuid)
            case "conversation_reset" if self._turn:
                self._turn.diverged = self._turn.was_reset = True
                self._turn.undecided = False
                self._events.append(CommandRan("Nothing changed. Send /clear to wipe the context."))
            case "result" if self._turn:
                self._take_result(self._turn, output)

    def _current(self) -> Turn:
        if self._turn is None:
            self._turn = Turn(first_step=len(self.memory.steps))
            self._events.append(Began())
        return self._turn

    def _take_stream(self, turn: Turn, event: dict[str, Any]) -> None:
        match event:
            case {"delta": {"type": "text_delta", "text": str(text)}} if text:
                self._hold(Delta("text", text))
            case {"delta": {"type": "thinking_delta", "thinking": str(text)}} if text:
                self._hold(Delta("thinking", text))
            case {"type": "message_start", "message": {"model": str(), "usage": dict()} as reply}:
                # Claude Code forgets the blocks of a reply that broke off and was asked for again.
                turn.diverged |= turn.replying and bool(turn.streamed)
                turn.replying = turn.reached_model = True
                self._events.append(self._meter.note_request(reply))
                self._hold(frozenset(turn.streamed))
                turn.streamed.clear()
            case {"type": "message_delta", "delta": {"stop_reason": reason}}:
                turn.replying = False
                if isinstance(counts := event.get("usage"), dict):
                    self._events.append(self._meter.note_counts(counts))
                turn.shortfall = _SHORTFALLS.get(reason, turn.shortfall)
                if reason == "tool_use":  # Any other reply waits for the lines that follow it.
                    self._hold(frozenset(turn.streamed))
                self._hold(*turn.asks_after_reply)
                turn.asks_after_reply.clear()

    def _take_lines(self, lines: list[RawLine]) -> None:
        for raw, following in pairwise([*lines, {}]):
            if "uuid" not in raw:
                self.tracker.take(raw)
            elif self._mirror.is_new(raw):
                self._events += self._mirror.take(raw, self._turn)
                if self._turn:
                    self._turn.take_line(raw)
            # Attachments may complete what is open, as restored files do a compaction.
            if self._turn and following.get("type") != "attachment":
                self._hold()

    def _take_cancellation(self, turn: Turn, uuid: str | None) -> None:
        """A prompt that is interrupted before it has started gets no result."""
        if turn.interrupted and uuid == turn.prompt_uuid and not turn.running:
            turn.prompt_uuid = None
            self._reader.expect(None)
            self._end_if_over(turn)

    def _take_system(self, output: Output) -> None:
        match output.subtype:
            case "init":
                self._current().running = True
            case "status" if output.status == "compacting":
                self._events.append(Activity("compacting"))
            case "status" if output.compact_error and self._turn and self._turn.running:
                self._events.append(Noted(f"Compaction failed: {output.compact_error}"))
            case "api_retry" if self._turn:
                self._take_retry(self._turn, str(output.error), output.retry_delay_ms / 1000)
            case "task_progress" if self._turn and output.description:
                self._events.append(Activity(f"subagent: {output.description}"))
            case "model_fallback" | "model_refusal_fallback" if output.fallback_model:
                self._events.append(Noted(f"Claude Code fell back to {output.fallback_model}."))
            case "informational" if self._turn and output.content:
                if not BLOCKED.match(text := str(output.content)):  # The result repeats it.
                    self._events.append(Activity(text))

    def _take_retry(self, turn: Turn, code: str, seconds: float) -> None:
        cause = code.replace("_", " ")
        if seconds <= RETRY_SECONDS:
            self._events.append(Activity(f"{cause}: retrying in {seconds:.1f} s"))
            return
        text = f"{cause}; the next try would be in {seconds:.0f} s."
        turn.problem = turn_problem(
            Failure(codes=(code,), text=text, resets_at=time.time() + seconds)
        )
        turn.interrupted = self.must_interrupt = True

    def _take_result(self, turn: Turn, result: Output) -> None:
        turn.running = turn.replying = False
        if turn.interrupted:
            turn.open_asks.clear()
        self._hold(*turn.asks_after_reply)
        self.stop_waiting()
        turn.take_result(
            result,
            has_attachments=result.is_error and self.memory.has_attachments,
            resets_at=self._resets_at if (self._resets_at or 0) > time.time() else None,
        )
        if turn.interrupted or turn.prompt_uuid in result.user_message_uuids or not result.origin:
            turn.prompt_uuid = None
            never_sent = not (result.is_error or turn.problem or self._reader.prompt_became)
            if turn.undecided and (never_sent or self._reader.prompt_became == "command"):
                self._events.append(_command_ran(turn, result.text))
            turn.undecided = False
            self._reader.expect(None)
        self._reader.finish()
        self._report(turn)
        self._events.append(self._meter.used(result))
        self._end_if_over(turn)

    def _hold(self, *items: Event | frozenset[str]) -> None:
        """Queues the items, and lets out all that need not wait any longer."""
        assert self._turn
        turn = self._turn
        self._held += items
        while self._held:
            item = self._held[0]
            if not isinstance(item, frozenset):
                self._events.append(item)
            elif item <= turn.mirrored:
                self._reader.flush()
                self._report(turn)
            else:
                break
            self._held.popleft()
        self._report(turn)

    def _report(self, turn: Turn) -> None:
        if turn.undecided:
            became = self._reader.prompt_became
            if became == "command" and turn.reached_model:
                self._events.append(CommandRan())  # It has gone on to the model: no output comes.
            elif became != "message" and not turn.diverged:
                return
            turn.undecided = False
        self._events += self._mirror.drain(turn, has_jobs=self.has_jobs)

    def _end_if_over(self, turn: Turn) -> None:
        if turn.is_over:
            self.stop_waiting()
            self._turn = None
            self._mirror.end(turn)
            self._events.append(turn.ending())


def _command_ran(turn: Turn, output: str) -> CommandRan:
    if refused := _REFUSED.fullmatch(output.strip()):
        turn.refuse(f"{refused[1]} works only in Claude Code's own interface.")
        return CommandRan()
    match turn.prompt_text.split():
        case ["/rename" | "/name", *_] if output.startswith(_RENAMED):
            return CommandRan(output, title=output.removeprefix(_RENAMED))
        case ["/model", model] if output.startswith("Set model to"):
            return CommandRan(output, model)
    return CommandRan(output)
