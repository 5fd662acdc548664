"""Makes messages of an agent's updates. No I/O.

Calls start and end in any order, but a message with calls must be followed by all their results
before the next one. So what arrives while results are due has to wait.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from omni_daemon.engines.acp.wire import Tool
from omni_daemon.engines.common.folder_settings import lookup
from omni_daemon.engines.events import Delta
from omni_protocol.messages import Attachment, Message, Part, Text, Thinking, ToolCall, ToolResult

KIND = "acp"
_TAIL_PIECES = 200


class Reply:
    def __init__(self, model: str | None) -> None:
        self._model = model
        self._tools: dict[str, Tool] = {}
        self._names: dict[str, str] = {}
        self._unsaid: list[Delta | str] = []
        """Deltas and the ids of calls, as they came."""
        self._awaited: list[str] = []
        self._printed: defaultdict[str, list[str]] = defaultdict(list)
        """The output of each call's terminal. Some agents send it only so, a piece at a time."""

    def add_delta(self, delta: Delta) -> None:
        self._unsaid.append(delta)

    def add_tool(self, news: Tool) -> None:
        call_id = news.tool_call_id
        for key in ("terminal_output", "terminal_output_delta"):
            if isinstance(piece := lookup(news.meta, key, "data"), str):
                self._printed[call_id].append(piece)
        if known := self._tools.get(call_id):
            self._tools[call_id] = known.updated(news)
        else:
            self._tools[call_id] = news
            self._names[call_id] = _name(news)
            self._unsaid.append(call_id)

    def output_so_far(self, call_id: str) -> str:
        """Returns the end of what a command has printed, while it runs."""
        tool = self._tools[call_id]
        if tool.kind != "execute" or tool.status != "in_progress":
            return ""
        return "".join(self._printed[call_id][-_TAIL_PIECES:]) or tool.text

    def add_request(self, asked: Tool) -> Tool:
        """A request for permission shows that the call's arguments are complete."""
        known = self._tools.get(asked.tool_call_id)
        if not known or _is_pending(known):
            self.add_tool(
                asked.updated(Tool(tool_call_id=asked.tool_call_id, status="in_progress"))
            )
        named = Tool(tool_call_id=asked.tool_call_id, name=self._names[asked.tool_call_id])
        return (known or asked).updated(asked).updated(named)

    def ready(self, over: bool = False) -> Iterator[Message]:
        """Yields the messages that are complete. Once the turn is over, that is all of them."""
        while True:
            for call_id in list(self._awaited):
                if over or self._tools[call_id].finished:
                    self._awaited.remove(call_id)
                    result = _result(self._tools[call_id], "".join(self._printed[call_id]))
                    yield Message("tool", (result,), engine=KIND)
            if self._awaited or not (count := self._complete(over)):
                return
            items, self._unsaid = self._unsaid[:count], self._unsaid[count:]
            self._awaited = [item for item in items if isinstance(item, str)]
            yield Message("assistant", tuple(self._parts(items)), engine=KIND, model=self._model)

    def _complete(self, over: bool) -> int:
        """Counts how many of the unreported items make up the next reply."""
        count = 0
        for place, item in enumerate(self._unsaid, 1):
            if isinstance(item, Delta):
                if count:
                    break
            elif over or not _is_pending(self._tools[item]):
                count = place
            else:
                break
        return count or (len(self._unsaid) if over else 0)

    def _parts(self, items: list[Delta | str]) -> Iterator[Part]:
        deltas = (item for item in items if isinstance(item, Delta))
        for kind, run in groupby(deltas, lambda delta: delta.kind):
            text = "".join(delta.text for delta in run)
            yield Text(text) if kind == "text" else Thinking(text)
        for tool in (self._tools[item] for item in items if isinstance(item, str)):
            given = tool.raw_input if isinstance(tool.raw_input, dict) else tool.title or ""
            yield ToolCall(tool.tool_call_id, self._names[tool.tool_call_id], given)


def _is_pending(tool: Tool) -> bool:
    return tool.status in (None, "pending")


def _name(tool: Tool) -> str:
    """Agents tend to give the tool's name as the first title, and a description later."""
    title = tool.title if re.fullmatch(r"[\w-]+", tool.title or "") else None
    return tool.name or title or tool.kind or "tool"


def _result(tool: Tool, printed: str) -> ToolResult:
    content: list[Text | Attachment] = []
    for item in tool.content or ():
        if item.type == "diff":
            content.append(Text(f"Changed {item.path}"))
        elif (block := item.content) and block.type == "image" and block.mime_type:
            content.append(Attachment(block.mime_type, block.data))
        elif block and block.text:
            content.append(Text(block.text))
    if printed and not content:
        content.append(Text(printed))
    if not tool.finished:
        content.append(Text("The call did not finish."))
    elif not content and (output := tool.raw_output):
        content.append(Text(output if isinstance(output, str) else json.dumps(output)))
    return ToolResult(tool.tool_call_id, tuple(content), is_error=tool.status != "completed")
