"""One running opencode with one session."""

import math
import re
import secrets
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from hashlib import blake2b
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from omni_daemon.engines.base import Emit, Engine, Launch
from omni_daemon.engines.common.errors import understanding
from omni_daemon.engines.common.folder_settings import lookup
from omni_daemon.engines.common.permissions import denial_message
from omni_daemon.engines.common.planning import approval_message, plan_question
from omni_daemon.engines.events import CommandRan, Ended, Event, Noted, Said, Withdrawn
from omni_daemon.engines.opencode import (
    database,
    expansions,
    paths,
    permissions,
    rules,
    settings,
    writer,
)
from omni_daemon.engines.opencode.client import News, Server
from omni_daemon.engines.opencode.permissions import OpenRequests, Request
from omni_daemon.engines.opencode.records import Json
from omni_daemon.engines.opencode.settings import Command, Setup
from omni_daemon.engines.opencode.tool_calls import ToolCalls
from omni_daemon.engines.opencode.turns import Turn, todos
from omni_daemon.engines.scratch import Scratch
from omni_daemon.system.process_tree import Tree, have_ended
from omni_daemon.system.processes import OWNER
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Attachment, Message, ToolCall
from omni_protocol.settings import Answer
from omni_protocol.views import Menu, Window

_DATABASE = "opencode.db"
_COMMAND = re.compile(r"\A\s*/(\S+)\s*")
_COMPACT = Command("compact", "Replace the context with a summary")
_WITHOUT_WRITES = ("read-only", "plan")
_ABORT_SECONDS = 5
_ABORT_AGAIN_SECONDS = 0.2
_COMMAND_END_SECONDS = 0.5
_READ_ONLY = Answer(allow=False, reason="This session is read-only.")
_CONSOLE_LOGIN = (
    "Your login to opencode's console, and the settings that come with it, do not apply here. "
    'An engine with `kind = "acp"` and `command = ["opencode", "acp"]` has them.'
)


@asynccontextmanager
async def open_engine(
    command: Sequence[str], launch: Launch, scratch: Scratch, emit: Emit
) -> AsyncIterator[Engine]:
    async with (
        settings.start(command, launch, scratch.folder / _DATABASE) as (server, setup),
        trio.open_nursery() as nursery,
    ):
        sender, news = trio.open_memory_channel[News](math.inf)
        await nursery.start(server.listen, sender)
        yield OpencodeEngine(
            server=server,
            setup=setup,
            news=news,
            nursery=nursery,
            launch=launch,
            scratch=scratch,
            emit=emit,
        )
        nursery.cancel_scope.cancel()


class OpencodeEngine(Engine):
    def __init__(
        self,
        *,
        server: Server,
        setup: Setup,
        news: trio.MemoryReceiveChannel[News],
        nursery: trio.Nursery,
        launch: Launch,
        scratch: Scratch,
        emit: Emit,
    ) -> None:
        self._server, self._setup, self._news, self._nursery = server, setup, news, nursery
        self._launch, self._scratch, self._emit = launch, scratch, emit
        self._database = scratch.folder / _DATABASE
        self._owner = OWNER.get()
        self._session_id = ""
        self._agent = setup.agents[0]
        """The session has the rules of this one."""
        self._held: list[Message] = []
        self._notes: list[Noted] = []
        self._stop = trio.Event()
        self._turn: Turn | None = None
        """The turn, for as long as it can take a steer."""
        self._steering = trio.Lock()
        self._plan_answers, self._plan_answered = trio.open_memory_channel[Answer | None](1)
        self._plan_id: str | None = None
        self._requests = OpenRequests()
        self._tool_calls = ToolCalls({})
        self._unasked: list[Request] = []
        """These wait until the reply with their calls has been reported."""

    # Between turns

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        # With a title, opencode does not ask the model for one.
        made = decode_json(await self._server.call("POST", "/session", {"title": "omni"}), Json)
        # opencode gives providers the session's id as the key to their cache.
        key = blake2b((cache_key or made["id"]).encode(), digest_size=13).hexdigest()
        self._session_id = f"ses_{key}"
        await trio.to_thread.run_sync(
            database.rename_session, self._database, made["id"], self._session_id
        )
        await self._write_rules()
        await self.reload(context)
        # This starts the MCP servers, which must not be taken for commands of the first turn.
        await self._server.call("GET", "/mcp")
        for path in paths.databases(self._launch.env):
            if await trio.to_thread.run_sync(database.has_console_login, path):
                self._notes = [Noted(_CONSOLE_LOGIN)]

    async def reload(self, context: Sequence[Message]) -> bool:
        def write() -> None:
            records = writer.records(
                context,
                session_id=self._session_id,
                cwd=self._launch.cwd,
                agent=self._setup.agents[0].name,
                model=self._setup.default_model or "",
            )
            database.replace_messages(self._database, self._session_id, records)

        await trio.to_thread.run_sync(write)
        self._held = list(context)
        await self._emit(todos(context))
        return True

    async def configure(self, launch: Launch) -> bool:
        """Each prompt names its model and thinking level, so only the rules need to be changed."""
        has_servers = self._setup.mcp_servers or launch.mcp_servers
        if has_servers and settings.may_run_servers(launch) != settings.may_run_servers(
            self._launch
        ):
            return False
        self._launch = replace(launch, env=self._launch.env)
        await self._write_rules()
        return True

    async def set_mode(self, launch: Launch) -> bool:
        """opencode reads its rules as a turn begins. They are the same for the other modes."""
        modes = {self._launch.permissions, launch.permissions}
        return modes.isdisjoint(_WITHOUT_WRITES) and await self.configure(launch)

    async def menu(self) -> Menu:
        return self._setup.menu(await self._commands())

    async def _commands(self) -> list[Command]:
        return [*await self._server.get("/command", list[Command]), _COMPACT]

    async def _write_rules(self) -> None:
        primary_tools = lookup(self._setup.config, "experimental", "primary_tools") or ()
        wanted = rules.for_session(self._agent, self._setup.agents, self._launch, primary_tools)
        await trio.to_thread.run_sync(database.set_rules, self._database, self._session_id, wanted)

    async def window(self) -> Window | None:
        return self._setup.window(self._launch)

    # A turn

    async def send(self, prompt: Message) -> None:
        self._stop, self._requests, self._unasked = trio.Event(), OpenRequests(), []
        self._nursery.start_soon(self._run_turn, prompt)

    async def interrupt(self) -> None:
        self._stop.set()
        self._answer_plan(None)

    def _answer_plan(self, answer: Answer | None) -> None:
        if self._plan_id:
            self._plan_id = None
            self._plan_answers.send_nowait(answer)

    async def steer(self, message: Message) -> bool:
        """opencode reads the session's messages before each request, so one is added to them."""
        launch, setup = self._launch, self._setup
        is_unseen = _has_attachment(message) and not setup.sees_images(setup.model(launch))
        if is_unseen or await self._mentioned(message):
            return False  # A prompt has the means for these.
        async with self._steering:
            if not (turn := self._turn) or not turn.has_begun:
                return False
            record_id = writer.new_id("msg", writer.now(), message.id)
            turn.expect_steer(record_id, message)
            _, body = self._request_for(message, record_id, None)
            path = f"/session/{self._session_id}/message"
            await self._server.call(
                "POST", path, body | {"agent": self._agent.name, "noReply": True}
            )
        return True

    async def take_back(self, message_id: str) -> bool:
        async with self._steering:
            steers = self._turn.steers if self._turn else {}
            for record_id in [key for key, each in steers.items() if each.id == message_id]:
                if await trio.to_thread.run_sync(database.take_back, self._database, record_id):
                    return steers.pop(record_id, None) is not None
        return False

    async def _mentioned(self, prompt: Message) -> list[Json]:
        agents = self._setup.agents
        return await trio.to_thread.run_sync(expansions.mentioned, prompt, self._launch, agents)

    def reports_writes(self, call: ToolCall) -> bool:
        return self._tool_calls.has_accounted_for(call.id)

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if answer.permissions:
            self._launch = replace(self._launch, permissions=answer.permissions)
        if asked_id == self._plan_id:
            self._answer_plan(answer)
        if answer.allow and (request := self._requests.undecided.get(asked_id)):
            await self._emit_all(self._tool_calls.allowed(request))
        request = self._requests.undecided.get(asked_id)
        if answer.allow and request and request.call_id and self._launch.permissions != "all":
            await trio.to_thread.run_sync(database.allow_call, self._database, request.call_id)
        for path, body in self._requests.answer(asked_id, answer):
            with suppress(OmniError):  # An interrupt or a refusal may have ended the request.
                await self._server.call("POST", path, body)

    async def _run_turn(self, prompt: Message) -> None:
        ended = await self._exchange(prompt)
        is_summary = prompt.text.split()[:1] == ["/compact"]
        while not is_summary and (words := await self._words_on_plan(ended)):
            await self._emit(Said(words))
            if ended.diverged:
                await self.reload(self._held)
            ended = await self._exchange(words)
        await self._emit(ended)

    async def _words_on_plan(self, ended: Ended) -> Message | None:
        """opencode's plan is the last reply of its planning agent. Returns the user's answer."""
        if self._launch.permissions != "plan" or ended.problem or self._stop.is_set():
            return None
        reply = self._held[-1]
        if reply.role != "assistant" or reply.synthetic or not reply.text.strip():
            return None
        self._plan_id = reply.id
        await self._emit(plan_question(reply.id, reply.text))
        if (answer := await self._plan_answered.receive()) is None:
            await self._emit(Withdrawn(reply.id))
            return None
        if answer.allow:
            await self._write_rules()
            return approval_message(answer.plan)
        return denial_message(answer.reason) if answer.reason else None

    async def _exchange(self, prompt: Message) -> Ended:
        began = writer.now()
        prompt_id = writer.new_id("msg", began, prompt.id)
        try:
            command = await self._command_in(prompt)
            verb, body = self._request_for(prompt, prompt_id, command)
            if verb == "message":
                body["parts"] += await self._mentioned(prompt)
            if (agent := self._setup.agent_for(command, self._launch)) is not self._agent:
                self._agent = agent
                await self._write_rules()
        except OmniError as error:
            return Ended(error.problem, sound=True)
        notes, self._notes = self._notes, []
        await self._emit_all(notes if verb == "message" else [CommandRan(), *notes])
        if verb == "message":
            self._held.append(prompt)
        turn = Turn(self._session_id, self._held, prompt_id, began)
        self._tool_calls = ToolCalls(turn.calls)
        before = (await Tree.of(self._owner)).processes
        refusal = await self._converse(turn, verb, body)
        await self._emit_all(map(Withdrawn, self._asked()))
        await self._emit_all(turn.ready(trio.current_time(), over=True))
        ended = turn.ended(refusal, is_stopped=self._stop.is_set())
        if ended.shortfall:
            await self._emit(Noted(ended.shortfall))
        if self._stop.is_set() and turn.calls:
            started = (await Tree.of(self._owner)).processes - before
            ended.sound = bool(before) and await have_ended(started, _COMMAND_END_SECONDS)
        if ended.problem and ended.problem.kind == "not_logged_in":
            ended.sound = False  # It reads the login only as it starts.
        return ended

    async def _command_in(self, prompt: Message) -> Command | None:
        if prompt.literal or not (typed := _COMMAND.match(prompt.text)):
            return None
        return next(
            (command for command in await self._commands() if command.name == typed[1]), None
        )

    def _request_for(
        self, prompt: Message, prompt_id: str, command: Command | None
    ) -> tuple[str, Json]:
        """Returns the last word of the request's path, and its body."""
        launch, setup = self._launch, self._setup
        model, variant = setup.model(launch), setup.variant(launch)
        chosen = {"agent": setup.agent_for(None, launch).name} | (
            {"variant": variant} if variant else {}
        )
        parts = writer.prompt_parts(prompt)
        if command is _COMPACT:
            return "summarize", writer.model_fields(model)
        if not setup.sees_images(model) and any(map(_has_attachment, (*self._held, prompt))):
            # opencode would leave them out, while `omni context` still listed them.
            raise OmniError("attachment_refused", f"opencode: {model} takes no images.")
        if command:
            arguments = _COMMAND.sub("", prompt.text)
            _refuse_shell_lines(launch, f"{command.template} {arguments}", command.name)
            files = [part for part in parts if part["type"] == "file"]
            call = {"command": command.name, "arguments": arguments, "parts": files}
            return "command", {**chosen, **call, "model": model}
        system = {"system": launch.system} if launch.system else {}
        message = {"messageID": prompt_id, "model": writer.model_fields(model), "parts": parts}
        return "message", {**chosen, **system, **message}

    async def _converse(self, turn: Turn, verb: str, body: Json) -> Problem | None:
        """Follows the turn to its last event. Returns why the request failed, if it did."""
        session, mark = f"/session/{self._session_id}", secrets.token_hex(8)
        refusal = None

        async def abort_when_stopped() -> None:
            await self._stop.wait()
            while True:  # An abort that comes before the turn has begun does nothing.
                # One that was left under way could end the next turn.
                with trio.move_on_after(_ABORT_SECONDS, shield=True):
                    await self._server.call("POST", f"{session}/abort")
                await trio.sleep(_ABORT_AGAIN_SECONDS)

        async with trio.open_nursery() as following:
            following.start_soon(self._follow, turn, mark)
            self._turn = None if verb == "summarize" else turn
            async with trio.open_nursery() as aborting:
                aborting.start_soon(abort_when_stopped)
                try:
                    await self._server.call("POST", f"{session}/{verb}", body)
                except OmniError as error:
                    if error.problem.kind == "engine_died":
                        raise
                    refusal = error.problem
                aborting.cancel_scope.cancel()
            async with self._steering:
                self._turn = None
            # Events come on another connection, and this one's tells that all before it are in.
            await self._server.call("PATCH", session, {"title": mark})
        return refusal

    async def _follow(self, turn: Turn, mark: str) -> None:
        reported = -math.inf
        while True:
            news = None
            with trio.move_on_at(turn.settles_at if turn.settles_at > reported else math.inf):
                news = await self._news.receive()
            if news and lookup(news.properties, "info", "title") == mark:
                return
            with understanding("opencode", news.type if news else "a reply"):
                if news:
                    await self._hear(turn, news)
                await self._report(turn, reported := trio.current_time())

    async def _hear(self, turn: Turn, news: News) -> None:
        await self._emit_all(turn.hear(news, trio.current_time()))
        await self._emit_all(self._tool_calls.ended(is_stopped=self._stop.is_set()))
        about = news.properties
        if turn.hopeless:
            self._stop.set()
        if news.type in ("permission.asked", "question.asked"):
            request = msgspec.convert(about, Request)
            self._requests.undecided[request.id] = request
            self._tool_calls.asked(request)
            if (allow := permissions.verdict(request, self._launch)) is None:
                self._unasked.append(request)
            else:
                await self.answer(request.id, Answer(allow=True) if allow else _READ_ONLY)
        elif news.type == "permission.replied" and about["requestID"] in self._requests.undecided:
            if about["requestID"] in self._asked():
                await self._emit(Withdrawn(about["requestID"]))
            await self.answer(about["requestID"], Answer(allow=False))
        elif saved := lookup(about, "part", "state", "metadata", "outputPath"):
            self._claim_output(Path(saved))

    async def _report(self, turn: Turn, now: float) -> None:
        await self._emit_all(turn.ready(now))
        while self._unasked and now >= turn.settles_at:
            request = self._unasked.pop(0)
            if request.id in self._requests.undecided:
                call = turn.calls.get(request.call_id or "")
                arguments = call.state.input if call else None
                await self._emit(permissions.question(request, arguments, self._launch.cwd))

    def _asked(self) -> list[str]:
        return [key for key, each in self._requests.undecided.items() if each not in self._unasked]

    def _claim_output(self, path: Path) -> None:
        """Makes the whole of a long output private, and has `rm` and `redact` reach it."""
        if path.parent == paths.tool_outputs(self._launch.env):
            self._scratch.leave(path.parent, path.name)
            with suppress(OSError):
                path.chmod(0o600)

    async def _emit_all(self, events: Iterable[Event]) -> None:
        for event in events:
            await self._emit(event)


def _has_attachment(message: Message) -> bool:
    parts = message.result.content if message.result else message.parts
    return any(isinstance(part, Attachment) for part in parts)


def _refuse_shell_lines(launch: Launch, text: str, name: str) -> None:
    """opencode runs what a command has between !` and `, and asks nobody."""
    if launch.permissions in _WITHOUT_WRITES and "!`" in text:
        message = f"/{name} runs a shell command, and the session's mode is {launch.permissions}."
        raise OmniError("forbidden", message, "Send it with another permission mode.")
