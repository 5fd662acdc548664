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


def restore(scratch: Scratch, files: Sequence[str], root: str, key: str) -> dict[str, Path]:
    """Makes the sub-agents in these files those of a new thread. Returns their rollouts by id."""
    latest: dict[str, tuple[Json, bytes]] = {}
    for file in filter(_KEPT.fullmatch, files):
        with suppress(OSError, ValueError, LookupError, TypeError):
            first, _, rest = (scratch.home / file).read_bytes().partition(b"\n")
            line = decode_json(first, Json)
            name = _spawn(line).get("agent_path") or line["payload"]["id"]
            latest[name] = line, rest[: rest.rfind(b"\n") + 1]
    # Codex lets only one process have a thread, and a fork may run beside its source. So a
    # sub-agent gets a new id, unless it is of the older kind that the model knows by its id.
    ids = {name: str(uuid.uuid4()) if name.startswith("/") else name for name in latest}
    rollouts = {}
    for name, (line, rest) in latest.items():
        header, spawn = line["payload"], _spawn(line)
        above = str(PurePosixPath(name).parent) if "/" in name else spawn["parent_thread_id"]
        parent = spawn["parent_thread_id"] = ids.get(above, root)
        rest = rest.replace(header["id"].encode(), ids[name].encode())
        header |= {"id": ids[name], "session_id": key, "parent_thread_id": parent}
        path = rollouts[ids[name]] = paths.private_rollout(scratch.folder, root, ids[name])
        path.write_bytes(msgspec.json.encode(line) + b"\n" + rest)
        databases.add_subagent(scratch.folder / databases.FOLDER, path, header)
    return rollouts


def _spawn(first_line: Json) -> Json:
    spawn: Json = first_line["payload"]["source"]["subagent"]["thread_spawn"]
    return spawn
