"""The requests that a session file of Gemini CLI records, with those of its sub-agents."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, field

from omni_daemon.engines.common.charges import lines_with
from omni_daemon.engines.common.timestamps import parse_time
from omni_daemon.history.charges import Charge, key_of


class _Tokens(Struct):
    input: int | None = None
    cached: int | None = None
    output: int | None = None
    thoughts: int | None = None


class _Line(Struct):
    """A record, or a header with all of them."""

    id: str | None = None
    timestamp: str = ""
    model: str | None = None
    tokens: dict[str, object] | None = None
    session_id: str | None = field(default=None, name="sessionId")
    messages: list["_Line"] | None = None
    changes: "_Line | None" = field(default=None, name="$set")


def charge_of(record_id: str | None, timestamp: str, model: str | None, tokens: object) -> Charge:
    counts = msgspec.convert(tokens, _Tokens)
    return Charge(
        key=key_of(record_id, counts.input),
        time=parse_time(timestamp, 0),
        model=model or "",
        input_tokens=counts.input or 0,
        cached_tokens=counts.cached or 0,
        output_tokens=(counts.output or 0) + (counts.thoughts or 0),
    )


def charges_in(path: Path) -> Iterator[Charge]:
    """A record is filed again whenever it changes, and stays in the file after a rewind."""
    waiting, seen = [path], {path}
    while waiting:
        with suppress(OSError):
            for line in _lines(waiting.pop()):
                for record in (line, *((line.changes or line).messages or ())):
                    with suppress(ValueError):
                        yield charge_of(record.id, record.timestamp, record.model, record.tokens)
                if line.session_id and line.session_id.replace("-", "").isalnum():
                    subagents = {*path.parent.glob(f"{line.session_id}/*.json*")} - seen
                    waiting += filter(Path.is_file, subagents)
                    seen |= subagents


def _lines(path: Path) -> Iterator[_Line]:
    with path.open("rb") as file:
        # An old file is one header, spread over many lines.
        pieces = [file.read()] if path.suffix == ".json" else file
        yield from lines_with(pieces, _Line, b'"tokens"', b'"sessionId"')
