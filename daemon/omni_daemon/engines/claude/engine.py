"""One running Claude Code."""

import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from uuid import uuid4

import trio

from omni_daemon.engines.base import Emit, Engine, Launch
from omni_daemon.engines.claude import context, errors, hooks, permissions, settings
from omni_daemon.engines.claude.cleanup import Traces
from omni_daemon.engines.claude.turns import Turns
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.claude.writer import write_session
from omni_daemon.engines.common.errors import understanding
from omni_daemon.engines.scratch import Scratch
from omni_daemon.formats.anthropic_blocks import blocks_of
from omni_daemon.system.processes import Child, open_child
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Text, is_attached
from omni_protocol.settings import Answer

_MIRROR_TIMEOUT_SECONDS = 5


@asynccontextmanager
async def open_engine(
    command: Sequence[str], launch: Launch, scratch: Scratch, emit: Emit
) -> AsyncIterator["ClaudeEngine"]:
    hooks.require_nothing_new(launch)
    folder = scratch.folder
    # Claude Code reads the file only when it is initialized, so `load` can write it much later.
    file, leaf = folder / f"{uuid4()}.jsonl", str(uuid4())
    flags = [*settings.STREAMING, *settings.setting_flags(launch, folder)]
    flags += [f"--resume={file}", f"--resume-session-at={leaf}"]
    async with (
        open_child([*command, *flags], launch.cwd, settings.environment(launch, folder)) as child,
        trio.open_nursery() as nursery,
    ):
        engine = ClaudeEngine(child, launch, file, leaf, Traces(launch.env, scratch), emit)
        nursery.start_soon(engine.listen)
        nursery.start_soon(engine.report)
        yield engine
        nursery.cancel_scope.cancel()


class ClaudeEngine(Engine):
    def __init__(
        self, child: Child, launch: Launch, file: Path, leaf: str, traces: Traces, emit: Emit
    ) -> None:
        self._child = child
        self._launch = launch
        self._file = file
        self._leaf = leaf
        self._traces = traces
        self._emit = emit
        self._turns = Turns({})
        self._initialized = trio.Event()
        self._requests: dict[str, permissions.ToolRequest] = {}
        self._reporting = trio.StrictFIFOLock()
        self._nudge, self._nudges = trio.open_memory_channel[None](math.inf)

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        known = await trio.to_thread.run_sync(
            write_session, self._file, context, self._launch.cwd, self._leaf
        )
        self._turns = Turns(known)
        self._traces.begin(self._file.stem)
        hooks.require_nothing_new(self._launch)
        hooks.require_guards(self._launch, settings.READING_TOOLS)
        await self._control("initialize", hooks={} if self._launch.trusted else hooks.TRUST_HOOKS)
        await self._initialized.wait()

    async def send(self, prompt: Message) -> None:
        uuid = str(uuid4())
        self._turns.prompted(uuid, prompt)
        message = {"role": "user", "content": blocks_of(context.prompt_parts(prompt))}
        line = {"type": "user", "uuid": uuid, "message": message}
        await self._write(line | {"client_composed": True} if _needs_guard(prompt) else line)

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if request := self._requests.pop(asked_id, None):
            self._turns.answered(asked_id)
            self._nudge.send_nowait(None)
            await self._respond(asked_id, "success", response=permissions.response(request, answer))

    async def interrupt(self) -> None:
        self._turns.interrupted()
        self._nudge.send_nowait(None)
        await self._control("interrupt", cancel_queued=True)

    async def listen(self) -> None:
        while True:
            timeout = _MIRROR_TIMEOUT_SECONDS if self._turns.is_waiting_for_mirror else math.inf
            with trio.move_on_after(timeout) as waiting:
                line = await anext(self._child.lines, None)
            if waiting.cancelled_caught:
                self._turns.stop_waiting()
            elif line is None:
                raise errors.explained(await self._child.exit_error(), self._child.stderr_tail)
            else:
                with understanding(self._child.name, "an event"):
                    await self._take(line)
            await self._flush()

    async def report(self) -> None:
        """Emits what `answer` and `interrupt` cause, since their caller may be the receiver."""
        async for _ in self._nudges:
            await self._flush()

    async def _flush(self) -> None:
        async with self._reporting:
            for event in self._turns.drain():
                await self._emit(event)

    async def _take(self, line: bytes) -> None:
        try:
            output = decode_json(line, Output)
        except ValueError:
            return  # Wrapper scripts and plugins print to stdout.
        self._traces.take(output)
        if output.type == "control_request" and output.request:
            await self._take_request(output.request_id, output.request)
        elif self._initialized.is_set():
            self._turns.take(output)
        elif output.type == "control_response" and output.response["subtype"] == "success":
            self._initialized.set()
        elif output.type in ("control_response", "result"):
            cause = output.response["error"] if output.response else "; ".join(output.errors)
            message = f"Claude Code did not take the history: {cause}"
            raise OmniError("engine_died", message, "`omni doctor` checks it.")
        else:
            self._turns.take(output)

    async def _take_request(self, request_id: str, request: permissions.ToolRequest) -> None:
        if request.subtype == "hook_callback":
            verdict = hooks.answer_trust_hook(self._launch, request.input)
            await self._respond(request_id, "success", response=verdict)
        elif request.subtype != "can_use_tool":
            await self._respond(request_id, "error", error=f"omni has no {request.subtype}.")
        elif answer := permissions.standing_answer(request, self._launch.permissions):
            await self._respond(
                request_id, "success", response=permissions.response(request, answer)
            )
        else:
            self._requests[request_id] = request
            asked = await trio.to_thread.run_sync(permissions.asked, request_id, request)
            self._turns.asked(asked, by_subagent=request.agent_id is not None)

    async def _control(self, subtype: str, **fields: object) -> None:
        request = {"subtype": subtype, **fields}
        await self._write({"type": "control_request", "request_id": subtype, "request": request})

    async def _respond(self, request_id: str, subtype: str, **fields: object) -> None:
        response = {"subtype": subtype, "request_id": request_id, **fields}
        await self._write({"type": "control_response", "response": response})

    async def _write(self, line: object) -> None:
        try:
            await self._child.write(line)
        except OmniError as death:
            raise errors.explained(death, self._child.stderr_tail) from None


def _needs_guard(prompt: Message) -> bool:
    """Whether Claude Code might act on data. The guard also costs the turn its reminders."""
    texts = (part for part in prompt.parts if isinstance(part, Text))
    data = [part.text for part in texts if prompt.literal or is_attached(part)]
    return any("@" in text or text.lstrip().startswith(("/", "!")) for text in data)
