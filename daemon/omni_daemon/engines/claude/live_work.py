"""What Claude Code is doing beside its messages, as events."""

from collections.abc import Awaitable, Callable

import trio

from omni_daemon.engines.claude.limits import limits_of
from omni_daemon.engines.claude.subagents import SubAgents
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.events import Event, Limits, OwnMode, Planning, Printed, Todos

_POLL_SECONDS = 0.4


class LiveWork:
    def __init__(
        self,
        nursery: trio.Nursery,
        output_of: Callable[[str], Awaitable[str | None]],
        report: Callable[[Event], None],
    ) -> None:
        self._nursery, self._output_of, self._report = nursery, output_of, report
        self._agents = SubAgents()
        self._commands: set[str] = set()
        """The tasks of the commands that the turn waits for."""
        self._reported: tuple[Event, ...] = ()

    def take(self, output: Output) -> None:
        for event in self._agents.take(output):
            self._report(event)
        if output.type == "rate_limit_event":
            self._report(Limits(limits_of(output.rate_limit_info)))
        elif output.subtype == "task_started" and output.task_type == "local_bash":
            if output.tool_use_id and not (output.is_backgrounded or output.parent_task_id):
                self._commands.add(output.task_id)
                self._nursery.start_soon(self._follow, output.task_id, output.tool_use_id)
        elif output.subtype == "task_notification" or (output.patch or {}).get("is_backgrounded"):
            self._commands.discard(output.task_id)
        elif output.type == "result":
            self._commands.clear()

    def compare(self, *states: Planning | OwnMode | Todos) -> None:
        """Reports those that have changed."""
        for state in states:
            if state not in self._reported:
                self._report(state)
        self._reported = states

    def forget(self) -> None:
        """Has the next `compare` report everything, as it must after a reload."""
        self._reported = ()

    async def _follow(self, task_id: str, call_id: str) -> None:
        """Claude Code pushes no output, and names a command's task only after three seconds."""
        shown = None
        while task_id in self._commands:
            tail = await self._output_of(task_id)
            if tail and tail != shown and task_id in self._commands:
                self._report(Printed(call_id, shown := tail, replaces=True))
            await trio.sleep(_POLL_SECONDS)
