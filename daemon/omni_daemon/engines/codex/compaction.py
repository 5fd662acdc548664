"""Reads a compaction from Codex's trace.

OpenAI's provider compacts a history into an encrypted item that no event carries. A thread that
Codex does not store gives it up only here.
"""

import struct
import sys
from pathlib import Path

import trio

from omni_daemon.engines.codex.records import Json
from omni_protocol.decoding import decode_json

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

VARIABLE = "CODEX_ROLLOUT_TRACE_ROOT"
_TIMEOUT_SECONDS = 15

# A shard is a run of payloads, each after the lengths of its name and of itself, and its name.
_LENGTHS = struct.Struct("<HQ")


async def compacted_history(root: Path, thread: str, earlier: int) -> list[Json] | None:
    """Returns the items that a compaction left, if the trace has them in a form that omni knows.

    Events and trace share no id for it, so it is found by the number of `earlier` ones.
    """
    # Codex writes the trace in the background.
    with trio.move_on_after(_TIMEOUT_SECONDS):
        while (history := await trio.to_thread.run_sync(_written, root, thread, earlier)) is None:
            await trio.sleep(0.05)
        return history
    return None


def _written(root: Path, thread: str, earlier: int) -> list[Json] | None:
    try:
        (log,) = root.glob(f"*{thread}/trace.jsonl")
        with log.open("rb") as lines:
            found = (decode_json(line, Json) for line in lines if b'"compaction_installed"' in line)
            own = [record["payload"] for record in found if record["thread_id"] == thread]
        checkpoint = _joined(log.parent / "payloads", own[earlier]["checkpoint_payload"])
        return list(decode_json(checkpoint, Json)["replacement_history"])
    except (OSError, EOFError, LookupError, ValueError, struct.error, zstd.ZstdError):
        return None


def _joined(folder: Path, place: Json) -> bytes:
    """A payload that has images is a list of the texts between them, which are kept apart."""
    parts = place.get("parts", [])
    payloads: dict[str, bytes] = {}
    for shard in {each["shard"] for each in (place, *parts)}:
        names = {each["raw_payload_id"] for each in (place, *parts) if each["shard"] == shard}
        payloads |= _payloads(folder / f"{shard:06}.zst", names)
    whole = payloads[place["raw_payload_id"]]
    if not parts:
        return whole
    *texts, last = map(str.encode, decode_json(whole, list[str]))
    pairs = zip(texts, parts, strict=True)
    return b"".join(text + payloads[part["raw_payload_id"]] for text, part in pairs) + last


def _payloads(shard: Path, names: set[str]) -> dict[str, bytes]:
    found: dict[str, bytes] = {}
    with zstd.open(shard) as file:
        while len(found) < len(names):
            name_length, length = _LENGTHS.unpack(file.read(_LENGTHS.size))
            name, payload = file.read(name_length).decode(), file.read(length)
            if name in names:
                found[name] = payload
    return found
