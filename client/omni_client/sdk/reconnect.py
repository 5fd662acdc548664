"""Reconnects the chat and the ACP bridge after the daemon has gone."""

from omni_client.sdk.connection import Connection, dial, greet
from omni_protocol.errors import OmniError

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 1.0


class Reconnector:
    """Retries with exponential backoff. It starts no daemon, which its user may have stopped."""

    def __init__(self, client: str) -> None:
        self.pause = _FIRST_PAUSE_SECONDS
        """How many seconds the caller should wait before the next attempt."""
        self._client = client

    def attempt(self) -> Connection | None:
        """Returns a connection that has said hello, or None if no daemon is ready."""
        self.pause = min(self.pause * 2, _LONGEST_PAUSE_SECONDS)
        if daemon := dial():
            try:
                greet(daemon, self._client)
            except OmniError:
                daemon.close()
                return None
        return daemon

    def reset(self) -> None:
        self.pause = _FIRST_PAUSE_SECONDS
