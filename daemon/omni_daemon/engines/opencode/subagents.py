"""Follows the sub-agents of a turn. Each has a session of its own in opencode. No I/O."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from omni_daemon.engines.events import AgentChanged, AgentSaid, Event
from omni_daemon.engines.opencode import reader
from omni_daemon.engines.opencode.records import Info, Part, Record
from omni_protocol.messages import Message, ToolCall, describe_call
from omni_protocol.views import SubAgent


class SubAgents:
    def __init__(self) -> None:
        self._running: dict[str, SubAgent] = {}
        """The keys here and below are the ids of their sessions."""
        self._infos: defaultdict[str, dict[str, Info]] = defaultdict(dict)
        self._parts: defaultdict[str, dict[str, Part]] = defaultdict(dict)

    def on_task(self, task: Part) -> Iterator[Event]:
        """Takes each state of a call that starts a sub-agent."""
        if not (session_id := task.state.metadata.get("sessionId")):
            session_id = next((k for k, a in self._running.items() if a.call == task.call_id), "")
        if task.state.has_ended:
            is_done = task.state.status == "completed"
            yield from self._end(session_id, "completed" if is_done else "failed")
        elif session_id and session_id not in self._running:
            description = str(task.state.input.get("description", ""))
            agent = SubAgent(id=task.call_id, description=description, call=task.call_id)
            self._running[session_id] = agent
            yield AgentChanged(agent)

    def on_message(self, info: Info) -> None:
        self._infos[info.session_id][info.id] = info

    def on_part(self, session_id: str, part: Part) -> Iterator[Event]:
        parts = self._parts[session_id]
        parts[part.id] = part
        if not (old := self._running.get(session_id)):
            return
        new = replace(old, tokens=part.tokens.of_request or old.tokens)
        if reader.is_call(part):
            call = ToolCall(part.call_id, part.tool, part.state.input)
            count = len(list(filter(reader.is_call, parts.values())))
            new = replace(new, activity=describe_call(call), tool_calls=count)
        if new != old:
            self._running[session_id] = new
            yield AgentChanged(new)

    def stop_all(self) -> Iterator[Event]:
        for session_id in list(self._running):
            yield from self._end(session_id, "stopped")

    def _end(
        self, session_id: str, status: Literal["completed", "failed", "stopped"]
    ) -> Iterator[Event]:
        if not (agent := self._running.pop(session_id, None)):
            return
        records = {key: Record(info, []) for key, info in self._infos.pop(session_id, {}).items()}
        for part in self._parts.pop(session_id, {}).values():
            if record := records.get(part.message_id):
                record.parts.append(part)
        for entry in reader.entries(records.values()):
            if isinstance(entry, Message):
                yield AgentSaid(agent.id, entry)
        yield AgentChanged(replace(agent, status=status, activity=""))
