"""What a permission request would allow, and whether the session's mode decides it."""

import os
from pathlib import Path

from omni_daemon.engines.acp.wire import Tool, ToolContent
from omni_daemon.engines.base import Launch
from omni_daemon.engines.common.diffs import file_diff
from omni_daemon.engines.common.permissions import ALL_EDITS, are_plain_edits, as_json, one_line
from omni_daemon.engines.events import Asked

_READING = ("read", "search", "fetch", "think")
_WRITING = ("edit", "delete", "move", "execute")


def verdict(tool: Tool, launch: Launch, *, is_planning: bool = False) -> bool | None:
    """Returns whether the permission mode allows the call, or None if a person must decide."""
    if is_planning and tool.kind not in _READING:
        return False if tool.kind in _WRITING else None
    match launch.permissions:
        case "all":
            return True
        case "read-only":
            return False
        case "edits" if _edits_inside(tool, launch.cwd):
            return True
    return None


def question(asked_id: str, tool: Tool, cwd: str) -> Asked:
    name = tool.name or tool.kind or "tool"
    subject = tool.title or ""
    match tool.raw_input:
        case {"command": str(subject), **rest} if tool.kind == "execute":
            rest.pop("description", None)
            detail = f"{subject}\n\n{as_json(rest)}" if rest else subject
            grant = f"{name}: {detail}"
        case _ if diffs := _diffs(tool):
            subject = ", ".join(_paths(tool, cwd))
            detail = "\n".join(file_diff(d.path, d.old_text or "", d.new_text or "") for d in diffs)
            grant = ALL_EDITS if _edits_inside(tool, cwd) else f"{name}: {subject}"
        case arguments:
            detail = as_json(arguments) if arguments else subject
            grant = f"{name}: {subject}\n{detail}"
    summary = one_line(f"{name}: {subject}")
    return Asked(
        id=asked_id,
        summary=summary,
        detail=detail,
        grant=grant,
        grants_mode="edits" if grant == ALL_EDITS else None,
        call_id=tool.tool_call_id,
    )


def _diffs(tool: Tool) -> list[ToolContent]:
    return [item for item in tool.content or () if item.type == "diff"]


def _paths(tool: Tool, cwd: str) -> list[str]:
    named = [item.path for item in _diffs(tool)] + [place.path for place in tool.locations or ()]
    return sorted({os.path.realpath(os.path.join(cwd, path)) for path in named})


def _edits_inside(tool: Tool, cwd: str) -> bool:
    is_edit = tool.kind in ("edit", "delete", "move")
    return is_edit and are_plain_edits([Path(path) for path in _paths(tool, cwd)], cwd)
