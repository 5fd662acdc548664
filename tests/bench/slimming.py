"""What one slim saves of real sessions, and what `slim = "auto"` would have saved in their course.

The replay asks omni's own rule wherever omni would, and prices each request of the session by its
estimated size. It cannot count what the agent would have chosen to fetch again. A strict replay
sizes the engine's own prompt by the provider's counts, and adds the reads that omni forces.
"""

import statistics
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from omni_daemon.engines.claude.stale_files import StaleFiles
from omni_daemon.engines.registry import VENDORS
from omni_daemon.history import slim_timing
from omni_daemon.history.calibration import calibrated
from omni_daemon.history.context import ChainEntry, derive
from omni_daemon.history.slim_timing import Pace, is_request
from omni_daemon.runtime.slims import due_slim
from omni_daemon.store.turns import continuation
from omni_protocol.messages import Compaction, Message, Note
from omni_protocol.requests.context import GetContext
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.undo import Undo
from tests.bench.figures import Figure, print_heading, print_row, timed
from tests.bench.place import new_place
from tests.bench.sizes import read_session

_LEAST_REQUESTS = 50
_ROUNDS = 3
# No file holds an engine's own prompt and tools. These are typical sizes.
_OWN_PROMPT = {"claude": 20_000, "pi": 3000}
_USUAL_PROMPT = 10_000
_UNMASK_TOOL = 200
# The refusal of an edit, and a read of the part of the file that it changes.
_READ_AGAIN = 1200


class _Replay:
    """A session with its bill. A cache gives back only a request that the next one begins with."""

    def __init__(self, entries, engine, *, is_strict):
        self.cost = self.slims = 0
        self._engine, self._is_strict = engine, is_strict
        self._scale = calibrated([ChainEntry(entry, True, 0) for entry in entries], engine, None)
        own = self._counted_prompt(entries) if is_strict else None
        self._own = self._size = own or _OWN_PROMPT.get(engine, _USUAL_PROMPT)
        self._shared = min(self._own, slim_timing.SHARED_PROMPT)
        self._seconds, self._cached, self._time = slim_timing.CACHE_SECONDS, 0, 0
        self._chain, self._files = [], StaleFiles("/")

    def _counted_prompt(self, entries):
        """The provider's counts show its size best where the history is shortest."""
        sizes, history, is_new = [], 0, True
        for entry in entries:
            if isinstance(entry, Compaction):
                history, is_new = self._scale.total(entry.replacement), True
            elif isinstance(entry, Message):
                if is_new and entry.request_tokens:
                    sizes.append(entry.request_tokens - history)
                    is_new = False
                history += self._scale.of(entry)
        return min(sizes, default=None)

    def add(self, entry):
        self._chain.append(ChainEntry(entry, True, 0))
        if isinstance(entry, Message):
            self._size += self._scale.of(entry)
        elif not isinstance(entry, Note) or entry.slim:
            messages = derive(self._chain, self._engine, sys.maxsize).messages
            self._cached = min(self._cached, self._shared)
            self._size = self._own + self._scale.total(messages)
            self._files.loaded(messages)

    def slim_if_due(self, now, *, in_turn=False):
        if not (note := due_slim(self._chain, self._engine, None, now, in_turn=in_turn)):
            return
        if not self.slims:
            # The tools come first in a request, so one more of them spoils the whole cache.
            self._own += _UNMASK_TOOL
            self._shared, self._cached = self._shared + _UNMASK_TOOL, 0
        self.slims += 1
        self.add(note)
        if in_turn:
            self.add(continuation())

    def request(self, reply, now):
        """The reply gets the count that its request would have had, since omni's rule reads it."""
        messages = [item.entry for item in self._chain if isinstance(item.entry, Message)]
        seconds = slim_timing.cache_seconds([*messages, reply])
        self._charge(now, seconds)
        for call in reply.calls if self._is_strict and self._engine == "claude" else ():
            if path := call.input.get("file_path"):
                if call.name != "Read" and self._files.is_masked(path):
                    for more in (self._scale.of(reply), _READ_AGAIN):
                        self._size += more
                        self._charge(now, seconds)
                self._files.read(path)
        self.add(replace(reply, request_tokens=self._size))

    def _charge(self, now, seconds):
        cached = self._cached if now - self._time <= self._seconds else 0
        written = self._size - cached
        self.cost += slim_timing.READ_PRICE * cached + slim_timing.write_price(seconds) * written
        self._cached, self._time, self._seconds = self._size, now, seconds


def replayed(entries, engine, *, before_prompts=False, in_turns=False, is_strict=False):
    replay, pace, now, may_stop = _Replay(entries, engine, is_strict=is_strict), Pace(), 0, False
    for entry in entries:
        if is_request(entry):
            # A request is made when the message before its reply has come.
            if may_stop and pace.is_time():
                replay.slim_if_due(now, in_turn=True)
            replay.request(entry, now)
            may_stop = may_stop and not any(map(_holds_the_engine, entry.calls))
        elif isinstance(entry, Message):
            now = entry.time
            if entry.role == "user" and not (entry.synthetic or entry.steer):
                is_command = entry.own_text.startswith("/") and not entry.literal
                pace, may_stop = Pace(), in_turns and engine == "claude" and not is_command
                if before_prompts:
                    replay.slim_if_due(now)
            replay.add(entry)
        else:
            replay.add(entry)
        if isinstance(entry, Message) and entry.role != "user":
            pace.add(entry)
    return replay


def _holds_the_engine(call):
    """After such a call, Claude Code may hold something that a new process would lack."""
    is_stateful = call.name.startswith("mcp__") or call.name == "Skill"
    return is_stateful or bool(call.input.get("run_in_background"))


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
    entries = list(conversation.entries)
    replay = partial(replayed, entries, conversation.engine)
    plain, auto = replay(), replay(before_prompts=True, in_turns=True)
    strict = partial(replay, is_strict=True)
    return (
        *_one_slim(place, path, entries),
        plain.cost / auto.cost,
        auto.slims,
        plain.cost / replay(before_prompts=True).cost,
        strict().cost / strict(before_prompts=True, in_turns=True).cost,
    )


def _print(name, shrinking, milliseconds, saving, slims, between, strict):
    cells = f"{shrinking:.1f}x", f"{milliseconds:.0f} ms", f"{saving:.2f}x", f"{slims:.0f}"
    print_row(name, *cells, f"{between:.2f}x", f"{strict:.2f}x")


def main(folder: Path):
    print_heading(
        "Slimming",
        "Session",
        "One slim: history smaller by",
        "In",
        "Auto: input cheaper by",
        "Slims",
        "Between turns alone",
        "With the counted prompt and forced reads",
    )
    rows = defaultdict(list)
    with new_place() as place:
        # A history over the window would be slimmed before it is first measured.
        tables = (f"[engines.{name}]\ncontext_tokens = 100_000_000" for name in VENDORS)
        place.configure(tables="\n".join(tables))
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            found = read_session(path) if path.suffix != ".xz" else None
            if found and sum(map(is_request, found.entries)) >= _LEAST_REQUESTS:
                rows[found.engine].append(row := _measure(place, path, found))
                _print(path.name, *row)
    if not rows:
        sys.exit(f"{folder} has no unpacked session file with {_LEAST_REQUESTS} replies.")
    for engine, its_rows in rows.items():
        columns = list(zip(*its_rows, strict=True))
        _print(f"Median, {engine}", *map(statistics.median, columns))
        _print(f"Lowest, {engine}", *map(min, columns))
    print("\nA replay cannot count what the agent would have fetched again.")
