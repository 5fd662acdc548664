"""Turns the notifications of one thread into events. It does no I/O."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from omni_daemon.engines.codex import errors
from omni_daemon.engines.codex.reader import Reader, Stamp, labels
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.common import guards
from omni_daemon.engines.common.errors import RETRY_SECONDS
from omni_daemon.engines.events import (
    Activity,
    Began,
    Compacted,
    Delta,
    Ended,
    Event,
    Hooked,
    Jobs,
    Noted,
    Said,
    Used,
)
from omni_protocol.errors import Problem
from omni_protocol.messages import Compaction, Message, Text, new_message_id
from omni_protocol.settings import Usage
from omni_protocol.views import Job

_ABORTED = re.compile(r"(Wall time: .*\n)?aborted by user.*")


def _stamp() -> Stamp:
    return {"id": new_message_id()}


class Turns:
    def __init__(self, thread: str, model: str, output_budget: int) -> None:
        self.thread = thread
        self.reader = Reader()
        self.turn: str | None = None
        """The id of the turn that is running."""
        self.interrupted = False
        self.patches: dict[str, list[Json]] = {}
        """The changes of each patch that is under way, which a request about it does not repeat."""
        self._model = self.reader.model = model
        self._output_budget = output_budget
        self._expected = False
        self._prompt: Message | None = None
        self._summary: list[Json] | None = None
        self._hook_feedback: list[str] = []
        self._unfinished = ""
        self._shortfall: str | None = None
        self._failing_since: float | None = None
        self._usage = Usage()
        self._working: set[str] = set()
        self._busy = False

    def expect(self, prompt: Message | None) -> None:
        """Prepares for a turn that is about to start, and for the prompt that Codex will record, if
        any.
        """
        self._expected, self._prompt = True, prompt
        self._hook_feedback = []

    @property
    def has_summary(self) -> bool:
        """Whether the compaction under way was written by the model in plain words."""
        return bool(self._summary)

    def notified(self, method: str, params: Json, now: float) -> Iterator[Event]:
        self._track_work(method, params)
        if params.get("threadId") in (self.thread, None):
            if method == "turn/started":
                self.turn, self.reader.model = params["turn"]["id"], self._model
                if not self._expected:
                    yield Began()
                self._expected = False
            elif self.turn:
                yield from self._in_turn(method, params, now)
        if not self.turn and self._busy != bool(self._working):
            self._busy = not self._busy
            yield Jobs(
                (Job(id="work", kind="command", description="background work"),)
                if self._busy
                else ()
            )

    def _track_work(self, method: str, params: Json) -> None:
        """Commands and sub-agents may outlast the turn that started them."""
        item = params.get("item") or {}
        if item.get("type") == "fileChange" and method == "item/started":
            self.patches[item["id"]] = item["changes"]
        elif item.get("type") == "commandExecution" and method == "item/started":
            self._working.add(item["id"])
        elif method == "item/completed":
            self._working.discard(item["id"])
            self.patches.pop(item["id"], None)
        elif method == "turn/started" and params["threadId"] != self.thread:
            self._working.add(params["threadId"])
        elif method == "turn/completed":
            self._working.discard(params["threadId"])

    def _in_turn(self, method: str, params: Json, now: float) -> Iterator[Event]:
        if method.startswith(("item/", "rawResponse")):
            self._failing_since = None
        match method, params:
            case "item/agentMessage/delta" | "item/plan/delta", {"delta": text}:
                self._unfinished += text
                yield Delta("text", text)
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta", {"delta": text}:
                yield Delta("thinking", text)
            case "item/reasoning/summaryPartAdded", {"summaryIndex": index} if index:
                yield Delta("thinking", "\n\n")
            case "rawResponseItem/completed", {"item": item}:
                yield from self._recorded(item)
            case "rawResponse/completed", _:
                yield from map(Said, self.reader.finish_reply())
            case "item/started", {"item": item}:
                yield from self._started(item)
            case "item/completed", {"item": {"type": "userMessage"}} if self._prompt:
                self.reader.prompts.append(self._prompt)
                self._prompt = None
            case "item/completed", {"item": {"id": call_id, "status": "failed" | "declined"}}:
                self.reader.failed_calls.add(call_id)
            case "thread/tokenUsage/updated", {"tokenUsage": usage}:
                yield self._used(usage)
            case "model/rerouted", {"toModel": model}:
                self.reader.model = model
            case "hook/completed", {"run": {"status": "blocked" | "stopped", "entries": entries}}:
                self._hook_feedback += [each["text"] for each in entries]
            case "warning", {"message": text}:
                yield Activity(text)
            case "error", {"willRetry": True, "error": error}:
                yield from self._retrying(error, now)
            case "turn/completed", {"turn": turn}:
                yield from self._completed(turn)

    def _started(self, item: Json) -> Iterator[Event]:
        match item["type"]:
            case "contextCompaction":
                self._summary = []
                yield Activity("compacting")
            case "webSearch":
                yield Activity("searching the web")
            case "agentMessage" if self.reader.has_text:
                yield Delta("text", "\n\n")

    def _recorded(self, item: Json) -> Iterator[Event]:
        if "hooks.additional_context" in labels(item):
            yield Hooked("".join(piece["text"] for piece in item["content"]))
        if self._summary is not None:
            if item.get("role") == "assistant":
                self._summary = item["content"]
        elif self._prompt:
            # Up to the prompt there is only what Codex tells the model about its setting.
            if "images.preparation_error" in labels(item):
                yield Noted("Codex could not decode an image, so the model did not get it.")
        else:
            if item.get("role") == "assistant":
                self._unfinished = ""
            elif self.interrupted and item["type"].endswith(("message", "_output")):
                yield from self._cut_off()
            for message in self.reader.take(item, _stamp(), self._output_budget):
                # The session has its own words for a call that was cut off.
                if not (self.interrupted and message.result and _ABORTED.fullmatch(message.text)):
                    yield Said(replace(message, synthetic=message.role == "user"))

    def _used(self, usage: Json) -> Used:
        before, last = self._usage, usage["last"]
        self._usage = now = Usage(usage["total"]["inputTokens"], usage["total"]["outputTokens"])
        spent = Usage(
            now.input_tokens - before.input_tokens, now.output_tokens - before.output_tokens
        )
        # After a compaction there is only an estimate of the total.
        return Used(spent, last["inputTokens"] or last["totalTokens"], usage["modelContextWindow"])

    def _retrying(self, error: Json, now: float) -> Iterator[Event]:
        if self._failing_since is None:
            self._failing_since = now
        if now - self._failing_since >= RETRY_SECONDS:
            yield from self._end(errors.turn_problem(error))
        else:
            self._unfinished = ""
            # Codex asks again, but keeps the part that it has.
            if "Incomplete response" in errors.describe(error):
                self._shortfall = "The reply was cut short by the limit on tokens or a filter."
            yield Activity(errors.describe(error))

    def compacted(self, history: list[Json] | None) -> Iterator[Event]:
        """Ends a compaction. `history` is what it left, if there is no summary in plain words."""
        summary, self._summary = self._summary, None
        if history is not None:
            compaction = self.reader.replaced(history, _stamp())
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
        # A compaction at the start of a turn comes before Codex records the prompt.
        waiting = (self._prompt,) if self._prompt else ()
        yield Compacted(Compaction(compaction.replacement + waiting))

    def _completed(self, turn: Json) -> Iterator[Event]:
        problem, blocked = None, False
        if turn["status"] == "failed":
            problem = errors.turn_problem(turn["error"])
        elif turn["status"] != "completed":
            self.reader.exact = False
        elif self._prompt:
            problem, blocked = guards.blocked("\n".join(self._hook_feedback)), True
        elif self._unfinished:
            problem = errors.lacking("raw response events").problem
        yield from self._end(problem, blocked=blocked)

    def _cut_off(self) -> Iterator[Event]:
        """A reply replaces the deltas so far, so it must hold the words that Codex forgets."""
        for reply in self.reader.finish_reply():
            rest = (Text(self._unfinished),) if self._unfinished else ()
            yield Said(replace(reply, parts=reply.parts + rest))

    def _end(self, problem: Problem | None, *, blocked: bool = False) -> Iterator[Event]:
        yield from self._cut_off()
        if self._working and not self._busy:
            self._busy = True
            yield Jobs(
                (Job(id="work", kind="command", description="background work"),)
                if self._busy
                else ()
            )
        self.turn, self._prompt, self._unfinished = None, None, ""
        shortfall, self._shortfall = self._shortfall, None
        yield Ended(problem, diverged=not self.reader.exact, shortfall=shortfall, blocked=blocked)
