"""A row for each of Claude Code's sub-agents, and the steps that it takes. It does no I/O."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from omni_daemon.engines.claude.jobs import is_agent
from omni_daemon.engines.claude.records import KIND, block_list
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.common.permissions import one_line
from omni_daemon.engines.events import AgentChanged, AgentSaid
from omni_daemon.formats.anthropic_blocks import parts_of, split_results
from omni_protocol.messages import Message, Opaque, Part, Role, Text
from omni_protocol.views import SubAgent

_ENDINGS: dict[object, Any] = {
    "completed": "completed",
    "failed": "failed",
    "stopped": "stopped",
    "killed": "stopped",
}


class SubAgents:
    def __init__(self) -> None:
        self._rows: dict[str, SubAgent] = {}
        self._by_call: dict[str, str] = {}

    def take(self, output: Output) -> Iterator[AgentChanged | AgentSaid]:
        if output.type in ("assistant", "user") and output.parent_tool_use_id:
            agent_id = output.agent_id or self._by_call.get(output.parent_tool_use_id)
            if agent_id in self._rows:
                yield from (AgentSaid(agent_id, message) for message in _messages(output))
        elif (row := self._row_after(output)) and row != self._rows.get(row.id):
            self._rows[row.id] = row
            yield AgentChanged(row)
            if output.is_backgrounded and output.prompt:  # Only the others' prompts are printed.
                yield AgentSaid(row.id, Message("user", (Text(str(output.prompt)),), engine=KIND))

    def _row_after(self, output: Output) -> SubAgent | None:
        row = self._rows.get(output.task_id)
        if output.subtype == "task_started" and is_agent(output.task_type) and not output.ambient:
            self._by_call[output.tool_use_id] = output.task_id
            description = one_line(str(output.description))
            new = SubAgent(id=output.task_id, description=description, call=output.tool_use_id)
            return replace(row, status="running") if row else new
        if row is None:
            return None
        match output.usage:
            case {"total_tokens": int(tokens), "tool_uses": int(calls)}:
                row = replace(row, tokens=tokens, tool_calls=calls)
        if output.subtype == "task_progress":
            return replace(row, activity=one_line(str(output.summary or output.description)))
        ending = _ENDINGS.get((output.patch or {}).get("status") or output.status)
        return replace(row, status=ending, activity="") if ending else row


def _messages(output: Output) -> Iterator[Message]:
    """Claude Code prints each block of a reply by itself, so each becomes a message."""
    results, others = split_results(parts_of(block_list(output.message["content"])))
    role: Role = "assistant" if output.type == "assistant" else "user"
    said: list[tuple[Role, tuple[Part, ...]]] = [("tool", result) for result in results]
    for role_, parts in [*said, (role, others)]:
        if shown := tuple(part for part in parts if not isinstance(part, Opaque)):
            yield Message(role_, shown, engine=KIND, model=output.message.get("model"))
