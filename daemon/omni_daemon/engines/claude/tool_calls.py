"""Tells when Claude Code's calls that can write begin and end. No I/O.

The user's hooks run alongside omni's, so a call ends not at PostToolUse, where a formatter may
still be at work, but with its result. Each agent runs such calls one by one.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from omni_daemon.engines.base import Launch
from omni_daemon.engines.claude.callbacks import BEFORE_WRITING, BETWEEN_STEPS
from omni_daemon.engines.claude.hooks import may_run_around_tools
from omni_daemon.engines.claude.paths import managed_settings, settings_files
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.common.folder_settings import lookup
from omni_daemon.engines.common.settings_files import first_with
from omni_daemon.engines.common.shell import only_reads
from omni_daemon.engines.events import Event, ToolEnded, ToolStarting

_SETTINGS = ("settings.json", "settings.local.json")
_STOP_HOOKS = ""
"""The id under which the user's Stop hooks run."""


class ToolCalls:
    def __init__(self) -> None:
        self.are_held = False
        """Claude Code has called one of omni's hooks, which it never does with `--bare`."""
        self._open: dict[str | None, str] = {}
        """By sub-agent, or None for the main one, the call that is running."""
        self._parents: dict[str | None, str | None] = {}
        self._has_users_hooks: bool | None = None
        """The files are searched again after each prompt, and each call that can write."""

    def take(self, output: Output, launch: Launch) -> Iterator[Event]:
        match output.type, output.message:
            case "control_request", _ if output.request and output.request.callback_id:
                yield from self._at_hook(output.request.callback_id, output.request.input, launch)
            case "system", _ if output.subtype == "task_started":
                self._parents[output.task_id] = output.tool_use_id
            case "user", {"content": list(blocks)}:
                ended = {block.get("tool_use_id") for block in blocks if isinstance(block, dict)}
                for agent in [key for key, call_id in self._open.items() if call_id in ended]:
                    yield from self._end(agent)
            case "stream_event" | "result", _ if self._open.get(None) == _STOP_HOOKS:
                yield from self._end(None)

    def _at_hook(self, name: str, event: dict[str, Any], launch: Launch) -> Iterator[Event]:
        """Yields what must be heard before the hook is answered."""
        self.are_held, agent = True, event.get("agent_id")
        if name in (BEFORE_WRITING, BETWEEN_STEPS):
            yield from self._end(agent)
        if name == BEFORE_WRITING and not self._only_reads(event, launch):
            self._has_users_hooks = None
            call_id = self._open[agent] = event["tool_use_id"]
            yield ToolStarting(call_id=call_id, parent=self._parents.get(agent))
        elif name == "UserPromptSubmit":
            self._has_users_hooks = None
        elif name == "Stop" and _may_have_stop_hooks(launch):
            self._open[None] = _STOP_HOOKS
            yield ToolStarting(call_id=_STOP_HOOKS, is_held=False)

    def _only_reads(self, event: dict[str, Any], launch: Launch) -> bool:
        """A hook of the user's may write around any call, or change its command."""
        command = lookup(event, "tool_input", "command")
        if event.get("tool_name") != "Bash" or not only_reads(command):
            return False
        if self._has_users_hooks is None:
            self._has_users_hooks = may_run_around_tools(launch)
        return not self._has_users_hooks

    def _end(self, agent: str | None) -> Iterator[Event]:
        if agent in self._open:
            yield ToolEnded(self._open.pop(agent))


def _may_have_stop_hooks(launch: Launch) -> bool:
    if launch.permissions == "read-only":
        return False
    own = (path for path in settings_files(launch.env, launch.cwd) if Path(path).name in _SETTINGS)
    return bool(first_with(rb'"Stop"', [*own, *managed_settings(launch.env)]))
