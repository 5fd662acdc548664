"""Lets a new Claude Code know when its model last saw each file.

Claude Code refuses to overwrite a file that has changed since. On resuming, it learns the times
from the results of Read and Write alone. For a file that was edited, named with @ or seen by
another engine, omni adds a virtual Read, which is a pair of lines that the model never gets.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from omni_daemon.engines.claude.records import KIND, RawLine, held, virtual_call
from omni_daemon.engines.common.timestamps import format_time
from omni_daemon.engines.tool_summaries import summarise_call
from omni_daemon.history.masks import is_masked_output
from omni_protocol.messages import Message, ToolCall

_LONG_AGO = format_time(0)


def result_time(result: Message) -> str:
    """A result from a chat file bears the time of its import, so its file may have changed."""
    if result.result and is_masked_output(result.result):
        return _LONG_AGO  # Where omni cannot guard the file, Claude Code's own check then does.
    return format_time(result.time) if result.engine and result.time > 0 else _LONG_AGO


def virtual_reads(context: Sequence[Message], model: str | None) -> dict[str, list[RawLine]]:
    """Maps a message's id to the lines for the files that the model last saw in it."""
    last_seen = {path: (message, time) for message, path, time in _sightings(context)}
    lines: defaultdict[str, list[RawLine]] = defaultdict(list)
    for path, (message, time) in last_seen.items():
        lines[message.id] += virtual_call("Read", {"file_path": path}, time, model)
    return dict(lines)


def _sightings(context: Sequence[Message]) -> Iterator[tuple[Message, str, str]]:
    calls: dict[str, tuple[ToolCall, str | None]] = {}
    prompt_time = _LONG_AGO
    for message in context:
        if message.role == "user":
            prompt_time = format_time(max(message.time, 0))
        calls |= {call.id: (call, message.engine) for call in message.calls}
        if (result := message.result) and not result.is_error and result.call_id in calls:
            for path in _paths(*calls.pop(result.call_id)):
                yield message, path, result_time(message)
        for part in message.parts:
            match line := held(part, "line"):
                case {"attachment": {"type": "file", "filename": str(path)}}:
                    yield message, path, line.get("timestamp", prompt_time)


def _paths(call: ToolCall, engine: str | None) -> Sequence[str]:
    match call.name, call.input:
        case ("Edit", {"file_path": str(path)}) | ("NotebookEdit", {"notebook_path": str(path)}):
            return [path]
        case _ if engine == KIND or call.name in ("Read", "Write"):
            return []
        case _, {"input": str(script)}:
            call = ToolCall(call.id, call.name, script)  # `adapt` has wrapped this free text.
    summary = summarise_call(call)
    return summary.paths if summary.kind in ("read", "edit") or isinstance(call.input, str) else []
