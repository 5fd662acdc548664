"""One running ACP agent of which nothing else is known."""

import re
from collections.abc import Sequence
from urllib.parse import quote

import trio
from msgspec.structs import replace

from omni_daemon.engines.acp import wire
from omni_daemon.engines.acp.client import Client
from omni_daemon.engines.acp.context import readable, transcript
from omni_daemon.engines.acp.reader import Reply
from omni_daemon.engines.base import Emit, Launch
from omni_daemon.engines.common.folder_settings import lookup
from omni_daemon.engines.common.permissions import denial_message
from omni_daemon.engines.common.rpc import Peer
from omni_daemon.engines.events import CommandRan, Delta, Ended, Noted, Said, Used
from omni_daemon.system.process_tree import Tree, have_ended
from omni_daemon.system.processes import OWNER
from omni_protocol.acp import Json
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Attachment, Message, Part, Text
from omni_protocol.settings import Usage

_COMMAND = re.compile(r"\s*/[\w:-]+(\s|$)")
_THINKING_SYNONYMS = {"off": "none"}
_SHOWN_CHOICES = 12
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

    def _option(self, category: str) -> wire.Option:
        found = (option for option in self._options if option.category == category)
        return next(found, wire.Option(category))

    def _offered(self, category: str) -> list[str]:
        return self._option(category).values

    async def _set(self, category: str, value: str) -> None:
        params = {"sessionId": self.session_id, "configId": self._option(category).id}
        answer = await self.request(
            "session/set_config_option", params | {"value": value}, wire.Session
        )
        self._options = answer.config_options or self._options

    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        self._held = list(context)
        if context:
            with_images = self._capabilities.prompt_capabilities.image
            self._history = await trio.to_thread.run_sync(transcript, context, with_images)

    async def reload(self, context: Sequence[Message]) -> bool:
        """An agent cannot be given a history, so it is kept only if it has this one already."""
        return list(context) == readable(self._held)

    async def configure(self, launch: Launch) -> bool:
        """omni itself enforces the permission mode. Only a new session has the agent's defaults."""
        old, self.launch = self.launch, replace(launch, env=self.launch.env)
        if (old.model and not launch.model) or (old.thinking and not launch.thinking):
            return False
        if (old.model, old.thinking) != (launch.model, launch.thinking):
            try:
                await self.apply_settings()
            except OmniError:
                return False
        return True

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
        ended = await self._exchange(prompt)
        if not (ended.problem or self._has_spoken or self.interrupted or _is_command(prompt)):
            # Some agents end a turn as usual when their provider has refused it.
            message = f"{self.launch.name} ended the turn with no reply, and did not say why."
            hint = "Run the agent's own program, to see whether its login and model work."
            return Ended(Problem("provider", message, hint))
        while self._reasons and not (ended.problem or self.interrupted):
            words = denial_message("\n".join(self._reasons))
            self._reasons.clear()
            await self.emit(Said(words))
            ended = await self._exchange(words)
        # A reply or a call shows that the agent had taken the prompt before it was cancelled.
        if self.interrupted and self._has_spoken and before and before.processes:
            started = (await Tree.of(self._owner)).processes - before.processes
            return replace(ended, sound=await have_ended(started, _COMMAND_END_SECONDS))
        return ended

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
        except OmniError:
            await self._report(over=True)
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
        takes = self._capabilities.prompt_capabilities
        if not isinstance(part, Attachment) or (takes.image and part.media_type[:6] == "image/"):
            return wire.blocks([part])[0]
        if not takes.embedded_context:
            message = f"{self.launch.name} takes no {part.media_type} attachments."
            raise OmniError("unsupported", message, "Your next message goes on without it.")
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
