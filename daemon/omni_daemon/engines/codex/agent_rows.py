"""What each sub-agent is doing and has done, for people to read. It does no I/O.

Steps are made from the items that Codex shows, so a script's commands appear one by one.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec.structs import replace

from omni_daemon.engines.codex.jobs import JobTracker, agent_id, as_written
from omni_daemon.engines.codex.records import KIND, Json
from omni_daemon.engines.common.permissions import one_line
from omni_daemon.engines.events import AgentChanged, AgentSaid, Event
from omni_protocol.messages import Message, Part, Role, Text, Thinking, ToolCall, ToolResult
from omni_protocol.views import SubAgent

_ENDS: dict[str, Literal["completed", "stopped"]] = {
    "completed": "completed",
    "interrupted": "stopped",
}


class AgentRows:
    def __init__(self, jobs: JobTracker) -> None:
        self._jobs = jobs
        self._rows: dict[str, SubAgent] = {}
        """By thread."""

    def notified(self, method: str, params: Json) -> Iterator[Event]:
        """`jobs` must have heard of it first."""
        thread, item = params.get("threadId") or "", params.get("item") or {}
        for child in _spawned_by(item):
            call = self._jobs.call_of(thread, item["id"])
            if child not in self._rows or not self._rows[child].call:
                yield from self._change(child, call=call)
        if method == "turn/started" and not self._jobs.is_root(thread):
            yield from self._change(thread, status="running")
        if not (row := self._rows.get(thread)):
            return
        match method, params:
            case "turn/completed", {"turn": {"status": status}}:
                yield from self._change(thread, status=_ENDS.get(status, "failed"), activity="")
            case "thread/closed", _ if row.status == "running":
                yield from self._change(thread, status="stopped", activity="")
            case "thread/tokenUsage/updated", {"tokenUsage": {"total": {"totalTokens": tokens}}}:
                yield from self._change(thread, tokens=tokens)
            case "item/started", _ if use := _tool_use(item):
                name, given, _ = use
                activity = one_line(f"{name}: {next(iter(given.values()), '')}")
                yield from self._change(thread, activity=activity, tool_calls=row.tool_calls + 1)
            case "item/completed", _:
                yield from (AgentSaid(row.id, message) for message in _steps(item))

    def _change(self, thread: str, **fields: object) -> Iterator[Event]:
        before = self._rows.get(thread)
        row = before or SubAgent(id=agent_id(thread), description="")
        row = replace(row, description=one_line(self._jobs.task_of(thread)), **fields)
        if row != before:
            self._rows[thread] = row
            yield AgentChanged(row)


def _spawned_by(item: Json) -> list[str]:
    match item:
        case {"type": "subAgentActivity", "kind": "started", "agentThreadId": child}:
            return [child]
        case {"type": "collabAgentToolCall", "tool": "spawnAgent", "receiverThreadIds": children}:
            return list(children)
    return []


def _tool_use(item: Json) -> tuple[str, Json, str] | None:
    """Returns the name, the input and the output, if the item is the use of a tool."""
    match item:
        case {"type": "commandExecution"}:
            return "exec_command", {"cmd": as_written(item)}, item.get("aggregatedOutput") or ""
        case {"type": "fileChange", "changes": changes}:
            paths = ", ".join(each["path"] for each in changes)
            return "apply_patch", {"path": paths}, "\n".join(each["diff"] for each in changes)
        case {"type": "mcpToolCall", "server": server, "tool": tool}:
            pieces = (item.get("result") or {}).get("content") or ()
            output = "\n".join(each["text"] for each in pieces if "text" in each)
            given = item["arguments"] if isinstance(item["arguments"], dict) else {}
            return f"mcp__{server}__{tool}", given, (item.get("error") or {}).get("message", output)
        case {"type": "webSearch"}:
            return "web_search", {"query": item.get("query") or ""}, ""
        case {"type": "imageView", "path": path}:
            return "view_image", {"path": path}, ""
    return None


def _steps(item: Json) -> Iterator[Message]:
    def message(role: Role, part: Part) -> Message:
        return Message(role, (part,), engine=KIND)

    match item:
        case {"type": "userMessage", "content": pieces}:
            yield message("user", Text("\n".join(each.get("text", "") for each in pieces)))
        case {"type": "agentMessage", "text": text} if text:
            yield message("assistant", Text(text))
        case {"type": "reasoning", "summary": summary} if summary:
            yield message("assistant", Thinking("\n\n".join(summary)))
        case _ if use := _tool_use(item):
            name, given, output = use
            has_failed = item.get("status") in ("failed", "declined")
            yield message("assistant", ToolCall(item["id"], name, given))
            yield message("tool", ToolResult(item["id"], (Text(output),), has_failed))
