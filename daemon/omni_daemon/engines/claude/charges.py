"""The requests that a session file of Claude Code records, with those of its sub-agents."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from omni_daemon.engines.common.charges import lines_with
from omni_daemon.engines.common.timestamps import parse_time
from omni_daemon.history.charges import Charge, key_of
from omni_protocol.decoding import decode_json

# A proxy may number its replies, or give them all one id.
_SHORTEST_UNIQUE_ID = 16


class _Lifetimes(Struct):
    ephemeral_1h_input_tokens: int | None = None


class _Tokens(Struct):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    cache_creation: _Lifetimes | None = None
    output_tokens: int | None = None
    speed: str | None = None


class Reply(Struct):
    """A message of Anthropic's API."""

    id: str = ""
    model: str = ""
    usage: _Tokens | None = None

    def charge(self, time: float, place: object) -> Charge:
        """`place` tells apart the replies whose ids are not unique."""
        tokens = self.usage or _Tokens()
        read, written = tokens.cache_read_input_tokens or 0, tokens.cache_creation_input_tokens or 0
        given = (tokens.input_tokens or 0) + read + written
        is_unique = len(self.id) >= _SHORTEST_UNIQUE_ID
        return Charge(
            key=key_of(self.id) if is_unique else key_of(self.id, given, place),
            time=time,
            model=self.model,
            input_tokens=given,
            cached_tokens=read,
            cache_write_tokens=written,
            hour_write_tokens=(tokens.cache_creation or _Lifetimes()).ephemeral_1h_input_tokens
            or 0,
            output_tokens=tokens.output_tokens or 0,
            rate="fast" if tokens.speed == "fast" else "standard",
        )


class _Progress(Struct):
    message: "_Line | str | None" = None


class _Line(Struct, rename="camel"):
    timestamp: str | None = None
    session_id: str | None = None
    request_id: str | None = None
    message: Reply | None = None
    data: _Progress | None = None
    """Some versions repeat a sub-agent's lines here, in the file of its session."""


def charges_in(path: Path) -> Iterator[Charge]:
    """Each block of a reply has a line, and each of those repeats the request's tokens."""
    inside = (path.with_suffix("") / "subagents").rglob("*.jsonl")
    beside = _older_subagents(path.parent, path.parent.stat().st_mtime_ns).get(path.stem, ())
    for file in (path, *inside, *beside):
        with suppress(OSError), file.open("rb") as lines:
            for outer in lines_with(lines, _Line, b'"usage"'):
                inner = outer.data.message if outer.data else None
                line = inner if isinstance(inner, _Line) else outer
                if line.message:
                    place = line.request_id or outer.session_id
                    yield line.message.charge(parse_time(line.timestamp, 0), place)


@lru_cache(64)
def _older_subagents(folder: Path, changed: int) -> dict[str | None, list[Path]]:
    """Older versions keep their files beside those of the sessions. Returns them by session."""
    found = defaultdict(list)
    for path in filter(Path.is_file, folder.glob("agent-*.jsonl")):
        with suppress(OSError, ValueError), path.open("rb") as file:
            found[decode_json(file.readline(), _Line).session_id].append(path)
    return found
