"""The reply that is streaming: kept in memory, and saved beside the chain about once a second."""

from contextlib import suppress

import trio

from omni_daemon.engines.events import Delta
from omni_daemon.running.core import Core
from omni_daemon.store import unsent
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Part, Text, Thinking

_CHECKPOINT_SECONDS = 0.9


class Reply:
    def __init__(self, core: Core, session_id: str) -> None:
        self._core = core
        self._session_id = session_id
        self._pieces: dict[str, list[str]] = {"text": [], "thinking": []}
        self._unsaved = trio.Event()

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
        self._unsaved.set()
        self._core.hub.publish([events.Delta(self._session_id, delta.kind, delta.text)])

    def clear(self) -> None:
        self._pieces = {"text": [], "thinking": []}

    def as_message(self) -> Message | None:
        """It names no engine, because unfinished reasoning is unsigned and must go to none."""
        thinking, text = self.thinking, self.text
        parts: tuple[Part, ...] = (Thinking(thinking),) if thinking.strip() else ()
        parts += (Text(text),) if text.strip() else ()
        return Message("assistant", parts) if parts else None

    async def keep_saved(self) -> None:
        while True:
            await self._unsaved.wait()
            await trio.sleep(_CHECKPOINT_SECONDS)
            self._unsaved = trio.Event()
            # The reply is paid for, so it goes on in memory while the disk is full.
            with suppress(OmniError):
                # Read inside the transaction, so that it cannot outdate a message that just landed.
                await self._core.transact(
                    lambda t: unsent.set_checkpoint(t.db, self._session_id, self.as_message())
                )
