"""Tells a slim what each tool call does, from what all engines say of their tools."""

from functools import cache

import msgspec
from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.engines.tool_summaries import paths_written
from omni_daemon.history.slimming import Work
from omni_protocol.messages import ToolCall

# Engines give these tools much the same names, here in lower case and without underscores.
_PLANNING = {"todowrite", "writetodos", "updateplan", "tasklist", "exitplanmode", "planexit"}
_INSTRUCTING = {
    *("askuserquestion", "askuser", "question", "requestuserinput"),
    *("skill", "activateskill", "enterplanmode", "taskcreate"),
}


class _Names:
    def __init__(self) -> None:
        engines = registry.all_tools()
        self.reading = {name for each in engines for name in each.names.get("read", ())}
        self.editing = {name for each in engines for name in each.names.get("edit", ())}
        self.routine = {name for each in engines for kind in each.names.values() for name in kind}
        self.paths = {key for each in engines for key in each.path_arguments}


_names = cache(_Names)


def work_of(call: ToolCall) -> Work:
    names, name = _names(), call.name.lower()
    given = call.input if isinstance(call.input, dict) else {"input": call.input}
    path = next((v for k, v in given.items() if k in names.paths and isinstance(v, str)), None)
    # An edit that failed is tried again with other texts, and a command with another description.
    same = path if path and name in names.editing else given.get("command", given)
    subject = name, msgspec.json.encode(same)
    if name.replace("_", "") in _INSTRUCTING:
        return Work(subject, stays="always")
    if name.replace("_", "") in _PLANNING:
        return Work(subject, stays="if newest")
    # Only Codex's scripts and patches are free text.
    is_routine = name in names.routine or isinstance(call.input, str)
    work = Work(subject, is_routine=is_routine, files=paths_written(call))
    if name in names.reading and path:
        whole = path if len(given) == 1 else None
        return replace(work, supersedes=whole, part_of=path, files=(path,))
    if name in names.editing:
        return replace(work, supersedes=path if "content" in given else None, is_repeatable=False)
    return work
