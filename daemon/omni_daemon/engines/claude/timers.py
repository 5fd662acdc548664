"""What it takes to set Claude Code's timers again in a new process.

On resuming, it sets those whose calls to CronCreate have an outcome in the session file. omni
writes no outcome for the calls of a history, so no timer reaches a fork or comes back once it is
stopped. For each timer that should go on, it adds a virtual call instead.
"""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from omni_daemon.engines.claude.records import KIND, RawLine, virtual_call
from omni_daemon.engines.common.timestamps import format_time, parse_time
from omni_protocol.views import Job, Timer


class TimerCalls:
    """Finds the timers that the model creates, in the lines of a live session."""

    def __init__(self, cwd: str) -> None:
        self._cwd = cwd
        self._waiting: dict[str, tuple[str, str]] = {}
        """By its id, the schedule and the prompt of each call that has no outcome yet."""

    def take(self, raw: RawLine) -> tuple[str, Timer] | None:
        """Returns a timer and its id, if this line says that one was created."""
        match raw:
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                self._waiting.update(_calls(blocks))
            case {
                "toolUseResult": {"id": str(timer_id), **outcome},
                "message": {"content": [{"tool_use_id": str(call_id)}]},
            } if call_id in self._waiting:
                schedule, prompt = self._waiting.pop(call_id)
                return timer_id, Timer(
                    engine=KIND,
                    schedule=schedule,
                    prompt=prompt,
                    recurring=outcome.get("recurring") is not False,
                    created=parse_time(raw.get("timestamp"), time.time()),
                    saved_in=self._cwd if outcome.get("durable") else None,
                )
        return None


def _calls(blocks: list[Any]) -> Iterator[tuple[str, tuple[str, str]]]:
    for block in blocks:
        match block:
            case {"name": "CronCreate", "id": str(id), "input": {"cron": cron, "prompt": prompt}}:
                yield id, (str(cron), str(prompt))


def virtual_timers(jobs: Iterable[Job], model: str | None) -> Iterator[RawLine]:
    """Claude Code finds a durable timer by itself, in the project's file."""
    for job in jobs:
        if (timer := job.timer) and not timer.saved_in:
            given = {"cron": timer.schedule, "prompt": timer.prompt, "recurring": timer.recurring}
            call, result = virtual_call("CronCreate", given, format_time(timer.created), model)
            outcome = {"id": job.id, "recurring": timer.recurring, "durable": False}
            yield from (call, result | {"toolUseResult": outcome})
