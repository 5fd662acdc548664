"""Watching an engine during a turn, for one that has hung or has passed a limit."""

from collections.abc import Callable

import trio

from omni_daemon.engines import events as heard
from omni_protocol import limits
from omni_protocol.errors import OmniError

# The user is told of a silence this many times before it ends the turn.
_ROUNDS = 30


def limit_exceeded(what: str) -> OmniError:
    message = f"The engine gave {what}, so it was stopped."
    return OmniError("too_large", message, "`omni undo` takes the turn back.")


class Watchdog:
    def __init__(self, is_asking: Callable[[], bool]) -> None:
        self._is_asking = is_asking
        self._open_calls: set[str] = set()
        self._silent_rounds = 0
        self._entries = self._streamed = self._said = 0

    @property
    def has_open_calls(self) -> bool:
        return bool(self._open_calls)

    def forget_calls(self) -> None:
        """The calls of an engine that was stopped get no result from it."""
        self._open_calls.clear()

    def hear(self, event: heard.Event) -> None:
        """Raises `OmniError` for the event that passes a limit."""
        self._silent_rounds = -1  # This round has not been silent.
        match event:
            case heard.Delta():
                self._streamed += len(event.text.encode())
            case heard.Said(message):
                self._entries += 1
                self._open_calls.update(call.id for call in message.calls)
                if result := message.result:
                    self._open_calls.discard(result.call_id)
                elif message.role == "assistant":
                    self._streamed, self._said = 0, self._said + len(message.text.encode())
            case heard.Noted() | heard.Compacted() | heard.CommandRan():
                self._entries += 1
        if self._said + self._streamed > limits.TEXT_BYTES:
            raise limit_exceeded(f"a reply of over {limits.TEXT_BYTES // limits.MIB} MiB")
        if self._entries > limits.TURN_ENTRIES:
            raise limit_exceeded(f"over {limits.TURN_ENTRIES:,} messages in one turn")

    async def run(self, tell: Callable[[str], None]) -> None:
        """Raises `OmniError` after too long a silence. A tool or a person may take any time."""
        seconds = limits.SILENT_SECONDS / _ROUNDS
        while True:
            await trio.sleep(seconds)
            is_excused = self._open_calls or self._is_asking()
            self._silent_rounds = -1 if is_excused else self._silent_rounds + 1
            silence = f"has said nothing for {self._silent_rounds * seconds / 60:.0f} minutes"
            if self._silent_rounds >= _ROUNDS:
                raise OmniError("engine_died", f"The engine {silence}, so it was stopped.")
            if self._silent_rounds > 0:
                tell(f"the engine {silence}; `omni interrupt` stops it")
