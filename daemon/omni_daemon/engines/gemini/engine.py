"""One running `gemini --acp`, with a session file that omni wrote."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from omni_daemon.engines.acp import wire
from omni_daemon.engines.acp.client import Client
from omni_daemon.engines.acp.errors import problem_of
from omni_daemon.engines.base import Emit, Launch
from omni_daemon.engines.common.errors import RETRY_SECONDS
from omni_daemon.engines.common.folder_settings import lookup
from omni_daemon.engines.common.permissions import denial
from omni_daemon.engines.common.planning import plans_after
from omni_daemon.engines.common.rpc import Peer, PeerError
from omni_daemon.engines.common.settings_files import read_regular
from omni_daemon.engines.common.shell import only_reads
from omni_daemon.engines.common.todo_calls import latest_todos
from omni_daemon.engines.events import (
    Activity,
    Asked,
    CommandRan,
    Compacted,
    Delta,
    Ended,
    Expanded,
    Noted,
    Said,
    Todos,
)
from omni_daemon.engines.gemini import (
    account,
    commands,
    context,
    errors,
    expansions,
    holding,
    hooks,
    mcp,
    modes,
    paths,
    permissions,
    settings,
    subagents,
)
from omni_daemon.engines.gemini.jobs import Jobs
from omni_daemon.engines.gemini.live_files import LiveFiles
from omni_daemon.engines.gemini.reader import under_known_ids
from omni_daemon.engines.gemini.turns import Turn
from omni_daemon.engines.scratch import Scratch
from omni_daemon.history.expansions import with_expansions
from omni_protocol.errors import OmniError, Problem
from omni_protocol.framing import ForeignFault
from omni_protocol.messages import Compaction, Message, Text, ToolCall
from omni_protocol.settings import Answer
from omni_protocol.views import Menu, Model, Todo, Window

TESTED_VERSION = "0.72.0"

_RETRY = re.compile(r"\[Retry \d+/\d+\] (.*)\. Retrying in (\d+)s\.\.\.", re.DOTALL)
_COMPACT = re.compile(r"\s*/(compact|compress)(\s|$)")
_MODE_UPDATE = re.compile(r"\[MODE_UPDATE\] (default|autoEdit|yolo|plan)")
# The user mends these in files that Gemini reads only as it starts.
_NEED_A_RESTART = ("not_logged_in", "unknown_model")
_TODO_TOOL = ("write_todos", "description")
_HARMLESS_COMMANDS = ("about", "help")
# A result is filed just after the update that says so, and no further update may follow for long.
_RESULT_POLL_SECONDS = (0.002, 0.01, 0.05, 0.2, 1)


class GeminiEngine(Client):
    asks_before_any_call_runs = True

    def __init__(
        self,
        peer: Peer,
        nursery: trio.Nursery,
        launch: Launch,
        emit: Emit,
        scratch: Scratch,
        own_id: str,
    ) -> None:
        super().__init__(peer, nursery, launch, emit)
        self.login_hint = account.login_hint(launch)
        self.open_files = ExitStack()
        self.session_id = paths.new_session_id()
        self._own_id = own_id
        """The id of the empty session that `initialize` makes Gemini file."""
        self._scratch = scratch
        self._jobs = Jobs(launch, scratch, nursery, emit)
        self._servers = mcp.relayed(launch, scratch.folder)
        self._flags_model = launch.model
        self._model = ""
        """The model that Gemini says it has."""
        self._windows: dict[str, int] = {}
        """The window that Gemini has reported for each model."""
        self._compression_threshold = settings.compression_threshold(launch)
        self._needs_restart = False
        self._models: tuple[Model, ...] = ()
        self._plan_file: Path | None = None
        self._todos: tuple[Todo, ...] = ()
        self._linking: tuple[Message, list[str]] | None = None
        """A prompt and the paths that it links, until what Gemini read has been reported."""
        self._history: list[Message] = []
        """What omni has been told that the model holds."""
        self._spared: set[str] = set()
        """The ids of the messages that were written in a form which Gemini does not cut."""
        self._reporting = trio.Lock()
        self._command_output: list[str] | None = None
        self._seconds_waited = 0
        self._gave_up: Problem | None = None

    async def wait_until_ready(self) -> None:
        """Asks for a method that does not exist, since that starts nothing.

        `initialize` would start a second copy of each MCP server, and wait for it.
        """
        with self.starting(), suppress(PeerError):
            await self.peer.call("_omni/ping", {})

    async def initialize(self) -> wire.Agent:
        agent = await super().initialize()
        await self._discard(self._own_id)
        return agent

    async def _discard(self, unused_id: str) -> None:
        env, cwd = self.launch.env, self.launch.cwd
        await trio.to_thread.run_sync(paths.remove_empty_session, env, cwd, unused_id)

    async def check_login(self) -> None:
        """Checks the login now.

        Loading a session does not, and a prompt would search for credentials.
        """
        place = self.place | {"mcpServers": wire.mcp_servers(mcp.switched_off(self.launch))}
        session = await self.request("session/new", place, wire.Session)
        self._models = tuple(
            Model(name=each.model_id, title=each.name, description=each.description or "")
            for each in (session.models.available_models if session.models else ())
        )
        await self._discard(session.session_id)

    async def menu(self) -> Menu:
        if not self._models:
            await self.check_login()
        own = await trio.to_thread.run_sync(commands.find, self.launch)
        entries = [*(each.entry for each in own.values()), *await self.commands()]
        by_name = {entry.name: entry for entry in entries if " " not in entry.name}
        return Menu(commands=tuple(by_name.values()), models=self._models)

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        try:
            await self.check_login()
        except OmniError as error:
            if error.problem.kind == "not_logged_in":
                raise
            # The protocol lets Gemini insist on this step.
            await self.initialize()
            await self.check_login()
        self._files = files = await trio.to_thread.run_sync(
            LiveFiles, self.launch, self.session_id, self._scratch
        )
        self.open_files.callback(files.close)
        self.open_files.callback(self._jobs.own_logs_of_subagents, files.subagent_records)
        self._subagents = subagents.SubAgents(
            files.subagent_records, self.nursery, self.emit, self._jobs, self._give_up
        )
        await trio.to_thread.run_sync(files.bring_plans, context)
        try:
            await self._take_on(context, modes.is_planning(context))
        except OmniError as error:
            if error.problem.kind != "provider":
                raise
            hint = f"It could not load the history. omni is tested with version {TESTED_VERSION}."
            raise OmniError("unsupported", error.problem.message, hint) from None

    async def reload(self, context: Sequence[Message]) -> bool:
        if self._needs_restart:
            return False
        # A summary may have replaced the call that began plan mode.
        is_unexplained = self.is_planning and not modes.is_planning(self._history)
        is_planning = modes.is_planning(context) or (is_unexplained and bool(context))
        try:
            await self._take_on(context, is_planning)
        except OmniError:
            return False
        return not self._files.recording.has_gaps

    async def _take_on(self, history: Sequence[Message], is_planning: bool) -> None:
        """Under the same id, Gemini's tools still know the jobs of earlier turns."""
        self._history = list(history)
        self._spared = {each.id for each in history} if context.is_large(history) else set()
        params = {"sessionId": self.session_id, "mcpServers": wire.mcp_servers(self._servers)}
        await trio.to_thread.run_sync(holding.write_policy, self.launch, self._scratch)
        async with self._reporting:
            await trio.to_thread.run_sync(self._files.write, self.launch, history, self.repairs)
            with self._files.outputs_set_aside():
                loaded = await self.request("session/load", self.place | params, wire.Session)
            self._turn_so_far = Turn(self._files.recording)
            await trio.to_thread.run_sync(self._files.read_on, self._turn_so_far)
        # A load goes back to the model and the mode of the command line.
        self._model = loaded.models.current_model_id if loaded.models else ""
        if self.launch.model and self.launch.model != self._flags_model:
            await self._set_model(self.launch.model)
        await self._set_mode(self.launch, is_planning and self.launch.resumes_planning)
        self._todos = latest_todos(history, *_TODO_TOOL)
        await self.emit(Todos(self._todos))

    async def _set_model(self, model: str) -> None:
        params = {"sessionId": self.session_id, "modelId": model}
        await self.request("session/set_model", params, object)
        self._model = model

    async def _set_mode(self, launch: Launch, is_planning: bool) -> None:
        """Takes the first mode that Gemini allows."""
        for mode in modes.candidates(launch, is_planning):
            with suppress(OmniError):
                params = {"sessionId": self.session_id, "modeId": mode}
                await self.request("session/set_mode", params, object)
                await self.set_planning(mode == modes.PLAN)
                return
        if launch.permissions == "plan":
            message = f"Plan mode is turned off in {launch.name}'s settings."
            raise OmniError("config", message, "Set `general.plan.enabled`, or use another mode.")
        message = f"{launch.name} refused its default approval mode."
        raise OmniError("unsupported", message, f"omni is tested with version {TESTED_VERSION}.")

    async def window(self) -> Window | None:
        """Gemini cannot be asked. It tells the window only with a reply."""
        if not (tokens := self._windows.get(self._model)):
            return None
        return Window(
            tokens=tokens,
            compacts_at=min(tokens, int(tokens * self._compression_threshold)),
            reserved=context.OWN_PROMPT_TOKENS,
        )

    async def configure(self, launch: Launch) -> bool:
        changed = replace(
            self.launch,
            model=launch.model,
            permissions=launch.permissions,
            resumes_planning=launch.resumes_planning,
        )
        if self._needs_restart or not modes.can_change(self.launch, changed, self._model):
            return False
        try:
            if changed.model and changed.model != self.launch.model:
                await self._set_model(changed.model)
            should_plan = plans_after(self.launch, changed, is_planning=self.is_planning)
            await self._set_mode(changed, should_plan)
        except OmniError:
            return False
        self.launch = changed
        return True

    async def set_mode(self, launch: Launch) -> bool:
        return await self.configure(replace(launch, model=self.launch.model))

    def plan_in(self, tool: wire.Tool) -> str | None:
        self._plan_file = path = permissions.plan_file(tool, self.launch.cwd)
        return (read_regular(path) or b"").decode(errors="replace") if path else None

    def question(self, asked_id: str, tool: wire.Tool) -> Asked:
        asked, rules = super().question(asked_id, tool), permissions.rules(tool)
        return replace(asked, grant=", ".join(rules), rules=rules) if rules else asked

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if answer.allow and answer.plan is not None and self._plan_file:
            # Gemini tells the model to read the approved plan from its file.
            await trio.Path(self._plan_file).write_text(answer.plan, "utf-8")
        await super().answer(asked_id, answer)

    def reports_writes(self, call: ToolCall) -> bool:
        """Gemini never asks about a command that it knows to be harmless."""
        is_reading = call.name == "run_shell_command" and only_reads(lookup(call.input, "command"))
        return is_reading or super().reports_writes(call)

    async def retire(self) -> bool:
        """Gemini never starts a turn by itself. Its MCP servers make way for its successor's."""
        await mcp.end_relayed(self._scratch.folder)
        return True

    async def stop_job(self, job_id: str) -> bool:
        return await self._jobs.stop(job_id)

    async def job_output(self, job_id: str) -> str | None:
        return await self._jobs.output(job_id)

    async def interrupt(self) -> None:
        self.interrupted = True
        if self.prompting and self._turn_so_far.awaits_results:
            await self._jobs.note_foreground()
        await super().interrupt()

    async def _give_up(self, problem: Problem) -> None:
        self._gave_up = problem
        await self.interrupt()

    async def _report(self, over: bool = False) -> None:
        async with self._reporting:
            await trio.to_thread.run_sync(self._files.read_on, self._turn_so_far)
            await self._report_linked_files()
            for event in self._turn_so_far.news(over):
                await self.emit(event)
                if isinstance(event, Said):
                    await self._jobs.notice([event.message])
                    await self._report_todos()

    async def _report_linked_files(self) -> None:
        if not (self._linking and self._turn_so_far.filed_prompt):
            return
        (prompt, linked), self._linking = self._linking, None
        if files := expansions.files_added(self._turn_so_far.filed_prompt):
            await self.emit(Expanded(prompt.id, files))
        names = [os.path.basename(part.name or "") for part in files]
        if all(isinstance(part, Text) for part in files):  # An image has no name.
            for path in (path for path in linked if os.path.basename(path) not in names):
                text = f"Gemini did not attach @{path}. It skips folders and ignored files."
                await self.emit(Noted(text))

    async def _report_todos(self) -> None:
        said = list(self._turn_so_far.said.values())
        if not any(call.name == _TODO_TOOL[0] for message in said for call in message.calls):
            return
        if (todos := latest_todos([*self._history, *said], *_TODO_TOOL)) != self._todos:
            self._todos = todos
            await self.emit(Todos(todos))

    async def run_turn(self, prompt: Message) -> Ended:
        ended = await self._converse(context.mend(prompt, notes=[]))
        if problem := ended.problem:
            problem = errors.classified(problem, self._history, self.login_hint)
            self._needs_restart |= problem.kind in _NEED_A_RESTART
            ended = replace(ended, problem=problem)
        has_died = problem is not None and problem.kind == "engine_died"
        return replace(ended, sound=await self._jobs.end_foreground() and not has_died)

    async def _converse(self, prompt: Message) -> Ended:
        async with self._reporting:
            turn = self._turn_so_far = Turn(self._files.recording, prompt.id)
        self._seconds_waited, self._gave_up = 0, None
        if context.local_command(prompt) or (_COMPACT.match(prompt.text) and not prompt.literal):
            return Ended(await self._run_command(prompt))
        try:
            prompt = await self._expanded(prompt)
        except OmniError as error:
            await self.emit(CommandRan())
            return Ended(error.problem)
        blocks = await trio.to_thread.run_sync(expansions.linked_blocks, prompt, self.launch.cwd)
        linked = expansions.linked_paths(blocks)
        self._linking = (prompt, linked) if linked else None
        began = time.time()
        try:
            stop_reason = (await self.prompt(blocks)).stop_reason
            problem = None
        except OmniError as error:
            stop_reason, problem = "error", error.problem
        turn.end_reply()
        await self._subagents.end("stopped")
        await self._report(over=True)
        if any(message.calls for message in turn.said.values()):
            await self._jobs.notice_subagents(self._files.subagent_records, began)
        if turn.rewritten:
            for path in paths.set_aside_outputs(self._files.folder, began):
                self._scratch.own(path)
        prompt = with_expansions(
            prompt, expansions.files_added(turn.filed_prompt) if linked else ()
        )
        self._history += [prompt, *turn.said.values()]
        is_silent = stop_reason == "end_turn" and not turn.said and not self._gave_up
        if is_silent and (guard := hooks.prompt_guard(self.launch)):
            # Gemini's ACP mode reports a blocked prompt as an empty reply, without the reason.
            message = f"Gemini gave no reply: a hook in {guard} probably blocked this message."
            return Ended(Problem("forbidden", message), blocked=True)
        if problem := self._gave_up or problem or self._problem_of_stop(stop_reason):
            return Ended(problem)
        if stop_reason == "cancelled" or self._files.recording.has_gaps:
            return Ended(diverged=True)
        if turn.rewritten:
            await self._report_rewrite()
        # Before the next prompt Gemini would add a reply, which only `adapt` makes visible,
        # or cut results, which only a new file prevents.
        at_risk = context.would_cut(self._history, self._spared)
        # Around a link, Gemini rewords the prompt and divides it in its own way.
        return Ended(diverged=at_risk or bool(linked) or self._history[-1].role == "tool")

    async def _expanded(self, prompt: Message) -> Message:
        """Returns a command of the user's own as the prompt that it stands for."""
        if prompt.literal or not prompt.text.lstrip().startswith("/"):
            return prompt
        if not (found := await trio.to_thread.run_sync(commands.expand, prompt.text, self.launch)):
            return prompt
        name, text = found
        # Piped text is kept from being run as one of Gemini's commands, and so is this.
        text = context.mend(Message("user", (Text(text),), literal=True), notes=[]).text
        part = Text(text, name, expansions.COMMAND)
        await self.emit(Expanded(prompt.id, (part,)))
        return expansions.as_delivered(with_expansions(prompt, [part]))

    async def refuse(
        self, request_id: int | str, request: wire.PermissionRequest, reason: str
    ) -> None:
        """Answers with an error that is a bare string, since only that reaches the model as a
        reason.

        A proper error object would reach the model as "[object Object]".
        """
        await self.peer.decline(request_id, denial(reason))

    def _problem_of_stop(self, stop_reason: str) -> Problem | None:
        match stop_reason:
            case "max_tokens":
                return Problem("context_too_long", "The history does not fit Gemini's model.")
            case "max_turn_requests":
                message = "Gemini stopped because it saw a loop or reached its limit of turns."
                return Problem("provider", message)
            case "end_turn" if not self._turn_so_far.said:
                message = "Gemini gave no reply: it was empty, or a filter or a hook blocked it."
                return Problem("provider", message)
        return None

    async def _report_rewrite(self) -> None:
        held = await trio.to_thread.run_sync(
            lambda: under_known_ids(self._files.recording.context(), self._history)
        )
        if [message.id for message in held] != [message.id for message in self._history]:
            self._history = list(held)
            await self.emit(Compacted(Compaction(held)))

    async def _run_command(self, prompt: Message) -> Problem | None:
        name, output, problem = context.local_command(prompt), list[str](), None
        may_only_read = self.is_planning or self.launch.permissions == "read-only"
        if name is None:
            message = "Gemini cannot be told to compact. It does so when its window is half full."
            problem = Problem("unsupported", message, "Use `squash` in `omni edit-history`.")
        elif may_only_read and name not in _HARMLESS_COMMANDS:
            state = "planning" if self.is_planning else "read-only"
            message = f"/{name} can change files, and this session is {state}."
            problem = Problem("forbidden", message, "`omni set --permissions ask` allows it.")
        else:
            self._command_output = output
            try:
                await self.prompt(wire.blocks(prompt.parts))
            except OmniError as error:
                problem = error.problem
            self._command_output = None
        await self.emit(CommandRan("\n".join(output)))
        return problem

    async def on_chunk(self, chunk: wire.Chunk, thought: bool) -> None:
        text, turn = chunk.content.text, self._turn_so_far
        if self._command_output is not None:
            self._command_output.append(text)
        elif thought and (retry := _RETRY.fullmatch(text)):
            await self._on_retry(retry[1], int(retry[2]))
        elif thought and chunk.meta and chunk.meta.get("retry"):
            turn.streamed.clear()
            await self.emit(Activity("the reply broke off, starting it again"))
        elif mode := _MODE_UPDATE.fullmatch(text):
            await self.set_planning(mode[1] == modes.PLAN)
        else:
            self._seconds_waited = 0
            if turn.awaits_results:
                await self._report()
            if not thought:
                turn.streamed.append(text)
            await self.emit(Delta("thinking", f"{text}\n\n") if thought else Delta("text", text))

    async def _on_retry(self, error: str, seconds: int) -> None:
        problem = problem_of(ForeignFault(message=error), self.launch.name, self.login_hint)
        self._seconds_waited += seconds
        if self._seconds_waited > RETRY_SECONDS:
            await self._give_up(problem)
        else:
            await self.emit(Activity(f"retrying in {seconds} s ({problem.message})"))

    async def on_tool(self, news: wire.Tool) -> None:
        self._seconds_waited = 0
        self._turn_so_far.announce(news.tool_call_id)
        await self._report()
        if (call := self._turn_so_far.call(news.tool_call_id)) and call.name == subagents.TOOL:
            await self._subagents.begin(call)
            if news.finished:
                await self._subagents.end("failed" if news.status == "failed" else "completed")
        if news.finished:
            self.nursery.start_soon(self._await_results, self._turn_so_far)

    async def _await_results(self, turn: Turn) -> None:
        for seconds in _RESULT_POLL_SECONDS:
            await trio.sleep(seconds)
            if turn is self._turn_so_far and turn.awaits_results and self.prompting:
                await self._report()

    async def on_gauge(self, gauge: wire.UsageUpdate) -> None:
        self._turn_so_far.window = self._windows[self._model] = gauge.size
        self._turn_so_far.end_reply()

    async def before_asking(self, tool: wire.Tool) -> wire.Tool:
        await self.on_tool(tool)
        if call := self._turn_so_far.call(tool.tool_call_id):
            return replace(tool, tool_call_id=call.id, name=call.name, raw_input=call.input)
        return tool
