"""Decides what of a turn can be reported. No I/O.

Gemini's updates carry neither a tool's name and arguments nor its result, so messages come from
the session file. That may be ahead of the updates, and a reply must not overtake its own deltas.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from omni_daemon.engines.events import Said, Used
from omni_daemon.engines.gemini import hook_context
from omni_daemon.engines.gemini.charges import charge_of
from omni_daemon.engines.gemini.reader import is_added_by_gemini, parts_of
from omni_daemon.engines.gemini.records import Record, as_recorded, bare_id, has_results, pieces
from omni_daemon.engines.gemini.session_file import Recording
from omni_daemon.engines.gemini.signatures import Responses
from omni_protocol.messages import Message, Part, Text, ToolCall


class Turn:
    def __init__(self, recording: Recording, prompt_id: str = "") -> None:
        self.said: dict[str, Message] = {}
        self.window: int | None = None
        self.streamed: list[str] = []
        """The text of the reply that is arriving."""
        self.responses = Responses()
        self.filed_prompt: list[Part] = []
        """The prompt as Gemini has filed it, with the files that it read."""
        self._recording = recording
        self._rewrites = recording.rewrites
        self._prompts = 0
        self._prompt_id = prompt_id
        self._hooked: list[str] = []
        self._records: dict[str | None, Record] = {}
        self._announced: set[str] = set()
        self._counted: set[str | None] = set()
        self._exact_texts: dict[str, str] = {}

    @property
    def rewritten(self) -> bool:
        """Whether Gemini may have done more to its history than add what was reported."""
        return self._recording.rewrites != self._rewrites or self._prompts != 1

    @property
    def awaits_results(self) -> bool:
        messages = self.said.values()
        return sum(len(each.calls) for each in messages) > sum(bool(m.result) for m in messages)

    def add(self, record: Record) -> None:
        # Compression files earlier replies again, but without their model.
        if record.model or (record.type == "user" and has_results(record)):
            self._records[record.id] = record
        elif record.type == "user":
            self._prompts += 1
            if self._prompts == 1:
                self._hooked = hook_context.in_record(record)
                own = (p for p in pieces(record.content) if not is_added_by_gemini(p))
                self.filed_prompt = parts_of(own)

    def end_reply(self) -> None:
        """Keeps the text as it streamed, which is how the model gets it back."""
        if text := "".join(self.streamed):
            self._exact_texts[as_recorded(text)] = text
        self.streamed.clear()

    def announce(self, filed_id: str) -> None:
        """An update named this call, so every delta of its reply has been seen."""
        self.end_reply()
        self._announced.add(filed_id)

    def call(self, filed_id: str) -> ToolCall | None:
        calls = (call for message in reversed(self.said.values()) for call in message.calls)
        return next((call for call in calls if call.id == bare_id(filed_id, call.name)), None)

    def news(self, over: bool = False) -> Iterator[Said | Used]:
        records = list(self._records.values())
        replies = [record for record in records if record.model]
        while replies and not over and not self._was_announced(replies[-1]):
            del records[records.index(replies.pop()) :]
        awaited: list[str] = []
        for message in self._recording.reading().messages(records):
            if message.role == "user":
                continue
            if not message.result:
                awaited = [call.id for call in message.calls]
            elif not over and message.result.call_id != awaited.pop(0):
                break  # A denied call's result is filed only after those of the later calls.
            if message.id not in self.said:
                whole = self._as_streamed(self.responses.signed(message))
                if not self.said:
                    whole = hook_context.kept_in(whole, self._hooked, self._prompt_id)
                self.said[message.id] = whole
                yield Said(whole)
        for record in replies:
            if (tokens := record.tokens) and record.id not in self._counted:
                self._counted.add(record.id)
                charge = charge_of(record.id, record.timestamp, record.model, tokens)
                yield Used(charge.usage, charge.input_tokens, self.window, (charge,))

    def _was_announced(self, reply: Record) -> bool:
        return any(call.id in self._announced for call in reply.tool_calls or ())

    def _as_streamed(self, message: Message) -> Message:
        parts = (
            Text(self._exact_texts.get(as_recorded(part.text), part.text))
            if isinstance(part, Text)
            else part
            for part in message.parts
        )
        return replace(message, parts=tuple(parts))
