"""Follows the commands and sub-agents of all of a server's threads. It does no I/O."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from omni_daemon.engines.codex.records import Json, compact_json
from omni_protocol.decoding import decode_json
from omni_protocol.views import Job

_OUTPUT_CHARACTERS = 64 * 1024
_AGENT_ID_LENGTH = 8
_STILL_RUNNING = re.compile(r"running with session ID (\d+)\n(?:.*\n)??Output:\n((?s:.*))")


class Work(Struct, kw_only=True):
    """A command that a thread runs, or a sub-agent, which is a thread itself."""

    job: Job
    thread: str
    in_background: bool
    output: str = ""

    def add_output(self, text: str) -> None:
        self.output = (self.output + text)[-_OUTPUT_CHARACTERS:]


class JobTracker:
    def __init__(self) -> None:
        self.turns: dict[str, str] = {}
        """The running turn of each thread that has one."""
        self._work: dict[str, Work] = {}
        """By the id of a command's item, or of a sub-agent's thread."""
        self._parents: dict[str, str] = {}
        self._tasks: dict[str, str] = {}
        self._open_calls: defaultdict[str, dict[str, Json]] = defaultdict(dict)
        self._finished: set[str] = set()
        self._roots: set[str] = set()

    def add_root(self, thread: str) -> None:
        """Makes a thread known as one that omni started, and so as no sub-agent."""
        self._roots.add(thread)

    def add_subagent(self, root: str, thread: str) -> None:
        """Makes known a sub-agent that an earlier thread started."""
        self._parents[thread] = root

    def is_root(self, thread: str) -> bool:
        return thread in self._roots

    @property
    def running(self) -> tuple[Job, ...]:
        return tuple(work.job for work in self._work.values() if work.in_background)

    def is_in_a_call(self, thread: str) -> bool:
        return bool(self._open_calls.get(thread))

    def call_of(self, thread: str, item_id: str) -> str:
        """Returns the model's call that an item is part of. A script's items have other ids."""
        calls = self._open_calls.get(thread) or {}
        if item_id in calls or not calls:
            return item_id
        work = self._work.get(item_id)
        written = compact_json(work.job.description)[1:-1] if work else item_id
        naming = (key for key, call in calls.items() if written in str(call.get("input")))
        return next(naming, next(reversed(calls)))

    def is_awaited(self, item_id: str) -> bool:
        return item_id in self._work and not self._work[item_id].in_background

    def task_of(self, thread: str) -> str:
        return self._tasks.get(thread, "a sub-agent")

    def agent_in(self, thread: str) -> Work | None:
        return self._work.get(thread)

    def find(self, job_id: str) -> Work | None:
        return next((work for work in self._work.values() if work.job.id == job_id), None)

    def family(self, thread: str) -> list[str]:
        """Returns a thread with its sub-agents, and theirs."""
        children = (child for child, parent in self._parents.items() if parent == thread)
        return [thread, *(each for child in children for each in self.family(child))]

    def under(self, thread: str) -> tuple[Job, ...]:
        """Returns the jobs that would end with this thread's family."""
        family = self.family(thread)
        own = (work for work in self._work.values() if work.thread in family)
        return tuple(work.job for work in own if work.in_background)

    def notified(self, method: str, params: Json) -> None:
        thread = params.get("threadId") or ""
        match method, params:
            case "turn/started", {"turn": {"id": turn}}:
                self.turns[thread] = turn
                if not self.is_root(thread):
                    self._add_agent(thread)
            case "turn/completed", {"turn": {"status": status}}:
                self.turns.pop(thread, None)
                self._work.pop(thread, None)
                self._open_calls.pop(thread, None)
                self._finished.add(thread)
                # The engine ends what its own thread was waiting for when a turn is cut short.
                if status == "completed" or not self.is_root(thread):
                    self._move_to_background(thread)
            case "thread/closed", _:
                self._work = {key: one for key, one in self._work.items() if one.thread != thread}
            case "item/started" | "item/completed", {"item": item}:
                self._item(thread, item, has_ended=method == "item/completed")
            case "item/commandExecution/outputDelta", {"itemId": item_id, "delta": text}:
                if work := self._work.get(item_id):
                    work.add_output(text)
            case "rawResponseItem/completed", {"item": {"call_id": str()} as item}:
                if thread in self.turns:  # Otherwise it is history that omni gave.
                    self._call_or_result(thread, item)

    def _add_agent(self, thread: str) -> None:
        job = Job(id=agent_id(thread), kind="agent", description=self.task_of(thread))
        self._work[thread] = Work(job=job, thread=thread, in_background=True)

    def _spawned(self, parent: str, child: str, task: str) -> None:
        self._parents[child], self._tasks[child] = parent, task
        if child in self._work:
            self._add_agent(child)

    def _item(self, thread: str, item: Json, *, has_ended: bool) -> None:
        match item:
            case {"type": "commandExecution"} if has_ended:
                self._work.pop(item["id"], None)
            case {"type": "commandExecution", "processId": str(process)}:
                job = Job(id=process, kind="command", description=as_written(item))
                # A script may start one after its turn has ended.
                is_late = thread not in self.turns
                self._work[item["id"]] = Work(job=job, thread=thread, in_background=is_late)
            case {"type": "subAgentActivity", "kind": "started"} if not has_ended:
                self._spawned(thread, item["agentThreadId"], item["agentPath"])
                # Its turn may be announced only after that of its parent has ended.
                if item["agentThreadId"] not in self._finished:
                    self._add_agent(item["agentThreadId"])
            case {"type": "subAgentActivity", "agentThreadId": child, "agentPath": task}:
                self._tasks.setdefault(child, task)
            case {"type": "collabAgentToolCall", "tool": "spawnAgent"}:
                for child in item["receiverThreadIds"]:
                    self._spawned(thread, child, item.get("prompt") or "a sub-agent")
            case {"type": "agentMessage", "text": text} if has_ended and thread in self._work:
                self._work[thread].add_output(f"{text}\n")

    def _call_or_result(self, thread: str, item: Json) -> None:
        """A command is in the background once the model is no longer waiting for it."""
        calls = self._open_calls[thread]
        if not item["type"].endswith("_output"):
            calls[item["call_id"]] = item
        elif not is_aborted(item):
            call = calls.pop(item["call_id"], {})
            awaited = [each for each in self._work.values() if each.thread == thread]
            awaited = [each for each in awaited if not each.in_background]
            printed = dict(_left_running(item))
            if len(awaited) == 1 and not calls and _prints_only_output(call):
                printed.setdefault(awaited[0].job.id, "".join(_texts(item)[1:]))
            for work in awaited:
                work.in_background = work.job.id in printed or not calls
                # No event has what a command prints in its first moments.
                work.output = max(work.output, printed.get(work.job.id, ""), key=len)

    def _move_to_background(self, thread: str) -> None:
        for work in self._work.values():
            if work.thread == thread:
                work.in_background = True


def agent_id(thread: str) -> str:
    """A thread's id begins with the time, so only its end tells it from others."""
    return thread[-_AGENT_ID_LENGTH:]


def is_aborted(result: Json) -> bool:
    """Whether this stands in for the result of a call that an interrupt cut off."""
    output = result.get("output")
    return isinstance(output, str) and bool(re.match(r"(Wall time: .*\n)?aborted by user", output))


def as_written(command: Json) -> str:
    """Returns the command without the shell that Codex puts around it, where it says so."""
    match command.get("commandActions"):
        case [{"command": str(written)}]:
            return written
    return str(command["command"])


def _texts(result: Json) -> list[str]:
    output = result.get("output") or ""
    return [output] if isinstance(output, str) else [each.get("text", "") for each in output]


def _prints_only_output(call: Json) -> bool:
    """Whether this is a script that runs one command and prints its output, after a header."""
    script = str(call.get("input"))
    return script.count("tools.") == script.count("text(") == 1 and ".output" in script


def _left_running(result: Json) -> Iterator[tuple[str, str]]:
    """Yields each process that a result names as running, with what it has printed."""
    for text in _texts(result):
        if found := _STILL_RUNNING.search(text):
            yield found[1], found[2]
        elif '"session_id"' in text:
            with suppress(ValueError, KeyError):
                printed = decode_json(text.encode(), Json)
                yield str(printed["session_id"]), str(printed["output"])
