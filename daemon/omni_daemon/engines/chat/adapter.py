"""Any server that speaks OpenAI's chat completions. It is no program, and has no tools."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import trio

from omni_daemon.attachments.limits import AttachmentLimits
from omni_daemon.engines.base import Adapted, Adapter, Emit, Engine, Health, Launch, Remedy, Target
from omni_daemon.engines.chat.context import NO_IMAGES, adapted, remedy
from omni_daemon.engines.chat.engine import ChatEngine
from omni_daemon.engines.chat.errors import refuses_all_images, refuses_system
from omni_daemon.engines.scratch import Scratch
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message

if TYPE_CHECKING:
    from omni_daemon.engines.chat.client import Server

# What the agents call their models. Routers put the vendor first, as in "anthropic/claude-...".
_AGENT_MODEL = re.compile(r"(claude|gemini|auto|default|opus|sonnet|haiku)\b|gpt-.*codex")
# These take a PDF as a file. Any other server gets its text.
_TAKES_PDFS = re.compile(r"\s*https://(api\.openai\.com|openrouter\.ai)/", re.IGNORECASE)


def _server(launch: Launch) -> "Server":
    """Must run in a thread, since importing httpx2 and loading certificates block the loop."""
    from omni_daemon.engines.chat.client import Server

    return Server(launch)


class ChatAdapter(Adapter):
    kind = "chat"
    thinking_levels = ("off", "low", "medium", "high", "xhigh", "max")

    @asynccontextmanager
    async def open(self, launch: Launch, scratch: Scratch, emit: Emit) -> AsyncIterator[Engine]:
        server = await trio.to_thread.run_sync(_server, launch)
        async with server.client, trio.open_nursery() as nursery:
            yield ChatEngine(launch, server, nursery, emit)
            nursery.cancel_scope.cancel()

    def window(self, model: str | None) -> int:
        # This is for a server that does not tell, such as OpenAI's.
        return 120_000

    def can_run(self, model: str) -> bool:
        return not _AGENT_MODEL.match(model)

    def attachment_limits(self, target: Target) -> AttachmentLimits:
        if NO_IMAGES in target.repairs:
            return AttachmentLimits(image_types=())
        if _TAKES_PDFS.match(target.config.base_url or ""):
            return AttachmentLimits(pdf_pages=100, shows_figures=True)
        return AttachmentLimits()

    def adapt(self, context: Sequence[Message], target: Target) -> Adapted:
        return adapted(context, target.repairs)

    def remedy(self, problem: Problem, context: Sequence[Message], target: Target) -> Remedy | None:
        if problem.kind == "attachment_refused" and refuses_all_images(problem.message):
            return Remedy(NO_IMAGES, "this model gets no images")
        if problem.kind != "shape_refused":
            return None
        return remedy(context, target.repairs, refuses_system(problem.message))

    def account(self, launch: Launch) -> str | None:
        variable = launch.config.api_key_env or ""
        # Anything but a variable's name may be the key itself.
        is_set = variable.isidentifier() and variable in launch.env
        return f"the API key in {variable}" if is_set else None

    async def health(self, launch: Launch) -> Health:
        try:
            server = await trio.to_thread.run_sync(_server, launch)
            async with server.client:
                await server.check()
        except OmniError as error:
            problem = error.problem
            if problem.kind == "config" and not (launch.config.base_url and launch.model):
                raise
            logged_in = False if problem.kind == "not_logged_in" else None
            return Health(logged_in=logged_in, fix=f"{problem.message} {problem.hint or ''}")
        # Some servers list their models to anyone, so an answer does not prove the key.
        return Health(logged_in=None if launch.config.api_key_env else True)
