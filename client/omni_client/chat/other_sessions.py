"""Watches the sessions that are not on screen, to say when one needs its user."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from omni_client.chat.link import Link
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.watch import Subscribe
from omni_protocol.views import IN_A_TURN, Session

# Those that wait are listed first.
_LISTED = 100


class Others:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._busy: dict[str, Session] = {}
        self._ended: dict[str, Session] = {}
        """These have finished or failed since the chat opened, and have not been viewed."""
        self.link = Link(self._hear, self._subscribe)

    def news(self, here: str) -> list[Session]:
        """Returns the sessions that need attention, the most urgent first."""
        self._ended.pop(here, None)
        waiting = [s for s in self._busy.values() if s.status == "waiting" and s.id != here]
        ended = reversed(self._ended.values())
        return waiting + sorted(ended, key=lambda session: session.status != "failed")

    def seen(self, sessions: Iterable[str]) -> None:
        for session in sessions:
            self._ended.pop(session, None)

    def _subscribe(self) -> None:
        self._busy.clear()
        if self.link.is_up:
            with suppress(OmniError):  # The link notices, and comes back.
                self.link.call(Subscribe(all=True))
                listed = self.link.call(ListSessions(limit=_LISTED)).sessions
                self._busy = {s.id: s for s in listed if s.status in IN_A_TURN}
        self._on_change()

    def _hear(self, event: events.Event) -> None:
        if not isinstance(event, events.SessionChanged | events.SessionRemoved):
            return
        before = self._busy.pop(event.session, None) or self._ended.pop(event.session, None)
        state = event.state if isinstance(event, events.SessionChanged) else None
        if state and state.status in IN_A_TURN:
            self._busy[state.id] = state
        elif state and before and state.status in ("idle", "failed"):
            self._ended[state.id] = state
        if before and (not state or state.status != before.status):
            self._on_change()
