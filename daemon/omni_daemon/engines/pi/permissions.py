"""Whether a tool call may run. pi never asks, so extension.mjs holds each call for omni."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec import Struct

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common import unmask
from omni_daemon.engines.common.diffs import file_diff
from omni_daemon.engines.common.permissions import ALL_EDITS, as_json, one_line
from omni_daemon.engines.common.settings_files import read_regular
from omni_daemon.engines.events import Asked
from omni_daemon.engines.pi import paths
from omni_daemon.engines.pi.reader import call_id
from omni_daemon.engines.pi.settings import UNMASK_TOOL
from omni_daemon.engines.pi.tools import EDITING, READING
from omni_daemon.system.manifests import project_settings

TITLE = "omni-permission"
ALLOW = "allow"

# These only find other tools or call them, and each such call is held by itself.
INDIRECT = ("codemode", "tool_search")


class Call(Struct):
    id: str
    name: str
    input: dict[str, Any]


def verdict(call: Call, launch: Launch, readable: Collection[Path]) -> bool | None:
    """Returns whether the mode allows the call, or None if a person must decide.

    `readable` has the places outside the directory to which pi itself sends the model.
    """
    if not launch.tools:
        return False
    if launch.permissions == "all" or (call.name == UNMASK_TOOL and unmask.is_offered(launch)):
        return True
    if call.name in READING and (path := _path(call, launch)):
        roots = map(os.path.realpath, [Path(launch.cwd), *readable])
        if any(path.is_relative_to(root) for root in roots):
            return True
    if launch.permissions == "read-only":
        return False
    if call.name in INDIRECT or (launch.permissions == "edits" and _edits_inside(call, launch)):
        return True
    return None


def question(asked_id: str, call: Call, launch: Launch) -> Asked:
    path = _path(call, launch)
    subject, detail = as_json(call.input), as_json(call.input)
    grant = f"{call.name}: {detail}"
    if call.name == "bash" and isinstance(command := call.input.get("command"), str):
        subject, detail, grant = command, command, f"bash: {command}"
    elif path and call.name in (*READING, *EDITING):
        subject, detail = str(path), _diff(call, path) or detail
        is_inside = _edits_inside(call, launch)
        grant = ALL_EDITS if is_inside else f"{call.name}: {path}"
    summary = one_line(f"{call.name}: {subject}")
    return Asked(
        id=asked_id,
        summary=summary,
        detail=detail,
        grant=grant,
        grants_mode="edits" if grant == ALL_EDITS else None,
        call_id=call_id(call.id),
    )


def _path(call: Call, launch: Launch) -> Path | None:
    """Resolves the path as pi does. Returns None for a form that it may read in another way."""
    given = call.input.get("path") or "."
    if not isinstance(given, str) or given.startswith(("file:", "@")) or "\0" in given:
        return None
    joined = os.path.join(os.path.realpath(launch.cwd), paths.expanded(launch.env, given))
    return Path(os.path.realpath(os.path.normpath(joined)))


def _edits_inside(call: Call, launch: Launch) -> bool:
    root, path = os.path.realpath(launch.cwd), _path(call, launch)
    if call.name not in EDITING or not path or not path.is_relative_to(root):
        return False
    # A change to these can make programs run later, so it is more than an edit.
    guarded = {".git", *project_settings()}
    is_pis_own = path.is_relative_to(os.path.realpath(paths.home(launch.env)))
    return not is_pis_own and guarded.isdisjoint(path.relative_to(root).parts)


def _diff(call: Call, path: Path) -> str | None:
    match call.name, call.input:
        case "write", {"content": str(new)}:
            old = (read_regular(path) or b"").decode(errors="replace")
            return file_diff(str(path), old, new)
        case "edit", {"edits": list(edits)}:
            return "\n".join(
                file_diff(str(path), each["oldText"], each["newText"]) for each in edits
            )
    return None
