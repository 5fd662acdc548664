"""Claude Code's output as omni's events, with no I/O.

Two accounts of a turn arrive. The stream is immediate, but lacks the context that Claude Code adds.
The mirror of the session file is complete, but runs up to 100 ms late. Messages are read from the
mirror, and what the stream shows next waits until the messages before it have been reported.
"""

import re
from collections import deque
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.engines.claude.errors import turn_problem, unsupported
from omni_daemon.engines.claude.memory import CutPoint, LiveReader, Memory, Step
from omni_daemon.engines.claude.records import KIND, LOCAL_MODEL, RawLine, refuses_reasoning
from omni_daemon.engines.claude.state import Tracker
from omni_daemon.engines.claude.usage import Meter
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.common import guards
from omni_daemon.engines.common.errors import RETRY_SECONDS
from omni_daemon.engines.events import (
    Activity,
    Asked,
    Began,
    CommandRan,
    Compacted,
    Delta,
    Ended,
    Event,
    Expanded,
    Noted,
    Said,
    Withdrawn,
)
from omni_daemon.history.conversation import stable_id
from omni_protocol.errors import Problem
from omni_protocol.messages import Compaction, Message, Text

_SHORTFALLS = {
    "max_tokens": "The reply was cut short by the limit on tokens.",
    "model_context_window_exceeded": "The reply was cut short by the model's window.",
    "refusal": "The model refused to go on.",
}
# A process that is not logged in never will be, and one that omni cannot read is of no use.
_UNSOUND = ("not_logged_in", "unsupported")
_BLOCKED = re.compile(
    r"(?:UserPrompt\w+ operation blocked|Operation stopped) by hook:?"
    r"(.*?)(?:\nOriginal prompt:|\Z)",
    re.DOTALL,
)
_TRANSCRIPT_POINTER = re.compile(
    r"\n*If you need specific details from before compaction .*\.jsonl"
)


class _Turn(Struct, kw_only=True):
    """A turn as omni sees it, which lasts while any of the first three fields is set."""

    prompt_uuid: str | None = None
    running: bool = False
    open_asks: set[str] = set()
    prompt_text: str = ""
    undecided: bool = False
    """The prompt may yet turn out to have been taken as a command."""
    interrupted: bool = False
    diverged: bool = False
    blocked: bool = False
    was_reset: bool = False
    """An alias of /clear ran, so the engine is now in a conversation that omni does not have."""
    problem: Problem | None = None
    error_code: str | None = None
    shortfall: str | None = None
    streamed: set[str] = set()
    mirrored: set[str] = set()
    reached_model: bool = False
    replying: bool = False
    asks_after_reply: list[Asked] = []
    first_step: int = 0
    """How many steps the memory had before it."""
    cuts: dict[str, CutPoint] = {}
    """Its user lines in order, by the id of the message that each may become."""
    marker: CutPoint | None = None
    """The line with which Claude Code tells the model of an interrupt."""


class Turns:
    def __init__(self, known: dict[str, Message], tracker: Tracker | None = None) -> None:
        self.memory = Memory(known)
        self.has_jobs = False
        self.must_interrupt = False
        """The turn has failed, while Claude Code still waits to try again."""
        self._reader = LiveReader(known, tracker)
        self.tracker = self._reader.tracker
        self._prompt: tuple[str, Message] | None = None
        self._fed: set[str] = set()
        self._turn: _Turn | None = None
        self._events: list[Event] = []
        self._held: deque[Event | frozenset[str]] = deque()
        """Events in order, behind the sets of lines that the mirror must show first."""
        self._meter = Meter()

    @property
    def is_waiting_for_mirror(self) -> bool:
        return bool(self._held)

    @property
    def is_prompted(self) -> bool:
        return bool(self._turn and self._turn.prompt_uuid)

    def drain(self) -> list[Event]:
        events, self._events = self._events, []
        for event in events:
            if isinstance(event, Expanded):
                self.memory.expanded(event)
        return events

    def prompted(self, uuid: str, prompt: Message) -> None:
        # A turn that began by itself at this very moment becomes part of the prompt's turn.
        turn = self._turn = self._turn or _Turn(first_step=len(self.memory.steps))
        turn.diverged |= turn.running
        turn.prompt_uuid, turn.prompt_text, turn.undecided = uuid, prompt.text, True
        self._prompt = uuid, prompt
        self._reader.expect(self._prompt)

    def interrupted(self) -> None:
        if turn := self._turn:
            turn.interrupted = True
            turn.open_asks.clear()
            self._end_if_over(turn)

    def rewound(self, keep: int, cut: CutPoint) -> None:
        self.memory.rewind(keep, cut)
        if cut.pending is not None:
            self._reader.rewind(cut.pending)

    def fed(self, uuid: str, message: Message) -> None:
        """Notes a line that omni wrote. The mirror may show it much later."""
        self._fed.add(uuid)
        self._reader.know(uuid, message)
        self.memory.add(message, uuid)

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
                if output.api_error == "no_credential":
                    self._turn.error_code = "authentication_failed"
                elif isinstance(output.error, str):
                    self._turn.error_code = output.error
                elif output.uuid and output.message.get("model") != LOCAL_MODEL:
                    self._turn.streamed.add(output.uuid)
            case "transcript_mirror":
                for raw in output.entries:
                    if "uuid" not in raw:
                        self.tracker.take(raw)
                    elif not (raw.get("isSidechain") or raw["uuid"] in self._fed):
                        self._take_line(raw)
            case "system":
                self._take_system(output)
            case "control_cancel_request" if self._turn:
                self._hold(Withdrawn(output.request_id))
                self.answered(output.request_id)
            case "command_lifecycle" if self._turn and output.state == "cancelled":
                self._take_cancellation(self._turn, output.command_uuid)
            case "conversation_reset" if self._turn:
                self._turn.diverged = self._turn.was_reset = True
                self._turn.undecided = False
                self._events.append(CommandRan("Nothing changed. Send /clear to wipe the context."))
            case "result" if self._turn:
                self._take_result(self._turn, output)

    def _current(self) -> _Turn:
        if self._turn is None:
            self._turn = _Turn(first_step=len(self.memory.steps))
            self._events.append(Began())
        return self._turn

    def _take_stream(self, turn: _Turn, event: dict[str, Any]) -> None:
        match event:
            case {"delta": {"type": "text_delta", "text": str(text)}} if text:
                self._hold(Delta("text", text))
            case {"delta": {"type": "thinking_delta", "thinking": str(text)}} if text:
                self._hold(Delta("thinking", text))
            case {"type": "message_start", "message": {"model": str(model), "usage": dict(usage)}}:
                # Claude Code forgets the blocks of a reply that broke off and was asked for again.
                turn.diverged |= turn.replying and bool(turn.streamed)
                turn.replying = turn.reached_model = True
                self._meter.note_request(model, usage)
                self._hold(frozenset(turn.streamed))
                turn.streamed.clear()
            case {"type": "message_delta", "delta": {"stop_reason": reason}}:
                turn.replying = False
                turn.shortfall = _SHORTFALLS.get(reason, turn.shortfall)
                if reason == "tool_use":  # Any other reply waits for the lines that follow it.
                    self._hold(frozenset(turn.streamed))
                self._hold(*turn.asks_after_reply)
                turn.asks_after_reply.clear()

    def _take_line(self, raw: RawLine) -> None:
        turn = self._turn
        is_user_line = _is_user_line(raw)
        if is_user_line:
            self.memory.user_lines.append(raw["uuid"])
        # The session records an interrupt in a note, for every engine, so the marker is cut off.
        if turn and turn.interrupted and raw["uuid"] != turn.prompt_uuid and _is_marker(raw):
            turn.marker = turn.marker or CutPoint(raw["uuid"], pending=None)
        elif not (turn and (turn.was_reset or turn.marker)):
            self._reader.take(raw)
            if turn and is_user_line:
                self._note_cut(turn, raw["uuid"])
            elif is_user_line:
                self.memory.steps.append(Step(None))
        self._events += map(Noted, self.tracker.take_losses())
        if refuses_reasoning(raw):
            self._events.append(
                Noted("Claude refused earlier reasoning, so it went on without it.")
            )
        if turn:
            turn.mirrored.add(raw["uuid"])
            turn.diverged |= self._reader.prompt_was_overtaken
            self._hold()

    def _note_cut(self, turn: _Turn, uuid: str) -> None:
        cut = turn.cuts[stable_id(KIND, uuid, 0)] = CutPoint(uuid, self._reader.pending)
        if self._prompt and self._prompt[0] == uuid and self._reader.prompt_became == "message":
            self.memory.steps.append(Step(self._prompt[1], cut))

    def _take_cancellation(self, turn: _Turn, uuid: str | None) -> None:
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
                if not _BLOCKED.match(text := str(output.content)):  # The result repeats it.
                    self._events.append(Activity(text))

    def _take_retry(self, turn: _Turn, code: str, seconds: float) -> None:
        cause = code.replace("_", " ")
        if seconds <= RETRY_SECONDS:
            self._events.append(Activity(f"{cause}: retrying in {seconds:.1f} s"))
            return
        turn.problem = turn_problem(code, f"{cause}; the next try would be in {seconds:.0f} s.")
        turn.interrupted = self.must_interrupt = True

    def _take_result(self, turn: _Turn, result: Output) -> None:
        turn.running = turn.replying = False
        if turn.interrupted:
            turn.open_asks.clear()
        self._hold(*turn.asks_after_reply)
        self.stop_waiting()
        text = str(result.result or "; ".join(map(str, result.errors)))
        if turn.prompt_uuid and not turn.reached_model and (block := _BLOCKED.match(text)):
            turn.problem, turn.blocked = guards.blocked(block[1]), True
            turn.undecided = False
        elif result.is_error and not turn.interrupted:
            too_long = result.terminal_reason in ("prompt_too_long", "blocking_limit")
            turn.problem = turn_problem(
                result.terminal_reason if too_long else turn.error_code, text
            )
        elif turn.streamed and not turn.mirrored and not turn.diverged:
            turn.problem = unsupported("does not report its transcript").problem
        if turn.interrupted or turn.prompt_uuid in result.user_message_uuids or not result.origin:
            turn.prompt_uuid = None
            never_sent = not (result.is_error or turn.problem or self._reader.prompt_became)
            if turn.undecided and (never_sent or self._reader.prompt_became == "command"):
                self._events.append(_command_ran(turn.prompt_text, text))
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

    def _report(self, turn: _Turn) -> None:
        if turn.undecided:
            became = self._reader.prompt_became
            if became == "command" and turn.reached_model:
                self._events.append(CommandRan())  # It has gone on to the model: no output comes.
            elif became != "message" and not turn.diverged:
                return
            turn.undecided = False
        for entry in self._reader.drain():
            if isinstance(entry, Message):
                # A hook's reason for stopping a prompt is recorded as if the user had said it.
                if turn.reached_model or entry.role != "user" or not _BLOCKED.match(entry.text):
                    self._events.append(Said(entry))
                    self.memory.steps.append(Step(entry, turn.cuts.get(entry.id)))
                else:
                    turn.marker = turn.marker or turn.cuts.get(entry.id)
            elif isinstance(entry, Compaction):
                compaction = self._lasting(turn, entry)
                self._events.append(Compacted(compaction))
                self.memory.steps = [Step(message) for message in compaction.replacement]
                turn.first_step = 0
                turn.cuts.clear()
        self._events += self._reader.expansions.drain()

    def _lasting(self, turn: _Turn, compaction: Compaction) -> Compaction:
        """Removes the summary's pointer to the session file, which is deleted when the engine ends.

        That takes a rebuild, which is not worth it once work has gone on from the summary.
        """
        if turn.running or self.has_jobs:
            return compaction
        summary, *rest = compaction.replacement
        parts = tuple(
            Text(_TRANSCRIPT_POINTER.sub("", part.text)) if isinstance(part, Text) else part
            for part in summary.parts
        )
        turn.diverged |= parts != summary.parts
        return Compaction((replace(summary, parts=parts), *rest))

    def _end_if_over(self, turn: _Turn) -> None:
        if not turn.running and (turn.problem or not (turn.prompt_uuid or turn.open_asks)):
            self.stop_waiting()
            self._turn = self._prompt = None
            self._note_strays(turn)
            is_sound = turn.problem.kind not in _UNSOUND if turn.problem else turn.interrupted
            self._events.append(
                Ended(
                    problem=turn.problem,
                    diverged=turn.diverged,
                    shortfall=turn.shortfall,
                    blocked=turn.blocked,
                    sound=is_sound,
                )
            )

    def _note_strays(self, turn: _Turn) -> None:
        """Marks where the engine's history stops being the one that was reported."""
        if turn.was_reset:
            self.memory.steps = [Step(None)]
        elif turn.diverged:
            # The first line's place is known only if nothing of the turn was compacted away.
            first = next(iter(turn.cuts.values()), None) if turn.first_step else None
            self.memory.steps.insert(turn.first_step, Step(None, first))
        elif turn.marker:
            self.memory.steps.append(Step(None, turn.marker))


def _is_marker(raw: RawLine) -> bool:
    """The line has no flag of its own if the interrupt came before the prompt was recorded."""
    match raw:
        case {"type": "user", "message": {"content": [{"type": "text", "text": str(text)}]}}:
            return text.startswith("[Request interrupted by user")
    return False


def _is_user_line(raw: RawLine) -> bool:
    match raw:
        case {"type": "user", "message": {"content": [{"type": "tool_result"}, *_]}}:
            return False
    return raw.get("type") == "user"


def _command_ran(prompt: str, output: str) -> CommandRan:
    match prompt.split():
        case ["/model", model] if output.startswith("Set model to"):
            return CommandRan(output, model)
    return CommandRan(output)
