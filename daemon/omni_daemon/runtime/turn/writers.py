"""Which tool calls ran between each two snapshots of a turn. No I/O.

A change is the turn's if a call that can write was running when it was made. Any other is a
person's. Where the engine did not say when a call began, all since the results before it counts.
"""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct

from omni_daemon.engines import events as heard
from omni_daemon.engines.tool_summaries import summarise_call
from omni_daemon.store.file_effects import CallStep, Moment, Stop
from omni_protocol.messages import Message, ToolCall

_READING = ("read", "search", "fetch")
_ANY_CALL = ToolCall(id="", name="", input={})
# A reply that is heard this soon after a snapshot may have been waiting for it, with its calls
# already running.
_QUEUED_SECONDS = 0.3


class _Interval(Struct, kw_only=True):
    """The time between two snapshots that differ."""

    old: str
    new: str
    calls: set[str]
    batch: int
    """How many batches had all their results by its end."""
    is_uncertain: bool
    is_wait: bool
    """A person was being asked, and nothing was known to run."""
    has_jobs: bool


class _Batch(Struct, kw_only=True):
    """The calls of one reply. A fork at any of them has the results of all."""

    calls: dict[str, ToolCall]
    awaited: set[str]
    was_queued: bool
    end: int | None = None
    """How many intervals there were at its last result."""
    is_blurred: bool = False
    """A later call may have written before the snapshot at its end was complete."""


class Writers:
    """After each change of state, the caller takes a snapshot if it `needs_snapshot`."""

    def __init__(self, is_reported: Callable[[ToolCall], bool]) -> None:
        self.last = ""
        """The latest snapshot."""
        self._is_reported = is_reported
        self._intervals: list[_Interval] = []
        self._batches: list[_Batch] = []
        self._started: dict[str, heard.ToolStarting] = {}
        self._open: dict[str, heard.ToolStarting] = {}
        self._batch_of: dict[str, _Batch] = {}
        """By call, the batch whose results were awaited when it began."""
        self._asks: dict[str, str | None] = {}
        """By open request, the call that waits for it."""
        self._unheld: set[str] = set()
        """The calls that have run since the last snapshot, from a time that is not known."""
        self._ran: set[str] = set()
        """The other calls that have run since then."""
        self._was_uncertain = self._was_waiting = self._had_jobs = False
        self._outlives_its_batch = False
        """A call still runs after the result that stands for it, as one that became a job does."""
        self._cut_at = -_QUEUED_SECONDS
        self._seen: dict[str, int] = {}
        """By message, how many intervals there were when it was heard."""

    # Hearing

    def hear(self, event: heard.Event, now: float) -> None:
        match event:
            case heard.ToolStarting(call_id=call_id):
                self._started[call_id] = self._open[call_id] = event
                if event.is_held and self._batches and self._batches[-1].awaited:
                    self._batch_of[call_id] = self._batches[-1]
            case heard.ToolEnded(call_id):
                self._open.pop(call_id, None)
                if call_id not in self._started:
                    self._unheld.add(call_id)
            case heard.Asked():
                named = event.inner_call_id or event.call_id
                self._asks[event.id] = named or next(reversed(self._open), None)
            case heard.Withdrawn():
                self.answered(event.id)
            case heard.Said(message):
                self._hear_message(message, now)

    def answered(self, asked_id: str) -> None:
        self._asks.pop(asked_id, None)

    def mark_wait(self, *, is_waiting: bool) -> None:
        """A turn with no engine is like one that waits for an answer, with no call open."""
        self.end(is_cut_off=False)
        self._asks = {"": None} if is_waiting else {}

    def end(self, *, is_cut_off: bool) -> None:
        """`is_cut_off` says that calls may have run of which nothing at all was heard."""
        for batch in self._batches:
            self._unheld.update(key for key in batch.awaited if self._is_unheld(batch.calls[key]))
        if is_cut_off and not self._is_reported(_ANY_CALL):
            self._unheld.add("")
        self._open.clear()
        for batch in self._batches:
            batch.awaited.clear()

    def _hear_message(self, message: Message, now: float) -> None:
        self._seen[message.id] = len(self._intervals)
        if calls := {call.id: call for call in message.calls}:
            was_queued = now - self._cut_at < _QUEUED_SECONDS
            self._batches.append(_Batch(calls=calls, awaited={*calls}, was_queued=was_queued))
        if result := message.result:
            self._open.pop(result.call_id, None)
            for batch in self._batches:
                if result.call_id in batch.awaited:
                    batch.awaited.remove(result.call_id)
                    self._outlives_its_batch |= not batch.awaited and any(
                        self._batch_of.get(key) is batch for key in self._ran
                    )
                    if self._is_unheld(batch.calls[result.call_id], has_failed=result.is_error):
                        self._unheld.add(result.call_id)

    def _is_unheld(self, call: ToolCall, *, has_failed: bool = False) -> bool:
        if call.id in self._started or self._is_reported(call):
            return False
        kind = summarise_call(call).kind
        return kind not in _READING and not (kind == "edit" and has_failed)

    # Snapshots

    @property
    def _running(self) -> set[str]:
        return {
            call_id
            for call_id, start in self._open.items()
            if call_id not in self._asks.values() and not (self._asks and start.waits_for_answers)
        }

    @property
    def needs_snapshot(self) -> bool:
        # A request that comes while another call runs makes that time uncertain, and only that.
        is_new_wait = bool(self._ran) and bool(self._asks) != self._was_waiting
        has_changed = bool(self._unheld) or self._running != self._ran
        return has_changed or is_new_wait or self._outlives_its_batch

    @property
    def is_complete(self) -> bool:
        """Whether all that the turn has written so far is surely in its snapshots."""
        is_held = self._is_reported(_ANY_CALL)
        awaited = (batch.calls[key] for batch in self._batches for key in batch.awaited)
        return is_held and not (
            self.has_written or self._open or any(map(self._is_unheld, awaited))
        )

    @property
    def has_written(self) -> bool:
        """Whether a call has run since the last snapshot."""
        return bool(self._ran or self._unheld)

    def cut(self, snapshot: str, now: float, *, has_jobs: bool = False) -> None:
        """Ends an interval."""
        if snapshot != self.last:
            interval = _Interval(
                old=self.last,
                new=snapshot,
                calls=self._ran,
                batch=sum(1 for batch in self._batches if batch.end is not None),
                is_uncertain=self._was_uncertain,
                is_wait=self._was_waiting and not self._ran and not self._unheld,
                has_jobs=self._had_jobs or has_jobs,
            )
            self._intervals.append(interval)
        if self._unheld:
            self._reach_back()
        self.last, self._cut_at = snapshot, now
        self._ran, self._unheld = self._running, set()
        self._outlives_its_batch = False
        self._was_waiting, self._had_jobs = bool(self._asks), has_jobs
        is_late = any(not self._open[call_id].is_held for call_id in self._ran)
        self._was_uncertain = self._was_waiting or is_late

    def miss(self) -> None:
        """A snapshot has failed, so the next interval covers all that runs until one works."""
        self._ran |= self._running
        self._was_uncertain = True

    def settle(self) -> None:
        """Ends each batch whose results are all in. It follows the snapshot, if there is one."""
        for batch in self._batches:
            if batch.end is None and not batch.awaited:
                batch.end, batch.is_blurred = len(self._intervals), self.needs_snapshot

    def _reach_back(self) -> None:
        """Gives the calls that were not held all that changed since the results before them."""
        ended = [batch for batch in self._batches if batch.end is not None]
        for interval in self._intervals[ended[-1].end if ended else 0 :]:
            if not interval.is_wait:
                interval.is_uncertain |= not interval.calls
                interval.calls = interval.calls | self._unheld
        current = self._batches[len(ended) :]
        if ended and (not current or current[0].was_queued):
            ended[-1].is_blurred = True

    # The result

    @property
    def steps(self) -> list[CallStep]:
        return [
            CallStep(
                old=each.old,
                new=each.new,
                calls=sorted({owner for key in each.calls for owner in self._owners(key, each)}),
                is_uncertain=each.is_uncertain,
            )
            for each in self._intervals
            if each.calls
        ]

    @property
    def beside_jobs(self) -> list[tuple[str, str]]:
        return [
            (each.old, each.new) for each in self._intervals if each.has_jobs and not each.calls
        ]

    def _owners(self, call_id: str, interval: _Interval) -> list[str]:
        """Returns the calls of the history that stand for a call, which a script may have made."""
        start = self._started.get(call_id)
        call_id = (start and start.parent) or call_id
        if any(call_id in batch.calls for batch in self._batches):
            return [call_id]
        current = self._batches[interval.batch : interval.batch + 1] if call_id else []
        current = [self._batch_of[call_id]] if call_id in self._batch_of else current
        calls = (call for batch in current for call in batch.calls.values())
        return [call.id for call in calls if summarise_call(call).kind not in _READING]

    def moments(
        self, messages: Sequence[Message], *, is_over: bool
    ) -> tuple[dict[str, Moment], list[Stop]]:
        """Places the turn's messages. Returns their moments by id, and the stops so named."""
        stops: dict[Stop, int] = {}
        moments: dict[str, Moment] = {}
        for message, count in zip(messages, self._intervals_before(messages, is_over), strict=True):
            if not count:
                moments[message.id] = "middle" if count is None else "start"
            else:
                done = sum(1 for each in self._intervals[:count] if each.calls)
                stop = Stop(snapshot=self._intervals[count - 1].new, steps_done=done)
                moments[message.id] = stops.setdefault(stop, len(stops))
        return moments, [*stops]

    def _intervals_before(self, messages: Sequence[Message], is_over: bool) -> Iterator[int | None]:
        """Yields None for a message that has no snapshot."""
        numbers = {key: at for at, batch in enumerate(self._batches) for key in batch.calls}
        # A call may start before the results of the batch before it are heard.
        first_of = [len(self._intervals)] * (len(self._batches) + 1)
        for at, interval in enumerate(self._intervals):
            for key in interval.calls:
                for owner in self._owners(key, interval):
                    first_of[numbers[owner]] = min(first_of[numbers[owner]], at)
        for at in reversed(range(len(self._batches))):
            first_of[at] = min(first_of[at], first_of[at + 1])
        batch, following = None, 0
        for message in messages:
            if message.calls and message.calls[0].id in numbers:
                following = numbers[message.calls[0].id] + 1
                batch = self._batches[following - 1]
            if batch and batch.is_blurred:
                yield None
            elif batch and (message.calls or message.result):
                yield None if batch.end is None else min(batch.end, first_of[following])
            elif is_over and message.role == "assistant" and message is messages[-1]:
                yield len(self._intervals)  # The hooks at the turn's end belong to its last reply.
            else:
                earliest = (batch and batch.end) or 0
                yield min(max(self._seen.get(message.id, 0), earliest), first_of[following])
