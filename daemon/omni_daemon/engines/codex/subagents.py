"""Keeps sub-agents' rollouts in omni's home, so that a later thread can continue them."""

import re
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec

from omni_daemon.engines.codex import databases, paths
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.scratch import Scratch
from omni_protocol.decoding import decode_json

_FOLDER = "engine-subagents"
# `rm` spares a file whose folder a message names after a slash.
_KEPT = re.compile(rf"\./{_FOLDER}/[\w-]+/[\w-]+\.jsonl")


def name_of(root: str, subagent: str) -> str:
    """Returns the path of a sub-agent's copy, from omni's home."""
    return f"./{_FOLDER}/{root}/{subagent}.jsonl"


def keep(scratch: Scratch, root: str, subagent: str, rollout: Path) -> None:
    """Brings the copy up to date."""
    copy = scratch.home / name_of(root, subagent)
    if not copy.parent.exists():
        scratch.leave(scratch.home / _FOLDER, root)
        for folder in (copy.parent.parent, copy.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
    with suppress(FileNotFoundError), rollout.open("rb") as source, copy.open("ab") as target:
        source.seek(target.tell())
        shutil.copyfileobj(source, target)


def _latest(scratch: Scratch, files: Sequence[str]) -> dict[str, tuple[Json, Path]]:
    """Returns each sub-agent's first line and file, by the name that the model knows it by."""
    latest = {}
    for path in (scratch.home / file for file in filter(_KEPT.fullmatch, files)):
        with suppress(OSError, ValueError, LookupError, TypeError), path.open("rb") as file:
            line = decode_json(file.readline(), Json)
            latest[_spawn(line).get("agent_path") or line["payload"]["id"]] = line, path
    return latest


def names(scratch: Scratch, files: Sequence[str]) -> set[str]:
    """A name is a path such as /root/count or, for the older kind of sub-agent, its thread's id."""
    return set(_latest(scratch, files))


def restore(scratch: Scratch, files: Sequence[str], root: str, key: str) -> dict[str, Path]:
    """Makes the sub-agents in these files those of a new thread. Returns their rollouts by id."""
    latest = _latest(scratch, files)
    # Codex lets only one process have a thread, and a fork may run beside its source. So a
    # sub-agent gets a new id, unless the model knows it by its id.
    ids = {name: str(uuid.uuid4()) if name.startswith("/") else name for name in latest}
    rollouts = {}
    for name, (line, file) in latest.items():
        header, spawn = line["payload"], _spawn(line)
        above = str(PurePosixPath(name).parent) if "/" in name else spawn["parent_thread_id"]
        parent = spawn["parent_thread_id"] = ids.get(above, root)
        text = file.read_bytes().replace(header["id"].encode(), ids[name].encode())
        lines = text.split(b"\n")[1:-1]  # The last is empty, or was still being written.
        header |= {"id": ids[name], "session_id": key, "parent_thread_id": parent}
        path = rollouts[ids[name]] = paths.private_rollout(scratch.folder, root, ids[name])
        path.write_bytes(b"\n".join([msgspec.json.encode(line), *lines, b""]))
        databases.add_subagent(scratch.folder / databases.FOLDER, path, header)
    return rollouts


def _spawn(first_line: Json) -> Json:
    spawn: Json = first_line["payload"]["source"]["subagent"]["thread_spawn"]
    return spawn
