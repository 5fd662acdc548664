"""pi, through its RPC mode."""

import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import get_args

import trio

from omni_daemon.attachments.limits import AttachmentLimits
from omni_daemon.engines.base import (
    Adapted,
    Adapter,
    Emit,
    Engine,
    Environment,
    Handover,
    Health,
    Launch,
    Remedy,
    Supplied,
    Target,
    is_model_known,
)
from omni_daemon.engines.pi import alternation, errors, paths, session_file, settings, trust, writer
from omni_daemon.engines.pi.context import IMAGE_TYPES, adapt
from omni_daemon.engines.pi.engine import PiEngine
from omni_daemon.engines.pi.records import KIND
from omni_daemon.engines.scratch import Scratch, remove_all
from omni_daemon.history.conversation import Conversation
from omni_daemon.system.processes import run_child, sole_cause
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message
from omni_protocol.settings import ThinkingLevel

# pi gives a model this window unless it knows better. The true one is asked before each prompt.
_DEFAULT_WINDOW = 128_000
_OWN_PROMPT_TOKENS = 20_000


class PiAdapter(Adapter):
    kind = KIND
    default_command = ("pi",)
    resume_newest = ("-c",)
    tested_version = "1.11.0"
    install_hint = "Install it with `npm install -g @earendil-works/pi-coding-agent`."
    thinking_levels = get_args(ThinkingLevel)
    """pi takes the nearest level that the model has."""
    redact_warning = "If you used /fork or /new in `omni open`, pi has it in ~/.pi/agent/sessions."

    @asynccontextmanager
    async def open(self, launch: Launch, scratch: Scratch, emit: Emit) -> AsyncIterator[Engine]:
        command = self.command(launch.config, launch.env)
        try:
            async with trio.open_nursery() as tasks:
                yield PiEngine(command, launch, scratch, emit, tasks)
                tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            raise sole_cause(group) from None

    def window(self, model: str | None) -> int:
        return _DEFAULT_WINDOW - _OWN_PROMPT_TOKENS

    def can_run(self, model: str) -> bool:
        """A name without its provider may lead to one that the user has not chosen."""
        return "/" in model

    def adapt(self, context: Sequence[Message], target: Target) -> Adapted:
        adapted = adapt(context, target.resolved_model)
        if alternation.REMEDY.name in target.repairs:
            adapted.messages = list(alternation.in_turns(adapted.messages))
        return adapted

    def remedy(self, problem: Problem, context: Sequence[Message], target: Target) -> Remedy | None:
        is_untried = alternation.REMEDY.name not in target.repairs
        return alternation.REMEDY if problem.kind == "shape_refused" and is_untried else None

    def attachment_limits(self, target: Target) -> AttachmentLimits:
        return AttachmentLimits(image_types=IMAGE_TYPES)

    def settings_files(self, launch: Launch) -> Iterator[str]:
        return paths.settings_files(launch.env, launch.cwd)

    def supplied(self, launch: Launch) -> Iterator[Supplied]:
        return trust.supplied(launch)

    def trusts(self, env: Environment, folder: str) -> bool:
        return trust.trusts(env, folder)

    async def health(self, launch: Launch) -> Health:
        command = [*self.command(launch.config, launch.env), "--offline", "--no-approve"]
        version = await run_child([*command, "--version"], launch.cwd, launch.env)
        if version.returncode:
            failure = Problem("engine_died", version.stderr or "It failed.", self.install_hint)
            raise OmniError.of(errors.of_start(failure))
        models = await run_child([*command, "--no-mcp", "--list-models"], launch.cwd, launch.env)
        if errors.NO_MODELS in models.stdout + models.stderr:
            return Health(version.stdout.strip(), logged_in=False, fix=errors.LOG_IN)
        return Health(version.stdout.strip(), logged_in=None if models.returncode else True)

    def read(self, path: Path) -> Conversation | None:
        return session_file.read(path)

    def session_files(self, env: Environment, cwd: str | None = None) -> Iterator[Path]:
        return paths.session_files(env, cwd)

    def hand_over(self, launch: Launch, context: Sequence[Message]) -> Handover:
        command, session_id = self.command(launch.config, launch.env), str(uuid.uuid4())
        path = paths.new_session_path(launch.env, launch.cwd, session_id)
        writer.write_session(path, session_id, launch.cwd, context)
        guard = () if launch.permissions == "all" else settings.EXTENSION
        model = [] if is_model_known(launch, context) else ["--model", str(launch.model)]
        resume, options = ["--session", session_id], [*model, *settings.system_flags(launch, path)]
        return Handover([*command, *guard, *settings.flags(launch, path)], path, resume, options)

    async def erase(self, handed: Path, launch: Launch | None) -> None:
        remove_all((handed, settings.system_file(handed)))
