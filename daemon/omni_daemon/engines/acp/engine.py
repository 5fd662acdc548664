"""One running ACP agent of which nothing else is known."""

import re
from collections.abc import Sequence
from urllib.parse import quote

import msgspec
import trio
from msgspec.structs import replace

from omni_daemon.engines.acp import wire
from omni_daemon.engines.acp.client import Client
from omni_daemon.engines.acp.context import readable, transcript
from omni_daemon.engines.acp.reader import Reply
from omni_daemon.engines.base import Emit, Launch
from omni_daemon.engines.common.folder_settings import lookup
from omni_daemon.engines.common.permissions import denial_message
from omni_daemon.engines.common.planning import approval_message
from omni_daemon.engines.common.refusals import kind_of_refusal
from omni_daemon.engines.common.rpc import Peer
from omni_daemon.engines.common.todo_calls import todos_in
from omni_daemon.engines.events import (
    CommandRan,
    Delta,
    Ended,
    Noted,
    Planning,
    Printed,
    Said,
    Todos,
    Used,
)
from omni_daemon.system.process_tree import Tree, have_ended
from omni_daemon.system.processes import OWNER
from omni_protocol.acp import Json
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Attachment, Message, Part, Text
from omni_protocol.settings import Answer, Usage
from omni_protocol.views import Menu, Model

TAKES_NO_IMAGES = "takes no images."

_COMMAND = re.compile(r"\s*/[\w:-]+(\s|$)")
_THINKING_SYNONYMS = {"off": "none"}
_SHOWN_CHOICES = 12
_PLAN = "plan"
# ACP does not say what an agent remembers of a cancelled turn, and Gemini forgets all of it.
_REMEMBER_CANCELLED_TURNS = ("OpenCode",)
_COMMAND_END_SECONDS = 0.5
_EARLY_STOPS = {
    "max_tokens": "reached its limit of tokens",
    "max_turn_requests": "reached its limit of requests for one turn",
    "refusal": "refused to go on",
    "error": "failed, and did not say why",
}


class AcpEngine(Client):
    def __init__(self, peer: Peer, nursery: trio.Nursery, launch: Launch, emit: Emit) -> None:
        super().__init__(peer, nursery, launch, emit)
        self._options: list[wire.Option] = []
        self._modes = wire.Modes()
        self._working_mode: str | None = None
        """The agent's own mode when it does not plan."""
        self._edited_plan: str | None = None
        self._history: list[Text | Attachment] = []
        """The transcript, until a prompt has carried it."""
        self._reply = Reply(None)
        self._has_spoken = False
        self._banner: str | None = None
        self._gauge: wire.UsageUpdate | None = None
        self._cost_reported = 0.0
        self._reasons: list[str] = []
        self._owner = OWNER.get()
        self._held: list[Message] = []
        """The conversation so far, as the agent has been given it and has reported it."""

    async def initialize(self) -> wire.Agent:
        agent = await super().initialize()
        self._capabilities = agent.agent_capabilities
        name = agent.agent_info and agent.agent_info.name
        self._remembers_cancelled_turns = name in _REMEMBER_CANCELLED_TURNS
        return agent

    async def new_session(self) -> None:
        session = await self.request("session/new", self.place, wire.Session)
        self.session_id, self._options = session.session_id, session.config_options or []
        self._modes = session.modes or wire.Modes()
        current = self._option("mode").current_value or self._modes.current_mode_id
        others = (mode for mode in (current, *self._offered_modes()) if mode != _PLAN)
        self._working_mode, self.is_planning = next(others, None), current == _PLAN
        # pi-acp sends this as if the model had said it, which would hide a turn with no reply.
        self._banner = lookup(session.meta, "piAcp", "startupInfo")

    async def apply_settings(self) -> None:
        # The model comes first, since it decides which thinking levels there are.
        if model := self.launch.model:
            if model not in (offered := self._offered("model")):
                message = f"{self.launch.name} has no model {model}. {_listing(offered)}"
                raise OmniError("unknown_model", message)
            await self._set("model", model)
        if level := self.launch.thinking:
            offered = self._offered("thought_level")
            names = (level, _THINKING_SYNONYMS.get(level))
            if not (value := next((each for each in offered if each in names), None)):
                message = f"{self.launch.name} has no thinking level {level}. {_listing(offered)}"
                raise OmniError("unsupported", message, "Choose another level or model.")
            await self._set("thought_level", value)
        if self.is_planning and not self.launch.resumes_planning:
            await self._end_planning()

    def _offered_modes(self) -> list[str]:
        return self._offered("mode") or [mode.id for mode in self._modes.available_modes]

    async def _end_planning(self) -> None:
        if (mode := self._working_mode) is None:
            raise OmniError("unsupported", f"{self.launch.name} offers no mode but plan.")
        if self._offered("mode"):
            await self._set("mode", mode)
        else:
            params = {"sessionId": self.session_id, "modeId": mode}
            await self.request("session/set_mode", params, object)
        await self.set_planning(False)

    async def menu(self) -> Menu:
        models = (
            Model(name=name, title=choice.name, description=choice.description or "")
            for name, choice in self._option("model").choices.items()
        )
        return Menu(commands=tuple(await self.commands()), models=tuple(models))

    def _option(self, category: str) -> wire.Option:
        found = (option for option in self._options if option.category == category)
        return next(found, wire.Option(category))

    def _offered(self, category: str) -> list[str]:
        return list(self._option(category).choices)

    async def _set(self, category: str, value: str) -> None:
        params = {"sessionId": self.session_id, "configId": self._option(category).id}
        answer = await self.request(
            "session/set_config_option", params | {"value": value}, wire.Session
        )
        self._options = answer.config_options or self._options

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        self._held = list(context)
        await self.emit(Planning(self.is_planning))
        if context:
            self._history = await trio.to_thread.run_sync(transcript, context)

    async def reload(self, context: Sequence[Message]) -> bool:
        """An agent cannot be given a history, so it is kept only if it has this one already."""
        return list(context) == readable(self._held)

    async def configure(self, launch: Launch) -> bool:
        """omni itself enforces the permission mode. Only a new session has the agent's defaults."""
        old = self.launch
        if (old.model and not launch.model) or (old.thinking and not launch.thinking):
            return False
        if not await self.set_mode(launch):
            return False
        if (old.model, old.thinking) != (launch.model, launch.thinking):
            try:
                await self.apply_settings()
            except OmniError:
                return False
        return True

    async def set_mode(self, launch: Launch) -> bool:
        try:
            if self.is_planning and not launch.resumes_planning:
                await self._end_planning()
        except OmniError:
            return False
        self.launch = replace(launch, env=self.launch.env)
        return True

    def plan_in(self, tool: wire.Tool) -> str | None:
        if not (self.is_planning and tool.kind == "switch_mode"):
            return None
        plan = lookup(tool.raw_input, "plan")
        return plan if isinstance(plan, str) else tool.text or tool.title or ""

    async def answer(self, asked_id: str, answer: Answer) -> None:
        if answer.allow and answer.plan:
            # ACP's approval carries no text, so the agent is refused and then given the new plan.
            self._edited_plan = answer.plan
            answer = Answer(allow=False, permissions=answer.permissions)
        elif answer.allow and answer.permissions and self.is_planning:
            await self.set_planning(False)
        await super().answer(asked_id, answer)

    async def refuse(
        self, request_id: int | str, request: wire.PermissionRequest, reason: str
    ) -> None:
        self._reasons.append(reason)
        await self.choose(request_id, request, allow=False)

    async def run_turn(self, prompt: Message) -> Ended:
        """Runs one turn.

        ACP's rejection carries no text, so a reason is sent as a further prompt.
        """
        before = await Tree.of(self._owner) if self._remembers_cancelled_turns else None
        self._reasons.clear()
        self._edited_plan = None
        ended = await self._exchange(prompt)
        if not (ended.problem or self._has_spoken or self.interrupted or _is_command(prompt)):
            # Some agents end a turn as usual when their provider has refused it.
            message = f"{self.launch.name} ended the turn with no reply, and did not say why."
            hint = "Run the agent's own program, to see whether its login and model work."
            return Ended(Problem("provider", message, hint))
        while not (ended.problem or self.interrupted) and (words := await self._next_words()):
            await self.emit(Said(words))
            ended = await self._exchange(words)
        # A reply or a call shows that the agent had taken the prompt before it was cancelled.
        if self.interrupted and self._has_spoken and before and before.processes:
            started = (await Tree.of(self._owner)).processes - before.processes
            return replace(ended, sound=await have_ended(started, _COMMAND_END_SECONDS))
        return ended

    async def _next_words(self) -> Message | None:
        plan, self._edited_plan = self._edited_plan, None
        reasons, self._reasons = self._reasons, []
        if plan:
            await self._end_planning()
            return approval_message(plan)
        return denial_message("\n".join(reasons)) if reasons else None

    async def _exchange(self, prompt: Message) -> Ended:
        self._reply, self._has_spoken = Reply(self._option("model").current_value), False
        is_command = _is_command(prompt)
        if not is_command:
            self._held.append(prompt)
        if is_command:
            await self.emit(CommandRan())
            if self._history:
                message = (
                    f"{self.launch.name} has yet to get the history, which a command cannot carry."
                )
                raise OmniError("conflict", message, "Send an ordinary message first.")
        elif prompt.text.lstrip().startswith("/") and not self._history:
            prompt = wire.as_plain_text(prompt)
        blocks = [self._block(part) for part in (*self._history, *prompt.parts)]
        if self._history:
            self._history = []
            await self.emit(Noted(f"{self.launch.name} got the history as a transcript."))
        try:
            outcome = await self.prompt(blocks)
        except OmniError as error:
            await self._report(over=True)
            if any(block["type"] == "image" for block in blocks):
                # The agent takes images, but its model may not.
                kind = kind_of_refusal(error.problem.message, None)
                if kind == "attachment_refused":
                    error.problem = replace(error.problem, kind=kind)
            raise
        await self._report(over=True)
        await self._report_usage(outcome)
        if why := _EARLY_STOPS.get(outcome.stop_reason):
            return Ended(Problem("provider", f"{self.launch.name} {why}."))
        if is_command and not self._has_spoken:
            await self.emit(
                Noted(f"{self.launch.name} gave no answer. It may not know the command.")
            )
        return Ended()

    def _block(self, part: Part) -> Json:
        """A refusal has the attachment taken out of the context, so that `omni context` is true."""
        takes = self._capabilities.prompt_capabilities
        is_image = isinstance(part, Attachment) and part.media_type.startswith("image/")
        if is_image and not takes.image:
            raise OmniError("attachment_refused", f"{self.launch.name} {TAKES_NO_IMAGES}")
        if is_image or not isinstance(part, Attachment):
            return wire.blocks([part])[0]
        if not takes.embedded_context:
            message = f"{self.launch.name} takes no {part.media_type} attachments."
            raise OmniError("attachment_refused", message)
        uri = f"attachment:///{quote(part.name or 'file')}"
        resource = {"uri": uri, "mimeType": part.media_type, "blob": part.data}
        return {"type": "resource", "resource": resource}

    async def _report(self, over: bool = False) -> None:
        for message in self._reply.ready(over):
            self._has_spoken = True
            self._held.append(message)
            await self.emit(Said(message))

    async def _report_usage(self, outcome: wire.Outcome) -> None:
        gauge, tokens, cost = self._gauge, outcome.usage, None
        if gauge and gauge.cost and gauge.cost.currency == "USD":
            cost, self._cost_reported = gauge.cost.amount - self._cost_reported, gauge.cost.amount
        output = tokens.output_tokens + (tokens.thought_tokens or 0) if tokens else 0
        # Agents differ on whether input includes cached tokens, but not on the total.
        given = max(tokens.input_tokens, tokens.total_tokens - output) if tokens else 0
        if gauge or tokens:
            used, size = (gauge.used or None, gauge.size) if gauge else (None, None)
            await self.emit(Used(Usage(given, output, cost), used, size))

    async def on_chunk(self, chunk: wire.Chunk, thought: bool) -> None:
        if chunk.content.text not in ("", self._banner):
            delta = Delta("thinking" if thought else "text", chunk.content.text)
            self._reply.add_delta(delta)
            await self.emit(delta)

    async def on_tool(self, news: wire.Tool) -> None:
        self._reply.add_tool(news)
        await self._report()
        if output := self._reply.output_so_far(news.tool_call_id):
            await self.emit(Printed(news.tool_call_id, output, replaces=True))

    async def on_other_update(self, update: Json) -> None:
        match update:
            case {"sessionUpdate": "plan", "entries": entries}:
                await self.emit(Todos(todos_in(entries, "content")))
            case {"sessionUpdate": "current_mode_update", "currentModeId": mode}:
                await self._on_mode(mode)
            case {"sessionUpdate": "config_option_update", "configOptions": options}:
                self._options = msgspec.convert(options, list[wire.Option])
                await self._on_mode(self._option("mode").current_value)

    async def _on_mode(self, mode: str | None) -> None:
        if mode:
            await self.set_planning(mode == _PLAN)

    async def on_gauge(self, gauge: wire.UsageUpdate) -> None:
        self._gauge = gauge

    async def before_asking(self, tool: wire.Tool) -> wire.Tool:
        tool = self._reply.add_request(tool)
        await self._report()
        return tool


def _is_command(prompt: Message) -> bool:
    return bool(_COMMAND.match(prompt.text)) and not prompt.literal


def _listing(offered: list[str]) -> str:
    more = ", and more" if len(offered) > _SHOWN_CHOICES else ""
    return f"It offers {', '.join(offered[:_SHOWN_CHOICES]) or 'no choice'}{more}."
