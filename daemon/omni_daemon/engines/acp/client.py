"""A conversation with an ACP agent: what Gemini CLI and every other one have in common."""

import os
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import msgspec
import trio
from msgspec.structs import replace

from omni_daemon.engines.acp import permissions, wire
from omni_daemon.engines.acp.errors import problem_of
from omni_daemon.engines.acp.tool_calls import ToolCalls
from omni_daemon.engines.base import Emit, Engine, Health, Launch
from omni_daemon.engines.common import forms
from omni_daemon.engines.common.permissions import one_line
from omni_daemon.engines.common.planning import plan_question
from omni_daemon.engines.common.rpc import Peer, PeerError
from omni_daemon.engines.events import Asked, Ended, Event, Planning, Withdrawn
from omni_protocol import acp
from omni_protocol.acp import Json
from omni_protocol.errors import OmniError
from omni_protocol.framing import ForeignFrame
from omni_protocol.messages import Message, ToolCall
from omni_protocol.settings import Answer
from omni_protocol.version import VERSION
from omni_protocol.views import EngineCommand

T = TypeVar("T")

_START_SECONDS = 60
# An agent that has commands announces them just after it has started a session.
_COMMANDS_SECONDS = 1
_PLANNING = "Nothing may be changed until the user has approved a plan."


class Client(Engine):
    """An ACP agent. A subclass supplies the history and turns updates into events."""

    login_hint = "Log in with the agent's own program."
    asks_before_any_call_runs = False
    """Whether the calls of a reply all wait until each has its answer."""

    def __init__(self, peer: Peer, nursery: trio.Nursery, launch: Launch, emit: Emit) -> None:
        self.launch, self.emit, self.nursery = launch, emit, nursery
        self.session_id = ""
        self.interrupted = False
        self.peer = peer
        self.prompting = False
        self.is_planning = False
        self._commands: list[wire.Command] = []
        self._has_commands = trio.Event()
        self._open_forms: dict[str, tuple[int | str, wire.Form]] = {}
        self._open_requests: dict[str, tuple[int | str, wire.PermissionRequest]] = {}
        self._tool_calls = ToolCalls(wait_for_answers=self.asks_before_any_call_runs)
        nursery.start_soon(peer.serve, self._handle)

    @abstractmethod
    async def run_turn(self, prompt: Message) -> Ended:
        """Calls `prompt`, and reports all but the turn's end. May raise `OmniError`."""

    @abstractmethod
    async def on_chunk(self, chunk: wire.Chunk, thought: bool) -> None: ...

    @abstractmethod
    async def on_tool(self, news: wire.Tool) -> None: ...

    @abstractmethod
    async def on_gauge(self, gauge: wire.UsageUpdate) -> None: ...

    @abstractmethod
    async def before_asking(self, tool: wire.Tool) -> wire.Tool:
        """Reports the call, and returns all that is known of it."""

    @abstractmethod
    async def refuse(
        self, request_id: int | str, request: wire.PermissionRequest, reason: str
    ) -> None:
        """Denies a request in such a way that the model learns why."""

    async def on_other_update(self, update: Json) -> None:
        """Takes an update that no other method is for, between turns too."""
        return

    def plan_in(self, tool: wire.Tool) -> str | None:
        """Returns the plan, if this call asks for its approval. It may block."""
        return None

    def question(self, asked_id: str, tool: wire.Tool) -> Asked:
        """It may block."""
        return permissions.question(asked_id, tool, self.launch.cwd)

    async def set_planning(self, is_on: bool) -> None:
        self.is_planning = is_on
        await self.emit(Planning(is_on))

    async def commands(self) -> list[EngineCommand]:
        with trio.move_on_after(_COMMANDS_SECONDS):
            await self._has_commands.wait()
        self._has_commands.set()
        return [command.for_menu for command in self._commands]

    async def request(self, method: str, params: object, result_type: type[T]) -> T:
        try:
            return msgspec.convert(await self.peer.call(method, params), result_type)
        except PeerError as error:
            raise OmniError.of(problem_of(error.fault, self.launch.name, self.login_hint)) from None
        except msgspec.ValidationError as error:
            message = f"{self.launch.name} gave {method} an answer that is not ACP: {error}"
            raise OmniError("unsupported", message, "Check its `command` in config.toml.") from None

    async def initialize(self) -> wire.Agent:
        hello = {
            "protocolVersion": acp.VERSION,
            "clientCapabilities": {"elicitation": {"form": {}}},
            "clientInfo": {"name": "omni", "version": VERSION},
        }
        with self.starting():
            agent = await self.request("initialize", hello, wire.Agent)
        if agent.protocol_version != acp.VERSION:
            message = f"{self.launch.name} speaks version {agent.protocol_version} of ACP."
            raise OmniError("unsupported", message, f"omni needs version {acp.VERSION}.")
        return agent

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Limits the wait for the agent's first answer."""
        with trio.move_on_after(_START_SECONDS) as scope:
            yield
        if scope.cancelled_caught:
            message = f"{self.launch.name} did not start within {_START_SECONDS} seconds."
            hint = "Run it by itself, to see whether it waits for a login or an answer."
            raise OmniError("engine_died", message, hint)

    @property
    def place(self) -> Json:
        """Returns the parameters that start or load a session."""
        servers = wire.mcp_servers(self.launch.mcp_servers)
        return {"cwd": os.path.realpath(self.launch.cwd), "mcpServers": servers}

    async def prompt(self, blocks: list[Json]) -> wire.Outcome:
        if self.interrupted:
            return wire.Outcome("cancelled")
        self.prompting = True
        try:
            params = {"sessionId": self.session_id, "prompt": blocks}
            return await self.request("session/prompt", params, wire.Outcome)
        finally:
            self.prompting = False

    async def send(self, prompt: Message) -> None:
        self.interrupted = False
        self._tool_calls.forget()
        self.nursery.start_soon(self._turn, prompt)

    async def _turn(self, prompt: Message) -> None:
        try:
            ended = await self.run_turn(prompt)
        except OmniError as error:
            ended = Ended(error.problem)
        await self._withdraw_requests()
        await self.emit(ended)

    def reports_writes(self, call: ToolCall) -> bool:
        return self._tool_calls.was_asked(call.id)

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if answer.permissions:
            self.launch = replace(self.launch, permissions=answer.permissions)
        if form := self._open_forms.pop(asked_id, None):
            await self.peer.respond(form[0], _form_result(form[1], answer))
        if answer.allow and (waiting := self._open_requests.get(asked_id)):
            for event in self._tool_calls.allowed(waiting[1].tool_call.tool_call_id):
                await self.emit(event)
        if waiting := self._open_requests.pop(asked_id, None):
            if answer.reason and not answer.allow:
                await self.refuse(*waiting, answer.reason)
            else:
                await self.choose(*waiting, allow=answer.allow)

    async def interrupt(self) -> None:
        self.interrupted = True
        if self.prompting:
            await self.peer.notify("session/cancel", {"sessionId": self.session_id})
            await self._withdraw_requests()

    async def _withdraw_requests(self) -> None:
        while self._open_forms:
            asked_id, (request_id, _) = self._open_forms.popitem()
            await self.emit(Withdrawn(asked_id))
            await self.peer.respond(request_id, {"action": "cancel"})
        while self._open_requests:
            asked_id, waiting = self._open_requests.popitem()
            await self.emit(Withdrawn(asked_id))
            await self.choose(*waiting, allow=None)

    async def choose(
        self, request_id: int | str, request: wire.PermissionRequest, *, allow: bool | None
    ) -> None:
        """Answers a permission request, or cancels it for None.

        It never chooses "always", which an agent may save in its settings.
        """
        kind = {True: "allow_once", False: "reject_once", None: None}[allow]
        chosen = next((each.option_id for each in request.options if each.kind == kind), None)
        outcome = (
            {"outcome": "selected", "optionId": chosen} if chosen else {"outcome": "cancelled"}
        )
        await self.peer.respond(request_id, {"outcome": outcome})

    async def _handle(self, incoming: ForeignFrame) -> None:
        # What does not fit the protocol is passed over, as its later additions are.
        with suppress(msgspec.ValidationError):
            match incoming.method, incoming.params:
                case "session/update", {"update": {"availableCommands": list(commands)}}:
                    self._commands = msgspec.convert(commands, list[wire.Command])
                    self._has_commands.set()
                case "session/update", {"update": dict(update), "sessionId": self.session_id}:
                    await (self._update if self.prompting else self.on_other_update)(update)
                case "elicitation/create", params if isinstance(incoming.id, int | str):
                    await self._show_form(incoming.id, msgspec.convert(params, wire.Form))
                    return
                case "session/request_permission", params if isinstance(incoming.id, int | str):
                    await self._ask(incoming.id, msgspec.convert(params, wire.PermissionRequest))
                    return
        if isinstance(incoming.id, int | str):
            await self.peer.decline(incoming.id)

    async def _update(self, update: Json) -> None:
        match kind := update.get("sessionUpdate"):
            case "agent_message_chunk" | "agent_thought_chunk":
                chunk = msgspec.convert(update, wire.Chunk)
                await self.on_chunk(chunk, thought=kind == "agent_thought_chunk")
            case "tool_call" | "tool_call_update":
                news = msgspec.convert(update, wire.Tool)
                for event in self._tool_calls.updated(news):
                    await self.emit(event)
                await self.on_tool(news)
            case "usage_update":
                await self.on_gauge(msgspec.convert(update, wire.UsageUpdate))
            case _:
                await self.on_other_update(update)

    async def _show_form(self, request_id: int | str, form: wire.Form) -> None:
        if self.interrupted or not self.prompting:
            await self.peer.respond(request_id, {"action": "cancel"})
            return
        self._open_forms[str(request_id)] = request_id, form
        asked = Asked(
            id=str(request_id),
            summary=one_line(form.message),
            detail=form.message,
            questions=forms.questions(form.requested_schema),
            call_id=form.tool_call_id,
        )
        await self.emit(asked)

    async def _ask(self, request_id: int | str, request: wire.PermissionRequest) -> None:
        if self.interrupted or not self.prompting:
            await self.choose(request_id, request, allow=None)
            return
        asked_id = str(request_id)
        # Listed at once, so that an interrupt from here on withdraws it.
        self._open_requests[asked_id] = request_id, request
        tool = await self.before_asking(request.tool_call)
        self._tool_calls.asked(request.tool_call.tool_call_id, tool)
        allow = permissions.verdict(tool, self.launch, is_planning=self.is_planning)
        if (plan := await trio.to_thread.run_sync(self.plan_in, tool)) is not None:
            asked = plan_question(asked_id, plan, tool.tool_call_id)
        elif allow is None:
            asked = await trio.to_thread.run_sync(self.question, asked_id, tool)
        else:
            await self.answer(
                asked_id, Answer(allow, reason=_PLANNING if self.is_planning else None)
            )
            return
        if asked_id in self._open_requests:
            await self.emit(asked)


def _form_result(form: wire.Form, answer: Answer) -> Json:
    if not answer.allow:
        return {"action": "decline"}
    return {"action": "accept", "content": forms.content(form.requested_schema, answer)}


async def ignore(event: Event) -> None:
    """Discards the events of an agent that is never prompted."""


async def login_health(agent: wire.Agent, new_session: Callable[[], Awaitable[None]]) -> Health:
    """Starting a session is the only way to ask an agent whether it is logged in."""
    version = agent.agent_info.version if agent.agent_info else None
    try:
        await new_session()
    except OmniError as error:
        if error.problem.kind != "not_logged_in":
            raise
        return Health(version, logged_in=False, fix=error.problem.hint)
    return Health(version, logged_in=True)
