"""The requests of a thread and of its sub-agents, as Codex reports them and as it files them."""

import glob
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from omni_daemon.engines.codex import paths
from omni_daemon.engines.codex.compaction import zstd
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.common.charges import lines_with
from omni_daemon.engines.common.timestamps import parse_time
from omni_daemon.history.charges import Charge, key_of


class _Tokens(Struct, frozen=True):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0
    output_tokens: int = 0


class _ReportedTokens(Struct, rename="camel"):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0
    output_tokens: int = 0


class _Info(Struct):
    total_token_usage: _Tokens = _Tokens()
    last_token_usage: _Tokens = _Tokens()


class _Payload(Struct):
    turn_id: str | None = None
    model: str | None = None
    usage: _Tokens | None = None
    info: _Info | None = None


class _Line(Struct):
    payload: _Payload
    timestamp: str | None = None


def _charge(tokens: _Tokens | _ReportedTokens, turn: object, model: str, time: float) -> Charge:
    # A fork's copy has another thread and time. In one turn, no two requests have the same size.
    return Charge(
        key=key_of(turn, tokens.input_tokens, tokens.output_tokens),
        time=time,
        model=model,
        input_tokens=tokens.input_tokens,
        cached_tokens=tokens.cached_input_tokens,
        cache_write_tokens=tokens.cache_write_input_tokens,
        output_tokens=tokens.output_tokens,
    )


class Meter:
    """Follows the threads of one running engine."""

    def __init__(self) -> None:
        self.models: dict[str, str] = {}
        """By thread."""
        self._totals: dict[str, Json] = {}

    def charge(self, notification: Json, usual_model: str) -> Charge:
        """It is empty if Codex only repeats its last count, as it does with news of the limits."""
        thread, usage = notification["threadId"], notification["tokenUsage"]
        before, self._totals[thread] = self._totals.get(thread), usage["total"]
        if before == usage["total"]:
            return Charge()
        turn = notification.get("turnId") or (thread, usage["total"])
        tokens = msgspec.convert(usage["last"], _ReportedTokens)
        return _charge(tokens, turn, self.models.get(thread, usual_model), time.time())


def charges_in(path: Path) -> Iterator[Charge]:
    if not (header := paths.read_header(path)):
        return
    # Each revert starts another file, and the earlier ones keep the turns that were dropped.
    own = {path, *paths.rollouts_beside(path, f"{glob.escape(Path(header.id).name)}*")}
    for file in [*sorted(own), *_subagents(path, header.id)]:
        with suppress(OSError, EOFError, zstd.ZstdError):
            yield from _in_file(file, header.forked_from_id or header.id)


def _in_file(path: Path, origin: str) -> Iterator[Charge]:
    turn, model, total = None, "", _Tokens()
    words = (b'"token_count"', b'"token_usage_record"', b'"turn_context"', b'"task_started"')
    with paths.open_rollout(path) as file:
        for line in lines_with(file, _Line, *words):
            payload, moment = line.payload, parse_time(line.timestamp, 0)
            turn, model = payload.turn_id or turn, payload.model or model
            if payload.usage and turn:
                yield _charge(payload.usage, turn, model, moment)
            elif (info := payload.info) and info.total_token_usage != total:
                total = info.total_token_usage
                # Older versions give a turn no id.
                yield _charge(info.last_token_usage, turn or (origin, total), model, moment)


def _subagents(path: Path, thread: str) -> Iterator[Path]:
    """Each has a file of its own, which began while the thread's was being written."""
    threads, last_day = {thread}, time.localtime(path.stat().st_mtime + 86400)
    first, last = path.name[: len("rollout-2025-01-01")], time.strftime("rollout-%F~", last_day)
    rollouts = (each for each in paths.rollouts_beside(path) if first < each.name < last)
    waiting = {each: family for each in rollouts if (family := _thread_and_parent(each))}
    while found := [each for each, (_, parent) in waiting.items() if parent in threads]:
        threads.update(waiting.pop(each)[0] for each in found)
        yield from found


@lru_cache(100_000)
def _thread_and_parent(path: Path) -> tuple[str, str] | None:
    with suppress(OSError):
        header = paths.read_header(path)
        source: Any = header and header.source
        match source:
            case {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}} if header:
                return header.id, parent
            case {"subagent": _} if header and header.parent_thread_id:
                return header.id, header.parent_thread_id
    return None
