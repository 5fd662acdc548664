"""The requests that pi reports, and those on every branch of its session file."""

from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.common.charges import lines_with
from omni_daemon.engines.common.timestamps import parse_time
from omni_daemon.engines.pi.records import Camel, Tokens
from omni_daemon.history.charges import Charge, key_of


class _Counted(Camel):
    provider: str | None = None
    model: str | None = None
    usage: Tokens | None = None


class _Line(_Counted):
    """A compaction has its tokens on the line, and a reply or a tool's result in its message."""

    timestamp: str | None = None
    message: _Counted | None = None


def charge_of(tokens: Tokens, model: str, time: float) -> Charge:
    return Charge(
        # A fork's copy has the same time. Ids are too short, and the first format has none.
        key=key_of(time, tokens.request, tokens.output),
        time=time,
        model=model,
        input_tokens=tokens.request,
        cached_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        output_tokens=tokens.output,
        # pi gives a cost of 0 for a model whose prices it does not know.
        cost=(tokens.cost.total or None) if tokens.cost else None,
    )


def charges_in(path: Path) -> Iterator[Charge]:
    model = ""
    with path.open("rb") as file:
        for line in lines_with(file, _Line, b'"usage"'):
            counted = line.message or line
            if counted.provider and counted.model:
                model = f"{counted.provider}/{counted.model}"
            if counted.usage:
                yield charge_of(counted.usage, model, parse_time(line.timestamp, 0))
