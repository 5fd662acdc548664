"""Tells when an ACP agent's calls begin and end. Only a request for permission holds one."""

from collections.abc import Iterator

from omni_daemon.engines.acp import wire
from omni_daemon.engines.events import Event, ToolEnded, ToolStarting

_READING = ("read", "search", "fetch")


class ToolCalls:
    def __init__(self, *, wait_for_answers: bool) -> None:
        self._wait_for_answers = wait_for_answers
        self._asked: dict[str, wire.Tool] = {}
        """By the agent's id for it, each call as the history has it."""
        self._open: set[str] = set()

    def was_asked(self, call_id: str) -> bool:
        return any(tool.tool_call_id == call_id for tool in self._asked.values())

    def forget(self) -> None:
        self._asked.clear()
        self._open.clear()

    def asked(self, own_id: str, tool: wire.Tool) -> None:
        self._asked[own_id] = tool

    def allowed(self, own_id: str) -> Iterator[Event]:
        if (tool := self._asked.get(own_id)) and tool.kind not in _READING:
            self._open.add(own_id)
            yield ToolStarting(call_id=tool.tool_call_id, waits_for_answers=self._wait_for_answers)

    def updated(self, news: wire.Tool) -> Iterator[Event]:
        if news.finished and news.tool_call_id in self._open:
            self._open.remove(news.tool_call_id)
            yield ToolEnded(self._asked[news.tool_call_id].tool_call_id)
