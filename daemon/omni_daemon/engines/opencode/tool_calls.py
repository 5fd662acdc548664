"""Tells when opencode's calls that can write begin and end. No I/O.

A request for permission holds a call, and omni's rules ask about every one that can write. A call
that the user's own rules allow is not held, so only its end is told.
"""

from collections.abc import Iterator

from omni_daemon.engines.events import Event, ToolEnded, ToolStarting
from omni_daemon.engines.opencode.permissions import Request
from omni_daemon.engines.opencode.records import Part
from omni_daemon.engines.opencode.rules import HARMLESS

_READING = (*HARMLESS, "webfetch", "websearch", "invalid")


class ToolCalls:
    """Those of one turn, with its sub-agents'."""

    def __init__(self, parts: dict[str, Part]) -> None:
        """The turn keeps `parts` up to date."""
        self._parts = parts
        self._asked: set[str | None] = set()
        self._started: set[str] = set()
        self._ended: set[str] = set()

    def has_accounted_for(self, call_id: str) -> bool:
        return call_id in self._asked or call_id in self._ended

    def asked(self, request: Request) -> None:
        self._asked.add(request.call_id)

    def allowed(self, request: Request) -> Iterator[Event]:
        call = self._parts.get(request.call_id or "")
        if request.call_id and (call.tool if call else request.permission) not in _READING:
            self._started.add(request.call_id)
            yield ToolStarting(call_id=request.call_id)

    def ended(self, *, is_stopped: bool) -> Iterator[Event]:
        for call_id, call in self._parts.items():
            if call_id in self._ended or not call.state.has_ended:
                continue
            # A call with an error was refused or invalid, unless an interrupt cut it short.
            may_have_run = call.state.status == "completed" or is_stopped
            is_unheld = may_have_run and call_id not in self._asked and call.tool not in _READING
            self._ended.add(call_id)
            if call_id in self._started or is_unheld:
                yield ToolEnded(call_id)
