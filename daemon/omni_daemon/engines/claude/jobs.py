"""Claude Code's background commands, sub-agents and timers."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any
from uuid import uuid4

from omni_daemon.engines.claude import saved_timers
from omni_daemon.engines.claude.records import RawLine
from omni_daemon.engines.claude.timers import TimerCalls
from omni_daemon.engines.claude.wire import Output
from omni_protocol.messages import Message
from omni_protocol.views import Job, Timer

TIMER_TOOLS = ("CronCreate", "CronDelete", "ScheduleWakeup")

_AGENT_TYPES = re.compile("agent|teammate|workflow")
_TASK_ID = re.compile("<task-id>(.*?)</task-id>")
_NOTICE_TAG = re.compile("</?task-notification>")
# Claude Code lists only the start of a timer's prompt, with this after it.
_CLIPPED = re.compile(r"… \[\+\d+ chars\]\Z")


class JobList:
    def __init__(self, cwd: str) -> None:
        self._cwd = cwd
        self._session_ids: set[str] = set()
        self.tasks: dict[str, Job] = {}
        self.timers_may_have_changed = False
        self.untold: list[str] = []
        """What the model must hear with its next prompt, since Claude Code will not tell it."""
        self.reports: dict[str, str] = {}
        """By id, the last words of each sub-agent that has ended since the last `Jobs`."""
        self._timers: dict[str, Mapping[str, Any]] = {}
        self._calls = TimerCalls(cwd)
        self._lasting: dict[str, Timer] = {}
        """By id, what a new engine would need to set each timer again."""
        self._stopped_timers: set[str] = set()
        self._queued_ends: dict[str, str] = {}
        """By task, each end that Claude Code has yet to tell the model of."""

    @property
    def timers(self) -> list[Job]:
        return [
            Job(
                id=id_,
                kind="timer",
                description=f"{timer['schedule']}: {timer['prompt']}",
                timer=self._lasting.get(id_),
            )
            for id_, timer in self._timers.items()
            if id_ not in self._stopped_timers
        ]

    @property
    def running(self) -> tuple[Job, ...]:
        return (*self.tasks.values(), *self.timers)

    def take(self, output: Output) -> None:
        if output.subtype == "init" and output.session_id:
            self._session_ids.add(output.session_id)
        elif output.subtype == "background_tasks_changed":
            tasks = (task for task in output.tasks if not task.get("ambient"))
            self.tasks = {task["task_id"]: _job(task) for task in tasks}
        elif output.subtype == "task_notification" and output.task_id in self.tasks:
            if self.tasks[output.task_id].kind == "agent" and output.status != "stopped":
                self.reports[output.task_id] = str(output.summary)
            self._queued_ends[output.task_id] = (
                f"Background task {output.task_id} has ended ({output.status}): {output.summary}\n"
                f"Its output is in {output.output_file}"
            )
        for timer_id, timer in filter(None, map(self._calls.take, output.entries)):
            self._lasting[timer_id] = timer
            # Claude Code lists it only at the end of the turn, which a crash may prevent.
            if self.timers_may_have_changed:
                listed = {"schedule": timer.schedule, "prompt": timer.prompt}
                self._timers.setdefault(timer_id, listed)
        for raw in output.entries if self._queued_ends else ():
            if "uuid" in raw:
                for task_id in _TASK_ID.findall(str(raw)):
                    self._queued_ends.pop(task_id, None)

    def queue_was_emptied(self) -> None:
        """An interrupt drops the notices that wait for the turn's next step."""
        self.untold += self._queued_ends.values()
        self._queued_ends.clear()

    def held_back(self, prompt: str) -> None:
        """Keeps a prompt of Claude Code's own that came at a moment when no turn could start."""
        self.untold.append(f"This came between turns:\n{_NOTICE_TAG.sub('', prompt).strip()}")
        for task_id in _TASK_ID.findall(prompt):
            self._queued_ends.pop(task_id, None)

    def has_agent_of(self, messages: Sequence[Message]) -> bool:
        """Whether one of these messages started a sub-agent that is still running."""
        agents = [job for job in self.running if job.kind == "agent"]
        return any(job.id in message.text for job in agents for message in messages)

    def inherit(self, timers: Iterable[Job]) -> None:
        self._lasting |= {job.id: job.timer for job in timers if job.timer}

    def take_timers(self, timers: Iterable[Mapping[str, Any]]) -> None:
        saved = saved_timers.made_by(self._session_ids, self._lasting, self._cwd)
        self._timers = {timer["id"]: timer for timer in (*timers, *saved)}
        self.timers_may_have_changed = False

    def stop_timer(self, timer_id: str) -> bool:
        """No control deletes a timer, so `is_stopped` keeps it from starting turns."""
        if timer_id not in self._timers:
            return False
        saved_timers.delete(timer_id, self._cwd)
        self._stopped_timers.add(timer_id)
        self.untold.append(
            f"The user stopped scheduled task {timer_id}. It may still be listed, but will not run."
        )
        return True

    def give_up_timers(self) -> None:
        self._stopped_timers.update(self._timers)

    def is_stopped(self, prompt: str) -> bool:
        """Whether only stopped timers could have sent this prompt."""
        senders = {id_ for id_, timer in self._timers.items() if _sends(timer["prompt"], prompt)}
        return bool(senders) and senders <= self._stopped_timers


def _sends(listed: str, prompt: str) -> bool:
    """Timers that are due together send one prompt, with a line break between theirs."""
    start = _CLIPPED.sub("", listed)
    return (f"\n{listed}\n" if start == listed else f"\n{start}") in f"\n{prompt}\n"


def virtual_ends(lines: Iterable[RawLine]) -> Iterator[RawLine]:
    """Yields a line that the model never gets for each job that a compaction listed as running.

    Otherwise a new engine tells the model that the job has stopped, although an older engine may
    still run it. omni tells what became of it.
    """
    for line in lines:
        match line.get("attachment"):
            case {"type": "task_status", "status": "running", "taskId": str(task)}:
                about = f"<task-id>{task}</task-id>\n<status>completed</status>"
                content = f"<task-notification>\n{about}\n</task-notification>"
                marks = {"uuid": str(uuid4()), "isVirtual": True}
                yield {"type": "user", "message": {"role": "user", "content": content}} | marks


def is_agent(task_type: str | None) -> bool:
    return bool(_AGENT_TYPES.search(task_type or ""))


def _job(task: Mapping[str, Any]) -> Job:
    return Job(
        id=task["task_id"],
        kind="agent" if is_agent(task["task_type"]) else "command",
        description=task["description"],
    )
