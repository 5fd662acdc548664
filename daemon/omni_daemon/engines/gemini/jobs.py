"""Commands that Gemini runs in the background, of which only a tool result tells."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import trio

from omni_daemon.engines.base import Emit, Environment
from omni_daemon.engines.common.settings_files import contents
from omni_daemon.engines.events import Jobs as JobsEvent
from omni_daemon.engines.gemini import paths
from omni_daemon.engines.scratch import Scratch
from omni_protocol.messages import Message
from omni_protocol.views import Job

_STARTED = re.compile(r"Command (?:moved to|is running in) background[ .(]+PID: (\d+)")
_POLL_SECONDS = 1


class Jobs:
    def __init__(
        self, env: Environment, scratch: Scratch, nursery: trio.Nursery, emit: Emit
    ) -> None:
        self._env, self._scratch, self._nursery, self._emit = env, scratch, nursery, emit
        self._requested: set[str] = set()
        self._began = time.time()
        self.running = 0

    async def notice(self, message: Message) -> None:
        for call in message.calls:
            if isinstance(call.input, dict) and call.input.get("is_background"):
                self._requested.add(call.id)
        result = message.result
        if result and result.call_id in self._requested and (job := _STARTED.search(message.text)):
            self._scratch.own(paths.job_log(self._env, int(job[1])))
            self.running += 1
            await self._emit(
                JobsEvent(
                    (Job(id="work", kind="command", description="background work"),)
                    if self.running
                    else ()
                )
            )
            self._nursery.start_soon(self._watch, int(job[1]))

    def own_logs_of_subagents(self, records: Path) -> None:
        """Claims the logs of subagents' jobs, which only the subagents' own records mention."""
        for _, data in contents(records.rglob("*.jsonl")):
            for pid in set(_STARTED.findall(data.decode(errors="replace"))):
                log = paths.job_log(self._env, int(pid))
                with suppress(OSError):
                    # An older log is another session's, of which a sub-agent has only read.
                    if log.stat().st_mtime >= self._began:
                        self._scratch.own(log)

    async def _watch(self, pid: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            while True:
                os.kill(pid, 0)
                await trio.sleep(_POLL_SECONDS)
        self.running -= 1
        await self._emit(
            JobsEvent(
                (Job(id="work", kind="command", description="background work"),)
                if self.running
                else ()
            )
        )
