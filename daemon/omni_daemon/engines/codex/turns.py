"""Turns the notifications of one thread into events. It does no I/O."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec.structs import replace

from omni_daemon.engines.codex import errors, hook_context, hooks
from omni_daemon.engines.codex.charges import Meter
from omni_daemon.engines.codex.feed import LINE
from omni_daemon.engines.codex.jobs import as_written, is_aborted
from omni_daemon.engines.codex.reader import Reader, Stamp, is_setting, is_typed, labels
from omni_daemon.engines.codex.records import Json, with_more_text
from omni_daemon.engines.codex.state import Line, Tracker
from omni_daemon.engines.codex.steering import Steering
from omni_daemon.engines.common import guards
from omni_daemon.engines.common.errors import RETRY_SECONDS
from omni_daemon.engines.common.permissions import one_line
from omni_daemon.engines.events import (
    Activity,
    Began,
    Compacted,
    CutIn,
    Delta,
    Ended,
    Event,
    Hooked,
    Noted,
    Said,
    Steered,
    Todos,
    Used,
)
from omni_daemon.history.expansions import with_expansions
from omni_protocol.errors import Problem
from omni_protocol.messages import Compaction, Message, new_message_id
from omni_protocol.views import Todo

_TODO_STATES: dict[str, Literal["pending", "in_progress", "completed"]] = {
    "pending": "pending",
    "inProgress": "in_progress",
    "completed": "completed",
}


def _stamp() -> Stamp:
    return {"id": new_message_id()}


def _is_abort_marker(item: Json) -> bool:
    match item:
        case {"role": "user" | "developer", "content": [{"text": str(text)}]}:
            return text.startswith("<turn_aborted>")
    return False


def _is_report(item: Json) -> bool:
    return "multi_agent.subagent_notification" in labels(item)


class Turns:
    def __init__(
        self,
        thread: str,
        model: str,
        output_budget: int,
        tracker: Tracker | None,
        steering: Steering,
    ) -> None:
        self.thread, self.tracker, self.steering = thread, tracker, steering
        self.reader = Reader()
        self.turn: str | None = None
        """The id of the turn that is running."""
        self.interrupted = False
        self.gave_up: Problem | None = None
        """Why the running turn must be interrupted, although Codex would go on trying."""
        self.remembered: list[Message] = []
        """The thread's history, if `reader.exact`."""
        self.patches: dict[str, list[Json]] = {}
        """The changes of each patch that is under way, which a request about it does not repeat."""
        self.plan: str | None = None
        """What the model has proposed in plan mode since the user's last words."""
        self.is_reviewing = False
        self.owes_a_reply = False
        """A steer has cut the last reply short."""
        self._is_streaming = False
        self.model = self.reader.model = model
        self._output_budget = output_budget
        self._expected = False
        self._prompt: Message | None = None
        self._summary: list[Json] | None = None
        self._hook_feedback: list[str] = []
        self._unfinished = ""
        self._unfinished_id: str | None = None
        self._shortfall: str | None = None
        self._failing_since: float | None = None
        self._meter = Meter()

    def remember(self, history: Iterable[Message]) -> None:
        self.remembered = list(history)
        self.reader.prompts = [message for message in self.remembered if message.role == "user"]

    def expect(self, prompt: Message | None) -> None:
        """Prepares for a turn that is about to start, and for the prompt that Codex will record, if
        any.
        """
        self._expected, self._prompt = True, prompt
        self._hook_feedback, self.plan, self.owes_a_reply = [], None, False

    @property
    def takes_steers(self) -> bool:
        """Whether a turn runs and has recorded its prompt."""
        return bool(self.turn) and not (self._prompt or self.interrupted)

    @property
    def is_writing(self) -> bool:
        """Whether a reply's text is streaming, and no call has come before it."""
        return bool(self._unfinished) and not self.reader.has_calls

    @property
    def has_summary(self) -> bool:
        """Whether the compaction under way was written by the model in plain words."""
        return bool(self._summary)

    def notified(self, method: str, params: Json, now: float) -> Iterator[Event]:
        self._track_patches(method, params.get("item") or {})
        if params.get("threadId") in (self.thread, None):
            if self.tracker:
                self._track_state(self.tracker, method, params)
            if method == "turn/started":
                self.turn, self.reader.model = params["turn"]["id"], self.model
                if not self._expected:
                    self.interrupted, self.plan = False, None
                    yield Began()
                self._expected = False
            elif self.turn:
                yield from self._in_turn(method, params, now)
        else:
            yield from self._of_subagent(method, params)

    def _of_subagent(self, method: str, params: Json) -> Iterator[Used]:
        match method, params:
            case "thread/tokenUsage/updated", _:
                charge = self._meter.charge(params, self.reader.model or "")
                yield Used(charge.usage, charges=(charge,))
            case _, {"type": "turn_context", "payload": {"model": str(model)}} if method == LINE:
                self._meter.models[params["threadId"]] = model

    def _track_state(self, tracker: Tracker, method: str, params: Json) -> None:
        match method, params:
            case "turn/started", _:
                tracker.begin_turn()
            case "thread/goal/updated", {"goal": goal}:
                tracker.set_goal({name: goal[name] for name in goal if name != "threadId"})
            case "thread/goal/cleared", _:
                tracker.set_goal({})
            case _, {"type": "world_state" | "turn_context" as kind} if method == LINE:
                tracker.add_line(Line(kind, params["payload"]))
            case "rawResponseItem/completed", {"item": item} if not _is_abort_marker(item):
                if self._is_setting(item):
                    tracker.add_line(Line("response_item", item, params.get("metadata")))
                else:
                    tracker.add_item(item)

    def _is_setting(self, item: Json) -> bool:
        """Whether the item is part of no message."""
        if not self.turn:
            # A message that omni gave has no label of its own, however it begins.
            return is_setting(item) and set(labels(item)) != {"unknown"}
        if hook_context.LABEL in labels(item):
            return self._is_of_a_start_hook(item)
        if self._prompt and not _is_report(item):
            # A prompt that was taken for the setting would outlive an edit, so doubt says no.
            origins = set(labels(item)) - {"unknown", "images.preparation_error"}
            if item.get("role") != "user" or (origins and not is_typed(item)):
                return True
        return is_setting(item)

    def _is_of_a_start_hook(self, item: Json) -> bool:
        return hook_context.LABEL in labels(item) and bool(self._prompt)

    def report_between_turns(self, params: Json) -> Said | None:
        """Returns a sub-agent's report, if that is what joined the history with no turn running."""
        item = params.get("item") or {}
        if params.get("threadId") != self.thread or self.turn or not _is_report(item):
            return None
        return self._said(self.reader.take(item, _stamp())[-1])

    def _track_patches(self, method: str, item: Json) -> None:
        if item.get("type") == "fileChange" and method == "item/started":
            self.patches[item["id"]] = item["changes"]
        elif method == "item/completed":
            self.patches.pop(item["id"], None)

    def _said(self, message: Message) -> Said:
        return Said(self._remembered(message))

    def _remembered(self, message: Message) -> Message:
        """Adds it to the history. It is returned with the state that it carries."""
        if self.tracker:
            self.tracker.place_before(message.id)
            message = self.tracker.carried_by(message)
        self.remembered.append(message)
        return message

    def _in_turn(self, method: str, params: Json, now: float) -> Iterator[Event]:
        if method.startswith(("item/", "rawResponse")):
            self._failing_since = None
        if method.startswith(("item/agentMessage/", "item/plan/", "item/reasoning/")):
            self._is_streaming, self.owes_a_reply = True, False
        match method, params:
            case "item/agentMessage/delta" | "item/plan/delta", {"delta": text}:
                self._unfinished += text
                self._unfinished_id = params.get("itemId")
                yield Delta("text", text)
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta", {"delta": text}:
                yield Delta("thinking", text)
            case "item/reasoning/summaryPartAdded", {"summaryIndex": index} if index:
                yield Delta("thinking", "\n\n")
            case "rawResponseItem/completed", {"item": item}:
                yield from self._recorded(item)
            case "rawResponse/completed", _:
                self._is_streaming = self.owes_a_reply = False
                self.reader.count_request((params.get("usage") or {}).get("inputTokens"))
                yield from map(self._said, self.reader.finish_reply())
            case _, {"type": "compacted", "payload": compacted} if method == LINE:
                yield from self.compacted(compacted["replacement_history"])
            case "item/started", {"item": item}:
                yield from self._started(item)
            case "item/completed", {"item": {"type": "userMessage"}} if self._prompt:
                self.reader.prompts.append(self._prompt)
                self._remembered(self._prompt)
                self._prompt = None
            case "item/completed", {"item": {"type": "plan", "text": plan}}:
                self.plan = plan
            case "turn/plan/updated", {"plan": steps}:
                todos = tuple(Todo(each["step"], _TODO_STATES[each["status"]]) for each in steps)
                if self.tracker:
                    self.tracker.set_todos(todos)
                yield Todos(todos)
            case "item/autoApprovalReview/started", _:
                yield Activity("reviewing a request")
            case "item/autoApprovalReview/completed", {"review": {"status": "denied"} as review}:
                why = review.get("rationale") or "It gave no reason."
                yield Noted(f"Codex's reviewer refused a request: {why}")
            case "item/completed", {"item": {"id": call_id, "status": "failed" | "declined"}}:
                self.reader.failed_calls.add(call_id)
            case "thread/tokenUsage/updated", {"tokenUsage": _}:
                yield self._used(params)
            case "model/rerouted", {"toModel": model}:
                self.reader.model = model
            case "hook/completed", {"run": run}:
                is_blocked = (run["status"], run["eventName"]) == ("blocked", hooks.PROMPT_EVENT)
                if is_blocked and run["source"] == hooks.OWN_SOURCE:
                    self.steering.has_blocked = True
                if is_blocked:
                    yield from self._make_way()
                if run["status"] in ("blocked", "stopped"):
                    self._hook_feedback += [each["text"] for each in run["entries"]]
            case "warning", {"message": text}:
                yield Activity(text)
            case "error", {"willRetry": True, "error": error}:
                yield self._retrying(error, now)
            case "turn/completed", {"turn": turn}:
                yield from self._completed(turn)

    def _started(self, item: Json) -> Iterator[Event]:
        match item["type"]:
            case "contextCompaction":
                self._summary = []
                yield Activity("compacting")
            case "webSearch":
                yield Activity("searching the web")
            case "commandExecution" if self.is_reviewing:
                yield Activity(f"reviewing: {one_line(as_written(item))}")
            case "agentMessage" if self.reader.has_text:
                yield Delta("text", "\n\n")

    def _recorded(self, item: Json) -> Iterator[Event]:
        if self._is_of_a_start_hook(item):
            if not self.tracker:
                yield from map(Hooked, hook_context.texts_among([item]))
            return
        if _is_abort_marker(item):
            self.reader.exact = False  # Codex was asked to leave it out.
        if self._summary is not None:
            if item.get("role") == "assistant":
                self._summary = item["content"]
        elif self._prompt:
            # Up to the prompt there is only what Codex tells the model about its setting.
            if "images.preparation_error" in labels(item):
                yield Noted("Codex could not decode an image, so the model did not get it.")
            elif _is_report(item):
                self.reader.exact = False  # The session has it after the prompt.
                yield from map(self._said, self.reader.take(item, _stamp()))
        elif is_typed(item) and (steer := self.steering.recorded_as(item)):
            yield from self._make_way()
            self.reader.prompts.append(steer)
            self._remembered(steer)
            self.plan = None
            yield Steered(steer.id, steer)
        else:
            if item.get("role") == "assistant" or item["type"] == "reasoning":
                self._is_streaming = False
            if item.get("role") == "assistant":
                self._unfinished = ""
            elif self.interrupted and item["type"].endswith(("message", "_output")):
                yield from self._cut_off()
            if self.interrupted and is_aborted(item):
                self.reader.failed_calls.add(item["call_id"])
            for message in self.reader.take(item, _stamp(), self._output_budget):
                yield self._said(replace(message, synthetic=message.role == "user"))
            for expanded in self.reader.expansions.drain():
                self.remembered = [
                    with_expansions(each, expanded.parts) if each.id == expanded.prompt_id else each
                    for each in self.remembered
                ]
                yield expanded

    def _make_way(self) -> Iterator[Event]:
        """Codex ends a reply for a steer, even one that a hook then blocks, and drops the rest."""
        self.owes_a_reply |= self._is_streaming or self.reader.replying
        yield from map(self._said, self.reader.finish_reply())
        if self._is_streaming:
            self._is_streaming, self._unfinished = False, ""
            yield CutIn()

    def _used(self, params: Json) -> Used:
        usage, charge = params["tokenUsage"], self._meter.charge(params, self.reader.model or "")
        # After a compaction there is only an estimate of the total.
        size = usage["last"]["inputTokens"] or usage["last"]["totalTokens"]
        return Used(charge.usage, size, usage["modelContextWindow"], (charge,))

    def _retrying(self, error: Json, now: float) -> Activity:
        if self._failing_since is None:
            self._failing_since = now
        if now - self._failing_since >= RETRY_SECONDS:
            self.gave_up = errors.turn_problem(error)
        else:
            self._unfinished = ""
            # Codex asks again, but keeps the part that it has.
            if "Incomplete response" in errors.describe(error):
                self._shortfall = "The reply was cut short by the limit on tokens or a filter."
        return Activity(errors.describe(error))

    def compacted(self, history: list[Json] | None) -> Iterator[Event]:
        """Ends a compaction. `history` is what it left, if there is no summary in plain words."""
        summary, self._summary = self._summary, None
        if history is not None:
            compaction = self.reader.replaced(history, _stamp())
            self._track_compaction(history, compaction)
        elif summary:
            compaction = self.reader.summarised("".join(each["text"] for each in summary), _stamp())
            self.reader.exact = False  # Which prompts Codex kept was worked out, not reported.
        else:
            self.reader.exact = False
            yield Noted(
                "Codex compacted in a way that omni cannot read, so the next turn gets the history"
                f" as it was. omni is tested with Codex {errors.TESTED_VERSION}."
            )
            return
        self.remembered = list(compaction.replacement)
        # A compaction at the start of a turn comes before Codex records the prompt.
        waiting = (self._prompt,) if self._prompt else ()
        yield Compacted(Compaction(compaction.replacement + waiting))

    def _track_compaction(self, history: list[Json], compaction: Compaction) -> None:
        if tracker := self.tracker:
            tracker.begin_anew()
            messages = iter(compaction.replacement)
            for item in history:
                if is_setting(item):
                    tracker.add_line(Line("response_item", item))
                elif message := next(messages, None):
                    tracker.add_item(item)
                    tracker.place_before(message.id)

    def _completed(self, turn: Json) -> Iterator[Event]:
        problem, blocked = None, False
        if turn["status"] == "failed":
            problem = errors.turn_problem(turn["error"])
            # After an overflow Codex would compact at the next turn, whatever is cut meanwhile.
            if problem.kind == "context_too_long":
                self.reader.exact = False
        elif turn["status"] != "completed":
            problem = self.gave_up
        elif self._prompt:
            problem, blocked = guards.blocked("\n".join(self._hook_feedback)), True
        elif self._unfinished:
            problem = errors.lacking("raw response events").problem
        yield from self._cut_off()
        if self.tracker:
            yield from map(Hooked, hook_context.texts_among(self.tracker.unclaimed))
        yield from (Hooked("".join(hook_context.texts_of(each))) for each in self.reader.of_hooks)
        if self._summary is not None:
            self.reader.exact = False  # A compaction was cut off, at a step that no event tells.
        shortfall = self._shortfall
        self.turn = self.gave_up = self._prompt = self._summary = None
        self._unfinished, self._shortfall, self._failing_since = "", None, None
        self.is_reviewing = self._is_streaming = False
        was_cut_short = turn["status"] != "completed" and not problem
        diverged = was_cut_short or not self.reader.exact
        yield Ended(problem, diverged=diverged, shortfall=shortfall, blocked=blocked)

    def _cut_off(self) -> Iterator[Event]:
        """A reply replaces the deltas so far, so it must hold the words that Codex forgets."""
        for reply in self.reader.finish_reply():
            kept = self._remembered(reply)
            if self._unfinished:
                kept = with_more_text(kept, self._unfinished, self._unfinished_id)
            yield Said(kept)
