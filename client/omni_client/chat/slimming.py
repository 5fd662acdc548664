"""Suggests `:slim`, once for each session in which it would save much."""

from collections.abc import Callable
from contextlib import suppress

from prompt_toolkit.application import get_app

from omni_client.chat.link import call_apart
from omni_client.chat.scrollback import Scrollback
from omni_protocol.errors import OmniError
from omni_protocol.requests.edit_history import AdviseSlim
from omni_protocol.views import Session

# Below this size, and until it has grown by as much again, the daemon is not asked.
_STEP_TOKENS = 20_000


class SlimAdvice:
    def __init__(self, scrollback: Scrollback, redraw: Callable[[], None]) -> None:
        self._scrollback, self._redraw = scrollback, redraw
        self._asked_at: dict[str, int] = {}
        self._told: set[str] = set()
        self._session_id = ""

    def consider(self, session: Session) -> None:
        """Takes each new state of the session that the chat shows."""
        self._session_id, size = session.id, session.context_tokens or 0
        last = self._asked_at[session.id] = min(self._asked_at.get(session.id, 0), size)
        has_grown = size >= last + _STEP_TOKENS
        if has_grown and session.status == "idle" and session.id not in self._told:
            self._asked_at[session.id] = size
            get_app().create_background_task(self._suggest(session.id))

    async def _suggest(self, session_id: str) -> None:
        with suppress(OmniError):  # Nobody asked, so nobody needs to hear of a failure.
            gain = await call_apart(AdviseSlim(session=session_id))
            if gain and session_id == self._session_id:
                self._told.add(session_id)
                self._scrollback.remark(
                    f":slim would save about {gain:,} tokens in each request, by masking old tool "
                    'outputs. `slim = "auto"` in config.toml does that whenever it pays.'
                )
                self._redraw()
