"""What one slim saves of real sessions, and what `slim = "auto"` would have saved in their course.

The replay asks omni's own rule before each prompt, and prices each request of the session by its
estimated size. It cannot count what the agent would have fetched again.
"""

import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from omni_daemon.engines.registry import VENDORS
from omni_daemon.history import slim_timing
from omni_daemon.history.calibration import calibrated
from omni_daemon.history.changes import is_state
from omni_daemon.history.context import ChainEntry, derive
from omni_daemon.runtime.slims import due_slim
from omni_protocol.messages import Message, Note
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.undo import Undo
from tests.bench.figures import Figure, print_heading, print_row, timed
from tests.bench.place import new_place
from tests.bench.sizes import read_session

_LEAST_REQUESTS = 50
_ROUNDS = 3
_AUTO = ("prompts",)
# No file holds an engine's own prompt and tools. These are typical sizes.
_OWN_PROMPT = {"claude": 20_000, "pi": 3000}
_USUAL_PROMPT = 10_000
_UNMASK_TOOL = 200
_HOUR_WRITE_PRICE = 2


class _Bill:
    """A provider's cache gives back only a request that the next one begins with."""

    def __init__(self, engine, scale):
        self.cost = 0
        self._engine, self._scale = engine, scale
        self._own = self._size = _OWN_PROMPT.get(engine, _USUAL_PROMPT)
        self._seconds, self._is_slimmed = slim_timing.CACHE_SECONDS, False
        self._cached = self._time = 0

    def add(self, chain):
        """Takes the entry at the end of the chain."""
        entry = chain[-1].entry
        if isinstance(entry, Message):
            self._size += self._scale.of(entry)
            return
        if isinstance(entry, Note) and not entry.slim:
            return
        if isinstance(entry, Note) and not self._is_slimmed:
            # The tools come first in a request, so one more of them spoils the whole cache.
            self._own, self._cached, self._is_slimmed = self._own + _UNMASK_TOOL, 0, True
        self._cached = min(self._cached, self._own)
        messages = derive(chain, self._engine, sys.maxsize).messages
        self._size = self._own + self._scale.total(messages)

    def request(self, chain, now):
        cached = self._cached if now - self._time <= self._seconds else 0
        messages = [item.entry for item in chain if isinstance(item.entry, Message)]
        self._seconds = slim_timing.cache_seconds(messages)
        price = slim_timing.WRITE_PRICE if self._seconds < 3600 else _HOUR_WRITE_PRICE
        self.cost += slim_timing.READ_PRICE * cached + price * (self._size - cached)
        self._cached, self._time = self._size, now


def _is_request(entry):
    return isinstance(entry, Message) and entry.role == "assistant" and not entry.synthetic


def _with_usual_cache(entry):
    if not isinstance(entry, Message):
        return entry
    return replace(entry, parts=tuple(part for part in entry.parts if not is_state(part)))


def replayed_cost(entries, engine, slims_before=()):
    """Returns the input cost and the number of slims. `slims_before` has `prompts` or `steps`."""
    scale = calibrated([ChainEntry(entry, True, 0) for entry in entries], engine, None)
    bill, chain, count, now = _Bill(engine, scale), [], 0, 0
    for entry in entries:
        if isinstance(entry, Message):
            is_prompt = entry.role == "user" and not (entry.synthetic or entry.steer)
            moment = "prompts" if is_prompt else "steps" if _is_request(entry) else None
            # A request is made when the message before its reply has come.
            now = now if _is_request(entry) else entry.time
            if moment in slims_before and (note := due_slim(chain, engine, None, now)):
                chain.append(ChainEntry(note, True, 0))
                bill.add(chain)
                count += 1
        if _is_request(entry):
            bill.request(chain, now)
        chain.append(ChainEntry(entry, True, 0))
        bill.add(chain)
    return bill.cost, count


class _Row(NamedTuple):
    name: str
    engine: str
    shrinking: float
    milliseconds: float
    saving: float
    slims: int
    saving_with_usual_cache: float
    saving_inside_turns: float


def _one_slim(place, path, entries):
    """Slims the session as it was when its context was largest, which a compaction may hide."""
    session = place.json("import", path)[0]["session"]
    daemon = place.connect()
    messages = [entry for entry in entries if isinstance(entry, Message)]
    largest = max(range(len(messages)), key=lambda at: messages[at].request_tokens or 0)
    fork = place("fork", session, largest)
    before, samples = daemon.call(GetContext(session=fork)).tokens, []
    for _ in range(_ROUNDS):
        samples.append(timed(daemon.call, ApplyPlan(target=Target(fork), plan="slim")))
        after = daemon.call(GetContext(session=fork)).tokens
        if after < before:
            daemon.call(Undo(session=fork))
    return before / after, Figure(samples).median


def _measure(place, path, conversation):
    entries, engine = list(conversation.entries), conversation.engine
    usual = list(map(_with_usual_cache, entries))
    cost, (auto, slims) = replayed_cost(entries, engine)[0], replayed_cost(entries, engine, _AUTO)
    return _Row(
        path.name,
        engine,
        *_one_slim(place, path, entries),
        cost / auto,
        slims,
        replayed_cost(usual, engine)[0] / replayed_cost(usual, engine, _AUTO)[0],
        cost / replayed_cost(entries, engine, ("prompts", "steps"))[0],
    )


def _print(name, shrinking, milliseconds, saving, slims, usual, inside):
    cells = f"{shrinking:.1f}x", f"{milliseconds:.0f} ms", f"{saving:.2f}x", f"{slims:.0f}"
    print_row(name, *cells, f"{usual:.2f}x", f"{inside:.2f}x")


def main(folder: Path):
    print_heading(
        "Slimming",
        "Session",
        "One slim: history smaller by",
        "In",
        "Auto: input cheaper by",
        "Slims",
        "If every cache lasted five minutes",
        "If it could also slim inside turns",
    )
    rows = []
    with new_place() as place:
        # A history over the window would be slimmed before it is first measured.
        tables = (f"[engines.{name}]\ncontext_tokens = 100_000_000" for name in VENDORS)
        place.configure(tables="\n".join(tables))
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            found = read_session(path) if path.suffix != ".xz" else None
            if found and sum(map(_is_request, found.entries)) >= _LEAST_REQUESTS:
                rows.append(row := _measure(place, path, found))
                _print(row.name, *row[2:])
    if not rows:
        sys.exit(f"{folder} has no unpacked session file with {_LEAST_REQUESTS} replies.")
    for engine in dict.fromkeys(row.engine for row in rows):
        columns = list(zip(*(row[2:] for row in rows if row.engine == engine), strict=True))
        _print(f"Median, {engine}", *map(statistics.median, columns))
        _print(f"Lowest, {engine}", *map(min, columns))
    print("\nA replay cannot count what the agent would have fetched again.")
