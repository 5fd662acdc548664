"""A session file, folded line by line as Gemini CLI does. It serves live turns and import."""

import re
from collections import Counter

from omni_daemon.engines.gemini.reader import Reader, under_known_ids
from omni_daemon.engines.gemini.records import KIND, OPENING, Content, Line, Patch, Record, pieces
from omni_daemon.history.conversation import Conversation
from omni_protocol.decoding import decode_json
from omni_protocol.messages import Compaction, Entry, Message

_DIRECTORY = re.compile(r"\*\*Workspace Directories:\*\*\n +- (.+)")
_AFTER_SUMMARY = "Got it. Thanks for the additional context!"


class Recording:
    def __init__(self) -> None:
        self.session_id = ""
        self.rewrites = 0
        """How often Gemini has changed what it had already filed."""
        self.opening: Record | None = None
        """What Gemini last put in front of the history."""
        self._start_time = ""
        self._title: str | None = None
        self._cwd: str | None = None
        self._records: dict[str | None, Record] = {}
        self._skipped = Counter[str]()
        self._compressed: list[Entry] = []
        """The transcript up to the last compression, which ends it."""
        self._carried_over: dict[str, Message] = {}
        """What that compression left the model, by the ids that it is now filed under."""

    def feed(self, data: bytes) -> Record | None:
        """Takes one line, and returns it if it is a record."""
        try:
            return self.apply(decode_json(data, Line))
        except ValueError:
            self._skipped["damaged line"] += bool(data.strip())
            return None

    def apply(self, line: Line) -> Record | None:
        if line.rewind_to is not None:
            ids = list(self._records)
            end = ids.index(line.rewind_to) if line.rewind_to in self._records else 0
            self._keep([self._records[each] for each in ids[:end]])
        elif line.patch:
            self._patch(line.patch)
        elif line.id is not None:
            self._add(line)
            return line
        elif line.changes or line.session_id:
            self._set(line.changes or line)
        else:
            self._skipped["unknown record"] += 1
        return None

    @property
    def has_gaps(self) -> bool:
        """Whether a line could not be understood."""
        return bool(self._skipped["damaged line"] or self._skipped["unknown record"])

    def reading(self, as_held: bool = False) -> Reader:
        return Reader(self.session_id, self._start_time, as_held)

    def context(self) -> list[Message]:
        """Returns what Gemini now holds."""
        return self.reading(as_held=True).messages(self._records.values())

    def conversation(self) -> Conversation:
        reading = self.reading()
        messages = reading.messages(self._records.values())
        return Conversation(
            entries=self._compressed + [m for m in messages if m.id not in self._carried_over],
            source_id=self.session_id,
            engine=KIND,
            model=next((m.model for m in reversed(messages) if m.engine == KIND and m.model), None),
            title=self._title,
            cwd=self._cwd,
            skipped=self._skipped + reading.skipped,
        )

    def _set(self, header: Line) -> None:
        self.session_id = self.session_id or header.session_id or ""
        self._start_time = header.start_time or self._start_time
        self._title = header.summary or self._title
        if header.messages is not None:
            for record in header.messages:
                self._add(record)
            self._keep(header.messages)

    def _add(self, record: Record) -> None:
        self._records[record.id] = record
        if record.type != "user" or record.omni is not None:
            return
        text = next((piece.text for piece in pieces(record.content) if piece.text), "")
        if text.startswith(OPENING):
            if self.opening is None or self.opening.id == record.id:
                self.opening = Record(id=record.id, type="user", content=text)
            if found := _DIRECTORY.search(text):
                self._cwd = found[1]

    def _patch(self, patch: Patch) -> None:
        self.rewrites += 1
        updates = [
            (record, update.content)
            for update in (patch, *patch.updates)
            if (record := self._records.get(update.id)) and update.content is not None
        ]
        # When it shortens tool output, Gemini also merges neighbours of one role.
        shortens = any(record.type == "user" and not _is_text(new) for record, new in updates)
        for record, new in updates:
            if shortens and record.original is None:
                record.original = record.content or []
            record.content = new
        removed = set(patch.remove_ids)
        places: dict[str | None, int] = {each: i for i, each in enumerate(patch.order_ids)}
        kept, place = [], -1
        for record in self._records.values():
            if record.id in removed and shortens:
                record.absorbed = True
            elif record.id in removed:
                continue
            place = places.get(record.id, place if record.absorbed else -1)
            kept.append((place, record))
        self._keep([record for _, record in sorted(kept, key=lambda pair: pair[0])])

    def _keep(self, kept: list[Record]) -> None:
        """Makes `kept` the whole history."""
        self.rewrites += 1
        before = list(self._records.values())
        held = [record for record in kept if not record.absorbed]
        opener = _first_reply(held)
        compressed = opener is not _first_reply(before) and _text(opener) == _AFTER_SUMMARY
        self._records = {record.id: record for record in (held if compressed else kept)}
        lost = self.reading().messages(each for each in before if each.id not in self._records)
        if compressed:
            self._compress(lost, self.context())
        else:
            self._skipped["cancelled or rewound message"] += len(lost)

    def _compress(self, lost: list[Message], left: list[Message]) -> None:
        # In mid-turn, the last results are filed again after the summary.
        while left[-1].calls and lost and lost[-1].result:
            lost.pop()
        self._compressed += [message for message in lost if message.id not in self._carried_over]
        known = [self._carried_over.get(message.id, message) for message in lost]
        replacement = under_known_ids(left, known)
        self._compressed.append(Compaction(replacement))
        self._carried_over = {new.id: old for new, old in zip(left, replacement, strict=True)}


def _first_reply(records: list[Record]) -> Record | None:
    return next((record for record in records if record.type == "gemini"), None)


def _text(record: Record | None) -> str:
    """Returns the text of the record's first piece."""
    content = pieces(record.content) if record else []
    return (content[0].text or "") if content else ""


def _is_text(content: Content) -> bool:
    return [piece.text is not None for piece in pieces(content)] == [True]
