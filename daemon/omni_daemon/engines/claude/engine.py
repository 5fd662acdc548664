"""One running Claude Code."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from uuid import uuid4

import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Emit, Engine, Launch
from omni_daemon.engines.claude import (
    callbacks,
    controls,
    hooks,
    imported_prefix,
    settings,
)
from omni_daemon.engines.claude.cleanup import Traces
from omni_daemon.engines.claude.client import Client
from omni_daemon.engines.claude.listener import Listener
from omni_daemon.engines.claude.menu import menu_of
from omni_daemon.engines.claude.prompts import prompt_line
from omni_daemon.engines.claude.reload import reload
from omni_daemon.engines.claude.stale_files import StaleFiles
from omni_daemon.engines.claude.turns import Turns
from omni_daemon.engines.claude.usage import window_of
from omni_daemon.engines.claude.writer import write_session
from omni_daemon.engines.scratch import Scratch
from omni_daemon.system.processes import open_child, sole_cause
from omni_protocol.messages import Message, ToolCall
from omni_protocol.settings import Answer
from omni_protocol.views import Menu, Window


@asynccontextmanager
async def open_engine(
    command: Sequence[str], launch: Launch, scratch: Scratch, emit: Emit
) -> AsyncIterator["ClaudeEngine"]:
    hooks.require_nothing_new(launch)
    try:
        async with trio.open_nursery() as nursery:
            engine = ClaudeEngine(command, launch, scratch, emit, nursery)
            await engine.start()
            yield engine
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise sole_cause(group) from None


class ClaudeEngine(Engine):
    _process: trio.CancelScope

    def __init__(
        self,
        command: Sequence[str],
        launch: Launch,
        scratch: Scratch,
        emit: Emit,
        nursery: trio.Nursery,
    ) -> None:
        self._command = [*command, *settings.STREAMING]
        self._folder = scratch.folder
        self._file, self._leaf = scratch.folder / f"{uuid4()}.jsonl", str(uuid4())
        self._traces = Traces(launch.env, scratch)
        self._nursery = nursery
        self._listener = Listener(launch, self._traces, emit, nursery)
        self._can_rewind = self._can_list_timers = self._is_pinned = False
        self._window: Window | None = None
        self._models: list[dict[str, Any]] = []

    @property
    def _launch(self) -> Launch:
        return self._listener.launch

    @property
    def _client(self) -> Client:
        return self._listener.client

    # Starting

    async def start(self) -> None:
        await self._resume()
        self._nursery.start_soon(self._listener.outbox.run, lambda: self._client.resume())

    async def _resume(self) -> None:
        # Claude Code reads the file only when it is initialized, so `load` can write it much later.
        flags = [f"--resume={self._file}", f"--resume-session-at={self._leaf}"]
        pinning = ["--system-prompt-snapshot=on"] if self._is_pinned else []
        await self._nursery.start(self._run, [*flags, *pinning])

    async def _run(self, flags: Sequence[str], task_status: trio.TaskStatus[None]) -> None:
        launch, folder = self._launch, self._folder
        command = [*self._command, *settings.setting_flags(launch, folder), *flags]
        with trio.CancelScope() as self._process:
            async with open_child(
                command, launch.cwd, settings.environment(launch, folder)
            ) as child:
                self._listener.client = client = Client(child)
                task_status.started()
                await self._listener.listen(client)

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        launch, listener = self._launch, self._listener
        self._window = self.known_window
        if not (context or self.timers) and hooks.may_run_at_start(launch):
            # Only a process that resumes nothing tells its hooks that the session is new.
            self._process.cancel()
            await self._nursery.start(self._run, [f"--session-id={self._file.stem}"])
        else:
            self._is_pinned = imported_prefix.is_pinned(context, launch)
            file = await trio.to_thread.run_sync(
                self._traces.file_for_worktree, self._file.stem, context, launch.cwd
            )
            if file or self._is_pinned:
                self._file = file or self._file
                self._process.cancel()
                await self._resume()
            write = partial(write_session, self._file, context, launch.cwd, self._leaf)
            listener.turns = Turns(
                await trio.to_thread.run_sync(partial(write, timers=self.timers))
            )
        await trio.to_thread.run_sync(self._traces.begin, self._file.stem, context)
        await trio.to_thread.run_sync(listener.stale_files.loaded, context)
        hooks.require_nothing_new(launch)
        hooks.require_guards(launch, settings.READING_TOOLS)
        about = await self._client.control(
            "initialize",
            hooks=callbacks.table(launch),
            perTaskStopAffordance=True,
            forwardSubagentText=True,
            askWhenAutoModeCannotCheck=True,
        )
        about = about or {}
        listener.commands = listener.commands or about.get("commands", [])
        self._models = about.get("models", [])
        listener.modes.note(about.get("current_permission_mode"))
        self._can_rewind = any(name.startswith("rewind_") for name in about.get("capabilities", ()))
        self._can_list_timers = "work_in_flight" in about
        listener.jobs.inherit(self.timers)
        listener.reported_jobs = tuple(self.timers)  # So a report follows even if all have expired.
        self._take_timers(about)
        was_planning = listener.turns.tracker.state.planning
        await listener.modes.begin(self._client, launch, was_planning=was_planning)
        listener.is_loaded = True
        listener.collect()
        if self.timers:
            await listener.outbox.flush()

    async def menu(self) -> Menu:
        listener = self._listener
        if not listener.is_loaded:
            # Without tools it runs none of the user's hooks, and starts no MCP server.
            listener.launch = replace(self._launch, tools=False)
            self._process.cancel()
            await self._resume()
            await self.load((), cache_key="")
        return menu_of(listener.commands, self._models)

    # Turns

    async def window(self) -> Window | None:
        if self._window is None:
            # The full detail would count tokens through the API.
            usage = await self._client.control("get_context_usage", detail="summary")
            self._window = window_of(usage, self._launch.model)
        return self._window

    async def send(self, prompt: Message) -> None:
        self._listener.grants = self.grants
        await self._listener.apply_settings()
        uuid = str(uuid4())
        self._listener.turns.prompted(uuid, prompt)
        self._listener.gate.awaits_reload = False
        if prompt.own_text.startswith("/"):  # A command may change the model or its window.
            self._window = None
        await self._client.write(prompt_line(uuid, prompt))

    async def steer(self, message: Message) -> bool:
        if not self._can_rewind:  # An older version may lack the hook between steps too.
            return False
        if not self._listener.outbox.has_ending:  # Or else it would go to a later turn.
            self._listener.turns.steer(message)
        return True

    async def take_back(self, message_id: str) -> bool:
        return self._listener.turns.take_back(message_id)

    def reports_writes(self, call: ToolCall) -> bool:
        return self._listener.tool_calls.are_held

    async def answer(self, asked_id: str, answer: Answer) -> None:
        self._listener.grants = self.grants
        await self._listener.answer(asked_id, answer)

    async def interrupt(self) -> None:
        listener = self._listener
        listener.turns.interrupted()
        listener.outbox.interrupted()
        listener.gate.awaits_reload = True
        listener.collect()
        # The caller is cancelled when the turn ends, which must not cut a line short.
        self._nursery.start_soon(listener.stop_turn)

    # Live controls

    async def configure(self, launch: Launch) -> bool:
        old, client = self._launch, self._client
        if launch.model != old.model and not self._can_rewind:
            return False
        await self._settle()
        with self._listener.gate.controlled():
            if launch.model != old.model and not await controls.set_model(client, launch.model):
                return False
            if launch.thinking != old.thinking and not await controls.set_effort(client, launch):
                return False
            if not await self.set_mode(launch):
                return False
        self._listener.launch, self._window = launch, None
        return True

    async def set_mode(self, launch: Launch) -> bool:
        listener, old = self._listener, self._launch
        is_new_mode = launch.permissions != old.permissions
        # Read-only is made of launch flags. For a retired engine's sub-agents, rules will do.
        needs_flags = is_new_mode and "read-only" in (old.permissions, launch.permissions)
        if needs_flags and not listener.gate.is_retired:
            return False
        # Requests that arrive before Claude Code has answered already go by the new mode.
        listener.launch = replace(
            old, permissions=launch.permissions, resumes_planning=launch.resumes_planning
        )
        if is_new_mode or (listener.modes.is_planning and not launch.resumes_planning):
            if not await listener.modes.change(self._client, launch):
                listener.launch = old
                return False
            await listener.apply_settings()
            await listener.answer_by_mode()
            listener.collect()
        return True

    async def reload(self, context: Sequence[Message]) -> bool:
        if imported_prefix.is_pinned(context, self._launch) and not self._is_pinned:
            return False
        listener, window = self._listener, await self.window()
        await self._settle()
        with listener.gate.controlled():
            model = window.model if window else None
            if not await reload(listener, context, model=model, can_rewind=self._can_rewind):
                return False
        listener.gate.awaits_reload = False
        listener.work.forget()
        listener.collect()
        return True

    async def clear(self) -> bool:
        if not self._can_rewind:
            return False
        listener = self._listener
        await self._settle()
        with listener.gate.controlled():
            if (lines := await controls.clear(self._client)) is None:
                return False
        listener.gate.awaits_reload = False
        listener.turns = Turns({}, listener.turns.tracker)
        listener.turns.tracker.rewind(())
        listener.turns.began_with(lines)
        listener.stale_files = StaleFiles(self._launch.cwd)
        return True

    async def _settle(self) -> None:
        """Waits until no turn runs, and drops what was not reported of the last one."""
        listener = self._listener
        await listener.settle()
        if listener.jobs.timers_may_have_changed and self._can_list_timers:
            self._take_timers(await self._client.control("initialize") or {})
        listener.collect()
        listener.outbox.drop_turns()

    # Jobs

    async def retire(self) -> bool:
        """Timers end here, since all that they could do is prompt the model."""
        listener = self._listener
        listener.gate.is_retired = True
        await self._settle()
        listener.jobs.give_up_timers()
        listener.collect()
        await listener.outbox.flush()
        return True

    async def stop_job(self, job_id: str) -> bool:
        jobs = self._listener.jobs
        if not jobs.stop_timer(job_id):
            if await self._client.control("stop_task", task_id=job_id) is None:
                return False
            jobs.tasks.pop(job_id, None)
        self._listener.collect()
        return True

    async def job_output(self, job_id: str) -> str | None:
        return await self._listener.task_output(job_id)

    def _take_timers(self, about: dict[str, Any]) -> None:
        listed = about.get("work_in_flight", {}).get("session_cron_list", ())
        self._listener.jobs.take_timers(listed)
        self._listener.collect()
