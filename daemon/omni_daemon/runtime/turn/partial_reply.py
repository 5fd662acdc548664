"""The reply that is streaming: kept in memory, and saved beside the chain as it grows."""

from omni_daemon.engines.events import Delta
from omni_daemon.runtime.resources import Resources
from omni_protocol import events
from omni_protocol.messages import Message, Part, Text, Thinking


class PartialReply:
    def __init__(self, resources: Resources, session_id: str) -> None:
        self._resources = resources
        self._session_id = session_id
        self._pieces: dict[str, list[str]] = {"text": [], "thinking": []}

    @property
    def text(self) -> str:
        return "".join(self._pieces["text"])

    @property
    def thinking(self) -> str:
        return "".join(self._pieces["thinking"])

    def add(self, delta: Delta) -> None:
        if not delta.text:
            return
        self._pieces[delta.kind].append(delta.text)
        self._resources.checkpoints.save_soon(self._session_id, self.as_message)
        self._resources.hub.publish([events.Delta(self._session_id, delta.kind, delta.text)])

    def clear(self) -> None:
        self._pieces = {"text": [], "thinking": []}

    def as_message(self) -> Message | None:
        """The message names no engine, so that its unsigned reasoning is never sent to one."""
        thinking, text = self.thinking, self.text
        parts: tuple[Part, ...] = (Thinking(thinking),) if thinking.strip() else ()
        parts += (Text(text),) if text.strip() else ()
        return Message("assistant", parts) if parts else None
