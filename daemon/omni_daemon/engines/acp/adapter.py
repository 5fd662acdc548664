"""Any agent that speaks ACP, with its command in the configuration."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import get_args

import trio
from msgspec.structs import replace

from omni_daemon.attachments.limits import AttachmentLimits
from omni_daemon.engines.acp import trust
from omni_daemon.engines.acp.client import ignore, login_health
from omni_daemon.engines.acp.context import readable
from omni_daemon.engines.acp.engine import TAKES_NO_IMAGES, AcpEngine
from omni_daemon.engines.acp.reader import KIND
from omni_daemon.engines.base import (
    Adapted,
    Adapter,
    Emit,
    Engine,
    Health,
    Launch,
    Remedy,
    Supplied,
    Target,
)
from omni_daemon.engines.common.rpc import Peer, open_peer
from omni_daemon.engines.opencode.password import password_variables
from omni_daemon.engines.scratch import Scratch
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message
from omni_protocol.settings import ThinkingLevel

# A guess that most models meet. `context_tokens` in the configuration replaces it.
_WINDOW = 100_000
_NO_IMAGES = Remedy("no-images", "this agent gets no images")

_NOTE = (
    "This agent keeps its own history, and may shorten it unannounced. Whenever it is started "
    "afresh, it gets these messages as a transcript in front of the next prompt."
)


class AcpAdapter(Adapter):
    kind = KIND
    thinking_levels = get_args(ThinkingLevel)
    """The agent says which of them it has once it runs."""
    # Neither read-only nor plan: an agent need not ask before it writes, even in its own plan mode.
    permission_modes = ("ask", "edits", "all")
    takes_system_prompt = False
    takes_history = False
    redact_warning = "An ACP agent keeps its own record of each session."

    @asynccontextmanager
    async def open(self, launch: Launch, scratch: Scratch, emit: Emit) -> AsyncIterator[Engine]:
        async with self._start(launch) as (peer, nursery):
            engine = AcpEngine(peer, nursery, launch, emit)
            await engine.initialize()
            await engine.new_session()
            await engine.apply_settings()
            yield engine

    def _start(self, launch: Launch) -> AbstractAsyncContextManager[tuple[Peer, trio.Nursery]]:
        if command := self.command(launch.config, launch.env):
            # Any command may lead to opencode, which listens on a port in its ACP mode too.
            return open_peer(command, replace(launch, env={**launch.env, **password_variables()}))
        hint = f'Add one under [engines.{launch.name}], such as command = ["qwen", "--acp"].'
        raise OmniError("config", f"The engine {launch.name} has no `command`.", hint)

    def window(self, model: str | None) -> int:
        return _WINDOW

    def adapt(self, context: Sequence[Message], target: Target) -> Adapted:
        return Adapted(readable(context), [_NOTE] if context else [])

    def attachment_limits(self, target: Target) -> AttachmentLimits:
        is_blind = _NO_IMAGES.name in target.repairs
        return AttachmentLimits(image_types=()) if is_blind else AttachmentLimits()

    def remedy(self, problem: Problem, context: Sequence[Message], target: Target) -> Remedy | None:
        return _NO_IMAGES if problem.message.endswith(TAKES_NO_IMAGES) else None

    def obeys_mock_model(self, command: Sequence[str]) -> bool:
        """An unknown agent may find a login of its own, so only opencode counts."""
        return [Path(command[0]).name, *command[1:]] == ["opencode", "acp"]

    def supplied(self, launch: Launch) -> Iterator[Supplied]:
        return trust.supplied(launch)

    async def health(self, launch: Launch) -> Health:
        if not launch.trusted and any(self.supplied(launch)):
            # An agent may run a folder's hooks as it starts, so it is asked somewhere else.
            launch = replace(launch, cwd="/")
        async with self._start(launch) as (peer, nursery):
            engine = AcpEngine(peer, nursery, launch, ignore)
            health = await login_health(await engine.initialize(), engine.new_session)
        # Many agents start a session without a login, and fail only at the prompt.
        return replace(health, logged_in=None) if health.logged_in else health
