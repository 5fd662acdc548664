"""One running pi. It starts when it has its history, so that its extensions start only once."""

import glob
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Emit, Engine, Launch
from omni_daemon.engines.common.offspring import Offspring
from omni_daemon.engines.events import Began, Event, Noted
from omni_daemon.engines.pi import context, dialogs, errors, session_file, settings, writer
from omni_daemon.engines.pi.client import Client, Json, RefusedError
from omni_daemon.engines.pi.tool_calls import ToolCalls
from omni_daemon.engines.pi.turns import Turn, full_output
from omni_daemon.engines.pi.wire import Command, Dialog, Model, State
from omni_daemon.engines.scratch import Scratch
from omni_daemon.system.processes import OWNER, open_child
from omni_protocol import views
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Attachment, Compaction, Message, ToolCall
from omni_protocol.settings import Answer
from omni_protocol.views import Window

_RELOAD = "omni-reload"
_COMPACT = views.EngineCommand(
    name="/compact",
    description="Replace the context with a summary",
    argument_hint="[INSTRUCTIONS]",
)
_NOTHING_TO_DO = ("Nothing to compact", "Already compacted")
# An extension may keep a steer for any time, and an interrupt cannot wait for that.
_QUEUEING_SECONDS = 1


class PiEngine(Engine):
    _client: Client
    _dialogs: dialogs.Dialogs

    def __init__(
        self, command: list[str], launch: Launch, scratch: Scratch, emit: Emit, tasks: trio.Nursery
    ) -> None:
        self._command, self._launch, self._scratch = command, launch, scratch
        self._emit, self._tasks = emit, tasks
        self._owner = OWNER.get()
        self._file = scratch.folder / "session.jsonl"
        self._held: list[Message] = []
        self._state = State()
        self._commands: dict[str, Command] = {}
        self._turn: Turn | None = None
        self._is_interrupted = False
        self._offspring: Offspring | None = None
        """The processes that ran when the turn was interrupted."""
        self._has_reloaded = self._has_steered = False
        self._queueing = trio.Lock()
        self._warnings: list[str] = []
        """What pi said between turns, such as that a server failed. The next turn shows it."""

    # Starting

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        # pi gives its session's id to providers as the key of their cache.
        session_id = str(uuid.uuid5(uuid.NAMESPACE_OID, cache_key) if cache_key else uuid.uuid4())
        await trio.to_thread.run_sync(
            writer.write_session, self._file, session_id, self._launch.cwd, context
        )
        self._held[:] = context
        await self._tasks.start(self._run)
        await self._refresh()
        if _RELOAD not in self._commands:
            message = "pi did not load omni's extension, so nothing would guard its tools."
            raise OmniError("unsupported", message, "`omni doctor` checks its version.")

    async def _run(self, task_status: trio.TaskStatus[None]) -> None:
        launch, folder = self._launch, self._scratch.folder
        command = [*self._command, "--mode", "rpc", "--session-dir", str(folder)]
        command += [*settings.EXTENSION, *settings.flags(launch, self._file)]
        servers = folder / "servers.json"
        servers.write_bytes(msgspec.json.encode(settings.servers(launch)))
        env = {**launch.env, "OMNI_PI_SERVERS": str(servers)}
        OWNER.set(self._owner)
        try:
            async with open_child(command, launch.cwd, env) as child:
                self._client = Client(child)
                self._dialogs = dialogs.Dialogs(self._client, self._emit, ToolCalls(self._emit))
                task_status.started()
                await self._client.serve(self._hear)
        except OmniError as error:
            has_started = bool(self._commands)
            raise error if has_started else OmniError.of(errors.of_start(error.problem)) from None

    async def _refresh(self) -> None:
        self._state = await self._client.get("get_state", State)
        commands = await self._client.get("get_commands", list[Command], "commands")
        self._commands = {command.name: command for command in commands}
        skills = (each.source_info.get("path") for each in commands if each.source == "skill")
        self._dialogs.readable.update(
            path.parent if path.name == "SKILL.md" else path
            for path in map(Path, filter(None, skills))
        )

    async def window(self) -> Window | None:
        if not (model := self._state.model) or not (size := model.context_window):
            return None
        room = size - settings.reserved_for_reply(self._launch, model)
        compacts = self._state.auto_compaction_enabled and room > 0
        return Window(tokens=size, compacts_at=room if compacts else None, model=model.full_name)

    # Turns

    async def send(self, prompt: Message) -> None:
        async with self._queueing:
            if self._has_steered:  # One may have come just too late for its turn.
                self._has_steered = False
                await self._client.call("clear_queue")
        notes, self._warnings = self._warnings, []
        prompt = context.mend(prompt, notes)
        await self._emit_all(map(Noted, notes))
        if self._turn:  # An extension has begun a turn, and the prompt joins it.
            self._turn.expect(prompt)
        else:
            self._turn = Turn(self._held, prompt)
        self._is_interrupted, self._offspring = False, None
        self._tasks.start_soon(self._start_turn, self._turn, prompt)

    async def _start_turn(self, turn: Turn, prompt: Message) -> None:
        """Ends the turn too, unless pi has taken it on."""
        name, _, rest = prompt.text.partition(" ")
        try:
            if name.strip() == "/compact" and not prompt.literal:
                await self._compact(turn, rest)
            elif problem := self._unseen_images(prompt):
                turn.problem = problem
            elif await self._submit(turn, prompt):
                return
        except RefusedError as error:
            turn.problem = errors.of_provider(str(error))
        await self._end(turn)

    async def _submit(self, turn: Turn, prompt: Message) -> bool:
        """Returns whether pi is at work on the prompt."""
        text = prompt.text
        if text.startswith("/") and (command := self._commands.get(text.split()[0][1:])):
            if prompt.literal or command.name == _RELOAD:
                text = f" {text}"  # pi looks for a command only at the very start.
            else:
                turn.is_command = command.source == "extension"
        accepted = await self._client.call(
            "prompt", message=text, images=_images(prompt), streamingBehavior="followUp"
        )
        if accepted.get("disposition") == "handled":
            turn.is_command = turn.is_waiting
            await self._emit_all(turn.report_command())
            await self._refresh()
            if not self._state.is_streaming:
                return False
        if self._is_interrupted and self._turn is turn:  # It came before there was a run to stop.
            await self._client.call("abort")
        return True

    async def _compact(self, turn: Turn, instructions: str) -> None:
        turn.is_command = True
        await self._emit_all(turn.report_command())
        try:
            await self._client.call("compact", customInstructions=instructions)
        except RefusedError as error:
            if not str(error).startswith(_NOTHING_TO_DO):
                raise
            await self._emit(Noted(f"pi: {error}"))

    def _unseen_images(self, prompt: Message) -> Problem | None:
        """pi would drop them without a word, while `omni context` still listed them."""
        if not (model := self._state.model) or "image" in model.input:
            return None
        parts = (m.result.content if m.result else m.parts for m in (*self._held, prompt))
        if any(isinstance(part, Attachment) for each in parts for part in each):
            return Problem("attachment_refused", f"pi: {model.id} takes no images.")
        return None

    def reports_writes(self, call: ToolCall) -> bool:
        return True

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if answer.permissions:
            self._launch = replace(self._launch, permissions=answer.permissions)
        await self._dialogs.answer(asked_id, answer)

    async def steer(self, message: Message) -> bool:
        notes: list[str] = []
        message = context.mend(message, notes)
        # pi would expand a template in it. A prompt has the means for all of these cases.
        if notes or message.text.startswith("/") or self._unseen_images(message):
            return False
        async with self._queueing:
            if not (turn := self._turn) or turn.is_command or self._is_interrupted:
                return False
            self._has_steered = True
            turn.steers.append(message)
            try:
                await self._client.call("steer", message=message.text, images=_images(message))
            except RefusedError:
                turn.steers.remove(message)
                return False
        return True

    async def take_back(self, message_id: str) -> bool:
        """pi can only empty its queue, so all else is put back."""
        async with self._queueing:
            if not (turn := self._turn) or message_id not in [each.id for each in turn.steers]:
                return False
            cleared = await self._client.call("clear_queue")
            waiting, is_taken_back = list(turn.steers), False
            for text in cleared["steering"]:
                own = next((each for each in waiting if each.text == text), None)
                waiting = [each for each in waiting if each is not own]
                if own and own.id == message_id:
                    turn.steers.remove(own)
                    is_taken_back = True
                else:
                    await self._client.call(
                        "steer", message=text, images=_images(own) if own else []
                    )
            for text in cleared["followUp"]:
                await self._client.call("follow_up", message=text)
        return is_taken_back

    async def interrupt(self) -> None:
        self._is_interrupted = True
        self._offspring = await Offspring.before_an_end(self._owner)
        # pi queues a steer only after its extensions have seen it. An aborted run would take it.
        with trio.move_on_after(_QUEUEING_SECONDS):
            await self._queueing.acquire()
            self._queueing.release()
        await self._client.call("clear_queue")
        # The abort waits for the run, which may be waiting for a dialog.
        self._tasks.start_soon(self._client.call, "abort")
        await trio.lowlevel.checkpoint()
        await self._dialogs.withdraw_all()

    async def _end(self, turn: Turn) -> None:
        if self._turn is not turn:
            return
        self._turn = None
        await self._emit_all(turn.report_command())
        await self._dialogs.withdraw_all()
        if offspring := self._offspring:
            self._offspring = None
            await offspring.end()
        await self._emit(turn.ended())

    async def _hear(self, event: Json) -> None:
        kind = event.get("type")
        if kind == "agent_start" and not self._turn:
            self._turn, self._is_interrupted = Turn(self._held, None), False
            await self._emit(Began())
        if kind == "extension_ui_request":
            await self._hear_dialog(msgspec.convert(event, Dialog))
        if (path := full_output(event)) and path not in self._dialogs.readable:
            self._scratch.leave(path.parent, glob.escape(path.name))
            self._dialogs.readable.add(path)
        if not (turn := self._turn):
            return
        await self._emit_all(turn.hear(event))
        if kind == "compaction_end" and event.get("result"):
            await self._emit(turn.compacted(await trio.to_thread.run_sync(self._last_compaction)))
        elif kind == "agent_settled" and (self._is_interrupted or not turn.is_waiting):
            await self._end(turn)

    async def _hear_dialog(self, dialog: Dialog) -> None:
        if dialog.status_key == _RELOAD:
            self._has_reloaded = True
        elif dialog.method == "notify" and self._turn:
            await self._emit_all(self._turn.notice(dialog))
        elif dialog.method == "notify" and dialog.notify_type != "info":
            self._warnings.append(dialog.message)
        elif dialog.method in dialogs.METHODS and self._turn and not self._is_interrupted:
            await self._dialogs.open(dialog, self._launch)
        elif dialog.method in dialogs.METHODS:
            await self._dialogs.cancel(dialog.id)

    def _last_compaction(self) -> Compaction:
        conversation = session_file.read(self._file)
        for entry in reversed(conversation.entries if conversation else ()):
            if isinstance(entry, Compaction):
                return entry
        raise OmniError("unsupported", "pi compacted the history, but did not record how.")

    async def _emit_all(self, events: Iterable[Event]) -> None:
        for event in events:
            await self._emit(event)

    # Live controls

    async def configure(self, launch: Launch) -> bool:
        old = self._launch
        # Only a new pi finds its defaults.
        if not await self.set_mode(launch) or (old.thinking and not launch.thinking):
            return False
        try:
            if launch.model != old.model:
                if not (model := await self._model_named(launch.model)):
                    return False
                await self._client.call("set_model", provider=model.provider, modelId=model.id)
            if launch.thinking:
                await self._client.call("set_thinking_level", level=launch.thinking)
        except RefusedError:
            return False
        self._launch = launch
        await self._refresh()
        return True

    async def set_mode(self, launch: Launch) -> bool:
        # Read-only has other tools and no MCP servers.
        if (self._launch.permissions == "read-only") != (launch.permissions == "read-only"):
            return False
        self._launch = replace(self._launch, permissions=launch.permissions)
        return True

    async def menu(self) -> views.Menu:
        if not self._commands:
            await self.load((), "")
        commands = [
            views.EngineCommand(
                name=f"/{each.name}",
                description=each.description or "",
                kind="skill" if each.source == "skill" else "command",
            )
            for each in self._commands.values()
            if each.name != _RELOAD
        ]
        models = await self._client.get("get_available_models", list[Model], "models")
        return views.Menu(
            commands=(*commands, _COMPACT),
            models=tuple(views.Model(name=each.full_name, title=each.name) for each in models),
        )

    async def _model_named(self, name: str | None) -> Model | None:
        """Takes only an exact name. A new pi is left to match any other."""
        models = await self._client.get("get_available_models", list[Model], "models")
        named = [each for each in models if name in (each.id, each.full_name)]
        return named[0] if len(named) == 1 else None

    async def reload(self, context: Sequence[Message]) -> bool:
        await self._refresh()
        # Without its command the history would go to the model as a prompt.
        if self._turn or _RELOAD not in self._commands:
            return False
        if self._state.session_file != str(self._file):  # A command has switched sessions.
            return False
        records = msgspec.json.encode(list(writer.records(context))).decode()
        self._has_reloaded = False
        try:
            await self._client.call("prompt", message=f"/{_RELOAD} {records}")
        except RefusedError:
            return False
        self._held[:] = context
        return self._has_reloaded


def _images(message: Message) -> list[object]:
    return [writer.block(part) for part in message.parts if isinstance(part, Attachment)]
