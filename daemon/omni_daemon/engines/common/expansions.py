"""Collecting what an engine adds to prompts. It records that after the prompt itself."""

from collections import defaultdict
from collections.abc import MutableSequence

from omni_daemon.engines.events import Expanded
from omni_daemon.history.expansions import with_expansions
from omni_protocol.messages import Attachment, Entry, Message, Text


class Collector:
    """A live turn calls `drain`, and an import calls `attach_in` at the end of its file."""

    def __init__(self) -> None:
        self._by_prompt: defaultdict[str, list[Text | Attachment]] = defaultdict(list)
        self._unreported: list[Expanded] = []

    def add(self, prompt_id: str, part: Text | Attachment) -> None:
        self._by_prompt[prompt_id].append(part)
        if self._unreported and self._unreported[-1].prompt_id == prompt_id:
            self._unreported[-1].parts += (part,)
        else:
            self._unreported.append(Expanded(prompt_id, (part,)))

    def drain(self) -> list[Expanded]:
        events, self._unreported = self._unreported, []
        return events

    def attached_to(self, message: Message) -> Message:
        added = self._by_prompt.get(message.id)
        return with_expansions(message, added) if added else message

    def attach_in(self, entries: MutableSequence[Entry]) -> None:
        for place, entry in enumerate(entries if self._by_prompt else ()):
            if isinstance(entry, Message) and entry.id in self._by_prompt:
                entries[place] = self.attached_to(entry)
