"""Reads a live turn's messages from the mirror of the session file, and notes where each begins."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from omni_daemon.engines.claude.memory import CutPoint, LiveReader, Memory, Step
from omni_daemon.engines.claude.records import KIND, RawLine, refuses_reasoning
from omni_daemon.engines.claude.state import Tracker
from omni_daemon.engines.claude.turn import BLOCKED, Turn
from omni_daemon.engines.events import Compacted, Event, Noted, Said, Steered
from omni_daemon.history.conversation import stable_id
from omni_protocol.messages import Compaction, Message, Text

_TRANSCRIPT_POINTER = re.compile(
    r"\n*If you need specific details from before compaction .*\.jsonl"
)


class Mirror:
    def __init__(self, known: dict[str, Message], tracker: Tracker | None) -> None:
        self.memory = Memory(known)
        self.reader = LiveReader(known, tracker)
        self._prompt: tuple[str, Message] | None = None
        self._fed: set[str] = set()

    def expect(self, uuid: str, prompt: Message) -> None:
        self._prompt = uuid, prompt
        self.reader.expect(self._prompt)

    def fed(self, uuid: str, message: Message | None) -> None:
        """Notes a line that omni wrote. The mirror may show it much later."""
        self._fed.add(uuid)
        if message:
            self.reader.know(uuid, message)
            self.memory.add(message, uuid)
        else:
            self.memory.note_line(uuid, is_users=True)

    def is_new(self, raw: RawLine) -> bool:
        return not (raw.get("isSidechain") or raw["uuid"] in self._fed)

    def take(self, raw: RawLine, turn: Turn | None) -> Iterable[Noted]:
        is_user_line, is_reply = _is_user_line(raw), raw.get("type") == "assistant"
        if is_user_line or is_reply:
            self.memory.note_line(raw["uuid"], is_users=is_user_line)
        elif (source := raw.get("attachment", {}).get("source_uuid")) in self.reader.steers:
            self.memory.note_line(source, is_users=True)
        # The session records an interrupt in a note, for every engine, so the marker is cut off.
        if turn and turn.interrupted and raw["uuid"] != turn.prompt_uuid and _is_marker(raw):
            turn.marker = turn.marker or CutPoint(raw["uuid"], pending=None)
        elif not (turn and (turn.was_reset or turn.marker)):
            self.reader.take(raw)
            if turn and (is_user_line or is_reply):
                self._note_cut(turn, raw["uuid"], is_reply)
            elif is_user_line:
                self.memory.steps.append(Step(None))
        if turn:
            turn.mirrored.add(raw["uuid"])
            turn.diverged |= self.reader.prompt_was_overtaken
            turn.error_details = str(raw.get("errorDetails") or turn.error_details)
        notes = self.reader.tracker.take_losses()
        if refuses_reasoning(raw):
            notes.append("Claude refused earlier reasoning, so it went on without it.")
        return map(Noted, notes)

    def _note_cut(self, turn: Turn, uuid: str, is_reply: bool) -> None:
        cut = CutPoint(uuid, is_reply=True) if is_reply else CutPoint(uuid, self.reader.pending)
        turn.cuts[stable_id(KIND, uuid, 0)] = cut
        if self._prompt and self._prompt[0] == uuid and self.reader.prompt_became == "message":
            self.memory.steps.append(Step(self._prompt[1], cut))

    def drain(self, turn: Turn, *, has_jobs: bool) -> Iterator[Event]:
        """Yields the entries that are whole, and remembers them."""
        for entry in self.reader.drain():
            if isinstance(entry, Message) and self._is_steer(entry):
                yield Steered(entry.id, entry)
                self.memory.steps.append(Step(entry))
            elif isinstance(entry, Message):
                # A hook's reason for stopping a prompt is recorded as if the user had said it.
                if turn.reached_model or entry.role != "user" or not BLOCKED.match(entry.text):
                    yield Said(entry)
                    self.memory.steps.append(Step(entry, turn.cuts.get(entry.id)))
                else:
                    turn.marker = turn.marker or turn.cuts.get(entry.id)
            elif isinstance(entry, Compaction):
                # That takes a rebuild, which is not worth it once work has gone on.
                compaction = entry if turn.running or has_jobs else _without_pointer(entry)
                turn.diverged |= compaction != entry
                yield Compacted(compaction)
                self.memory.steps = [Step(message) for message in compaction.replacement]
                turn.first_step = 0
                turn.cuts.clear()
        yield from self.reader.expansions.drain()

    def _is_steer(self, message: Message) -> bool:
        return any(steer.id == message.id for steer in self.reader.steers.values())

    def end(self, turn: Turn) -> None:
        """Marks where the engine's history stops being the one that was reported."""
        if turn.is_refused and self._prompt:
            # The command and its refusal would go to the model with the next prompt.
            turn.marker = CutPoint(self._prompt[0], turn.pending)
            self.memory.note_line(self._prompt[0], is_users=True)
        self._prompt = None
        self.reader.steers.clear()
        if turn.was_reset:
            self.memory.steps = [Step(None)]
        elif turn.diverged:
            # The first line's place is known only if nothing of the turn was compacted away.
            cuts = (cut for cut in turn.cuts.values() if not cut.is_reply)
            first = next(cuts, None) if turn.first_step else None
            self.memory.steps.insert(turn.first_step, Step(None, first))
        elif turn.marker:
            self.memory.steps.append(Step(None, turn.marker))


def _without_pointer(compaction: Compaction) -> Compaction:
    """Removes the summary's pointer to the session file, which is deleted when the engine ends."""
    summary, *rest = compaction.replacement
    parts = tuple(
        Text(_TRANSCRIPT_POINTER.sub("", part.text)) if isinstance(part, Text) else part
        for part in summary.parts
    )
    return Compaction((replace(summary, parts=parts), *rest))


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
