"""Turning the events of opencode's server into those of one turn. No I/O."""

import math
import time
from collections.abc import Iterator, Sequence

import msgspec

from omni_daemon.engines.common.errors import RETRY_SECONDS, quoted
from omni_daemon.engines.common.todo_calls import latest_todos
from omni_daemon.engines.events import (
    Activity,
    Compacted,
    Delta,
    Ended,
    Event,
    Expanded,
    Noted,
    Printed,
    Said,
    Steered,
    Todos,
    Used,
)
from omni_daemon.engines.opencode import errors, expansions, reader
from omni_daemon.engines.opencode.charges import charge_of
from omni_daemon.engines.opencode.client import News
from omni_daemon.engines.opencode.records import Fault, Info, Json, Part, Record, own_id
from omni_daemon.engines.opencode.subagents import SubAgents
from omni_daemon.history.conversation import stable_id
from omni_daemon.history.expansions import with_expansions
from omni_protocol.errors import Problem
from omni_protocol.messages import Message

# opencode runs each call as it arrives, and does not say when the model has finished a reply with
# calls. So that reply counts as whole once nothing has been added to it for this long.
SETTLE_SECONDS = 0.25

# This is how a call fails that the database has stopped. See database.py.
_STOPPED = 'Failed query: insert into "part"'
_NOT_ASKED = "omni stopped a shell line that opencode would have run without asking you."

_LONGEST_PAUSE = 60
_TODO_TOOL = "todowrite"


def todos(history: Sequence[Message]) -> Todos:
    return Todos(latest_todos(history, _TODO_TOOL, "content"))


class Turn:
    def __init__(self, session_id: str, held: list[Message], prompt_id: str, began: int) -> None:
        """`held` is the conversation so far, to which the turn adds. `began` is in milliseconds."""
        self._session_id, self._held = session_id, held
        self._prompt_id, self._began = prompt_id, began
        self._records: dict[str, Record] = {}
        """Those that are not yet wholly reported, oldest first."""
        self._reported: set[str] = set()
        """The ids of the records and parts that are."""
        self._awaited: list[str] = []
        """The ids of the parts whose calls are reported and whose results are not."""
        self.steers: dict[str, Message] = {}
        """Those that the model has not been given, by the ids of their records."""
        self._steer_ids: set[str] = set()
        self._taken: dict[str, Message] = {}
        self._subagents = SubAgents()
        self._question: Record | None = None
        self._has_spoken = False
        self._overflow: Fault | None = None
        self._failing_since: float | None = None
        self.settles_at = -math.inf
        self.calls: dict[str, Part] = {}
        """Every call by its id, those of sub-agents too."""
        self._replies: dict[str, Info] = {}
        """Every reply by its id, those of sub-agents too."""
        self._last_reply: Info | None = None
        self._last_fault: Fault | None = None
        self.hopeless: Problem | None = None
        """Why the turn should be stopped, although opencode would go on trying."""
        self._diverged = False

    @property
    def has_begun(self) -> bool:
        return self._last_reply is not None

    def expect_steer(self, record_id: str, message: Message) -> None:
        self.steers[record_id] = message
        self._steer_ids.add(record_id)
        # opencode files it when it comes, which need not be where the model gets it.
        self._diverged = True

    def hear(self, news: News, now: float) -> Iterator[Event]:
        about = news.properties
        is_own = about.get("sessionID") == self._session_id
        if news.type == "message.updated" and about["info"].get("role") == "assistant":
            self._replies[about["info"]["id"]] = msgspec.convert(about["info"], Info)
        match news.type:
            case "message.part.updated":
                part = msgspec.convert(about["part"], Part)
                yield from self._on_part(part, is_own, now)
                if not is_own:
                    yield from self._subagents.on_part(about.get("sessionID", ""), part)
            case "message.updated" if is_own:
                yield from self._on_message(msgspec.convert(about["info"], Info))
            case "message.updated":
                self._subagents.on_message(msgspec.convert(about["info"], Info))
            case "message.part.delta" if record := self._records.get(about["messageID"]):
                self.settles_at = now + SETTLE_SECONDS
                kinds = {part.id: part.type for part in record.parts}
                if not record.info.is_summary:
                    is_text = kinds.get(about["partID"]) == "text"
                    yield Delta("text" if is_text else "thinking", about["delta"])
            case "session.status" if about["status"]["type"] == "retry":
                yield self._on_retry(about["status"], is_own)
            case "session.error" if is_own and "error" in about:
                self._on_fault(msgspec.convert(about["error"], Fault))

    def _on_message(self, info: Info) -> Iterator[Event]:
        if info.id in self._steer_ids:
            return
        if info.time.created < self._began:
            return  # opencode adds to an earlier prompt after its turn.
        if info.role == "assistant":
            self._last_reply = info
            for record_id in [each for each in self.steers if each <= info.parent_id]:
                self._taken[record_id] = self.steers.pop(record_id)
                self._records[record_id] = Record(Info(id=record_id, role="user"), [])
        if record := self._records.get(info.id):
            record.info = info
        elif info.id not in self._reported:
            self._records[info.id] = Record(info, [])
            if info.is_summary:
                yield Activity("compacting")

    def _on_part(self, part: Part, is_own: bool, now: float) -> Iterator[Event]:
        record = self._records.get(part.message_id)
        is_new_call = reader.is_call(part) and part.call_id not in self.calls
        if reader.is_call(part):
            self.calls[part.call_id] = part
        if part.state.error.startswith(_STOPPED):
            yield Noted(_NOT_ASKED)
        is_running = is_own and part.tool == "bash" and part.state.status == "running"
        if is_running and (output := part.state.metadata.get("output")):
            yield Printed(part.call_id, output, replaces=True)
        if is_own and part.tool == "task":
            yield from self._subagents.on_task(part)
        if part.type == "step-finish":
            is_reply = record is not None and not record.info.is_summary
            tokens, self._failing_since = part.tokens, None
            if is_reply:
                self._overflow = None
            charge = charge_of(part, self._replies.get(part.message_id), time.time())
            yield Used(charge.usage, tokens.of_request if is_reply else None, charges=(charge,))
        if record:
            places = {each.id: place for place, each in enumerate(record.parts)}
            if is_new_call or part.id not in places:
                self.settles_at = now + SETTLE_SECONDS
            place = places.get(part.id, len(places))
            record.parts[place : place + 1] = [part]

    def _on_retry(self, status: Json, is_own: bool) -> Activity:
        next_try = status["next"] / 1000
        if is_own:
            since = self._failing_since = self._failing_since or time.time()
            if next_try - since > RETRY_SECONDS:
                self.hopeless = errors.problem_of(Fault("APIError", {"message": status["message"]}))
                # Its own pauses are short. A long one is what the provider has asked for.
                if self.hopeless.kind == "rate_limit" and next_try - time.time() > _LONGEST_PAUSE:
                    self.hopeless = msgspec.structs.replace(self.hopeless, resets_at=next_try)
        return Activity(f"{quoted(status['message'])}: retrying")

    def _on_fault(self, fault: Fault) -> None:
        self._last_fault = fault
        if fault.name == errors.OVERFLOW:
            # opencode answers an overflow with a summary, and would do so for ever.
            if self._overflow:
                self.hopeless = errors.problem_of(self._overflow)
            self._overflow = fault

    def ready(self, now: float, *, over: bool = False) -> Iterator[Event]:
        """Yields the messages that are complete. Once the turn is over, that is all of them."""
        if over:
            yield from self._subagents.stop_all()
        for record in list(self._records.values()):
            info, is_past = record.info, over or len(self._records) > 1
            if info.role == "assistant" and not info.is_summary:
                is_past = is_past or info.time.completed is not None
                yield from self._of_reply(record, is_past, now)
            elif is_past:
                yield from self._of_other(record)
            if not is_past:
                return
            self._reported.add(self._records.pop(info.id).info.id)

    def _of_other(self, record: Record) -> Iterator[Event]:
        if steer := self._taken.pop(record.info.id, None):
            self._held.append(steer)
            yield Steered(steer.id)
        elif record.info.id == self._prompt_id:
            if added := tuple(expansions.added_to(record)):
                self._held[-1] = with_expansions(self._held[-1], added)
                yield Expanded(self._held[-1].id, added)
        elif reader.asks_for_summary(record):
            self._question, self._diverged = record, True
        elif record.info.is_summary:
            if self._question and (made := reader.compaction(self._question, record, self._held)):
                self._held[:], self._has_spoken = made.replacement, True
                yield Compacted(made)
        elif prompt := reader.prompt(record):
            yield self._said(msgspec.structs.replace(prompt, synthetic=True, literal=True))

    def _of_reply(self, record: Record, is_past: bool, now: float) -> Iterator[Event]:
        yield from self._results(record, is_past)
        parts = [part for part in record.parts if part.id not in self._reported]
        tools = [part for part in parts if part.type == "tool"]
        is_settled = tools and all(map(reader.is_call, tools)) and now >= self.settles_at
        if self._awaited or not (is_past or is_settled):
            return
        is_first = len(parts) == len(record.parts)
        message_id = own_id(record.info.id) if is_first else stable_id(*(p.id for p in parts))
        if reply := reader.reply(record.info, parts, message_id):
            # opencode holds as one reply what is here reported as two.
            self._diverged = self._diverged or not is_first
            yield self._said(reply)
        self._reported.update(part.id for part in parts)
        self._awaited = [part.id for part in tools if reader.is_call(part)]
        yield from self._results(record, is_past)

    def _results(self, record: Record, is_past: bool) -> Iterator[Event]:
        """Reports them in the order of the calls, which is how the model gets them."""
        parts = {part.id: part for part in record.parts}
        while self._awaited and (is_past or parts[self._awaited[0]].state.has_ended):
            call = parts[self._awaited.pop(0)]
            # From the next turn on, the model must get omni's copy of an attachment.
            self._diverged = self._diverged or bool(call.state.attachments)
            yield self._said(reader.result(record.info, call))
            if call.tool == _TODO_TOOL:
                yield todos(self._held)

    def _said(self, message: Message) -> Said:
        self._held.append(message)
        self._has_spoken = self._has_spoken or message.role == "assistant"
        return Said(message)

    def ended(self, refusal: Problem | None, *, is_stopped: bool) -> Ended:
        """`refusal` is the server's answer to the request, which seldom names the cause."""
        last, problem = self._last_reply, self.hopeless
        if not (problem or is_stopped):
            if fault := self._last_fault if refusal else last and last.error:
                # The first error of an overflow has the provider's own figures.
                is_overflow = fault.name == errors.OVERFLOW
                problem = errors.problem_of((is_overflow and self._overflow) or fault)
            elif refusal or not self._has_spoken:
                problem = refusal or Problem("provider", "The model's reply was empty.")
        is_cut_short = last is not None and last.finish == "length"
        return Ended(
            problem,
            diverged=self._diverged,
            shortfall="The reply was cut short by the limit on tokens." if is_cut_short else None,
            sound=True,
        )
