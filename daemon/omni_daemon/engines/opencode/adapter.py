"""opencode, through its own server."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import get_args

import trio

from omni_daemon.engines.base import (
    Adapted,
    Adapter,
    Emit,
    Engine,
    Environment,
    Handover,
    Health,
    Launch,
    Supplied,
    Target,
)
from omni_daemon.engines.opencode import database, errors, handover, paths, session_file, trust
from omni_daemon.engines.opencode.context import adapt
from omni_daemon.engines.opencode.engine import open_engine
from omni_daemon.engines.opencode.records import KIND
from omni_daemon.engines.scratch import Scratch
from omni_daemon.history.conversation import Conversation
from omni_daemon.system.processes import run_child
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message
from omni_protocol.settings import ThinkingLevel

# A guess that most models meet, until opencode has been asked.
_WINDOW = 100_000


class OpencodeAdapter(Adapter):
    kind = KIND
    default_command = ("opencode",)
    resume_newest = ("-c",)
    tested_version = errors.TESTED_VERSION
    install_hint = "Install it with `npm install -g opencode-ai`."
    thinking_levels = get_args(ThinkingLevel)
    """opencode says which of them a model has once it runs."""
    permission_modes = ("read-only", "plan", "ask", "edits", "all")
    redact_warning = (
        "opencode may have it in log/ and tool-output/ in ~/.local/share/opencode. After `omni "
        "open`, it may be in the rest of that folder and in ~/.local/state/opencode too."
    )

    def open(
        self, launch: Launch, scratch: Scratch, emit: Emit
    ) -> AbstractAsyncContextManager[Engine]:
        return open_engine(self.command(launch.config, launch.env), launch, scratch, emit)

    def window(self, model: str | None) -> int:
        return _WINDOW

    def can_run(self, model: str) -> bool:
        return "/" in model

    def adapt(self, context: Sequence[Message], target: Target) -> Adapted:
        return adapt(context, target.resolved_model or target.model)

    def settings_files(self, launch: Launch) -> Iterator[str]:
        return paths.settings_files(launch.env, launch.cwd)

    def supplied(self, launch: Launch) -> Iterator[Supplied]:
        return trust.supplied(launch.env, launch.cwd)

    async def health(self, launch: Launch) -> Health:
        """Only a request shows whether a provider takes its key."""
        command = [*self.command(launch.config, launch.env), "--version"]
        done = await run_child(command, "/", launch.env)
        if done.returncode:
            message = f"opencode exited with status {done.returncode}: {done.stderr}"
            raise OmniError("engine_died", message, self.install_hint)
        return Health(done.stdout.strip() or None)

    def read(self, path: Path) -> Conversation | None:
        return session_file.read(path)

    def session_files(self, env: Environment, cwd: str | None = None) -> Iterator[Path]:
        return session_file.session_files(env, cwd)

    def last_change(self, path: Path) -> float | None:
        if not session_file.is_in_database(path):
            return None
        return database.last_change(path.parent, path.name)

    def hand_over(self, launch: Launch, context: Sequence[Message]) -> Handover:
        command = self.command(launch.config, launch.env)
        return trio.run(handover.hand_over, command, launch, context)

    async def erase(self, handed: Path, launch: Launch | None) -> None:
        if session_file.is_in_database(handed):
            await trio.to_thread.run_sync(database.delete_session, handed.parent, handed.name)
