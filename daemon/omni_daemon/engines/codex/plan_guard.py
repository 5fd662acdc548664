"""What planning refuses beside its sandbox, so that a running thread can enter and leave it.

Codex fixes the rules for MCP tools as a thread starts, and a sub-agent keeps its own sandbox.
"""

import re
from collections.abc import Collection

from omni_daemon.engines.codex.client import Server
from omni_daemon.engines.codex.records import Json

_MAY_WRITE = "Plan mode changes nothing, and this tool may write. Finish the plan first."


class PlanGuard:
    def __init__(self, server: Server, thread: str, older_agents: Collection[str]) -> None:
        """`older_agents` are the threads of the sub-agents that began in another mode."""
        self._server, self._thread, self._older_agents = server, thread, older_agents
        self._only_reads: dict[str, bool] = {}

    async def refusal(self, call: Json) -> str | None:
        """`call` is the input of a PreToolUse hook."""
        if not call["tool_name"].startswith("mcp__"):
            return _MAY_WRITE if call.get("agent_id") in self._older_agents else None
        if (name := _bare(call["tool_name"])) not in self._only_reads:
            await self._list_tools()
        return None if self._only_reads.get(name) else _MAY_WRITE

    async def _list_tools(self) -> None:
        listed = await self._server.call(
            "mcpServerStatus/list", threadId=self._thread, detail="toolsAndAuthOnly"
        )
        for server in listed["data"]:
            for tool in server["tools"].values():
                name = _bare(f"mcp{server['name']}{tool['name']}")
                is_marked = (tool.get("annotations") or {}).get("readOnlyHint") is True
                self._only_reads[name] = is_marked and self._only_reads.get(name, True)


def _bare(name: str) -> str:
    """Codex changes the punctuation in the names that it gives to the model and to hooks."""
    return re.sub(r"[^a-z0-9]", "", name.lower())
