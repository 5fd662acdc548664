"""Tells when pi's calls that can write begin and end. extension.mjs holds pi at both."""

from omni_daemon.engines.base import Emit
from omni_daemon.engines.events import ToolEnded, ToolStarting
from omni_daemon.engines.pi.permissions import INDIRECT, Call
from omni_daemon.engines.pi.reader import call_id
from omni_daemon.engines.pi.tools import READING

ENDED = "omni-tool-ended"
"""The title of the dialog that follows a call."""


class ToolCalls:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._open: set[str] = set()
        self._scripts: set[str] = set()

    async def starting(self, call: Call) -> None:
        if call.name in INDIRECT:
            self._scripts.add(call.id)
        elif call.name not in READING:
            self._open.add(call.id)
            # pi asks about all calls of a reply before it runs any, but a script does not wait.
            await self._emit(
                ToolStarting(call_id=call_id(call.id), waits_for_answers=not self._scripts)
            )

    async def ended(self, own_id: str) -> None:
        self._scripts.discard(own_id)
        if own_id in self._open:
            self._open.remove(own_id)
            await self._emit(ToolEnded(call_id(own_id)))
