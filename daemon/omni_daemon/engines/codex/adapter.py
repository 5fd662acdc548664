"""OpenAI's Codex, through `codex app-server`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import trio

from omni_daemon.attachments.limits import OPENAI, AttachmentLimits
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
from omni_daemon.engines.codex import databases, errors, hooks, paths, session_file, trust, writer
from omni_daemon.engines.codex.client import Server, open_server
from omni_daemon.engines.codex.context import adapt
from omni_daemon.engines.codex.launching import open_engine
from omni_daemon.engines.codex.records import KIND
from omni_daemon.engines.codex.settings import UserSetup, options
from omni_daemon.engines.scratch import Scratch
from omni_daemon.history.conversation import Conversation
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message

# Codex gives most models 258,400 tokens, of which its own prompt and tools take about 11,000.
_WINDOW = 245_000
_UUID_LENGTH = 36
# With a provider of the user's own, Codex runs models of any other name.
_OTHER_VENDORS = re.compile(r"claude|opus|sonnet|haiku|gemini")
_OPENAI_MODEL = re.compile(r"gpt-\d|o\d\b|codex-")


class CodexAdapter(Adapter):
    kind = KIND
    default_command = ("codex",)
    tested_version = errors.TESTED_VERSION
    install_hint = errors.INSTALL
    thinking_levels = ("low", "medium", "high", "xhigh", "max")
    permission_modes = ("read-only", "plan", "ask", "edits", "auto", "all")
    resume_newest = ("resume", "--last")
    redact_warning = (
        "After `omni open` or a turn under omni 0.1, Codex may have it in "
        "~/.codex/logs_2.sqlite and ~/.codex/history.jsonl."
    )

    def open(
        self, launch: Launch, scratch: Scratch, emit: Emit
    ) -> AbstractAsyncContextManager[Engine]:
        return open_engine(self.command(launch.config, launch.env), launch, scratch, emit)

    def window(self, model: str | None) -> int:
        return _WINDOW

    def can_run(self, model: str) -> bool:
        return not _OTHER_VENDORS.match(model)

    def knows(self, model: str) -> bool:
        return bool(_OPENAI_MODEL.match(model))

    def attachment_limits(self, target: Target) -> AttachmentLimits:
        return OPENAI

    def adapt(self, context: Sequence[Message], target: Target) -> Adapted:
        return adapt(context, target.resolved_model or target.model)

    async def health(self, launch: Launch) -> Health:
        # With the user's own databases, Codex would first wait for its index of all their sessions.
        with TemporaryDirectory(prefix="omni-codex-", ignore_cleanup_errors=True) as temporary:
            databases.prepare(launch.env, folder := Path(temporary, databases.FOLDER))
            own = options({"sqlite_home": str(folder)})
            command = [*self.command(launch.config, launch.env), *own]
            async with open_server(command, launch) as server:
                settings = await server.settings(launch.cwd)
                logged_in = await server.logged_in()
        provider = (settings.get("model_providers") or {}).get(settings.get("model_provider"), {})
        if (variable := provider.get("env_key")) and not launch.env.get(variable):
            return Health(
                server.version,
                logged_in=False,
                fix=f"Set {variable}, which Codex's provider needs.",
            )
        return Health(server.version, logged_in, errors.LOG_IN if logged_in is False else None)

    def settings_files(self, launch: Launch) -> Iterator[str] | None:
        if paths.may_use_keyring(launch.env):
            return None
        return paths.settings_files(launch.env, launch.cwd)

    def is_inert_until_loaded(self, launch: Launch) -> bool:
        return launch.config.command is None  # A wrapper may do anything.

    def supplied(self, launch: Launch) -> Iterator[Supplied]:
        return trust.supplied(launch.env, launch.cwd)

    def trusts(self, env: Environment, folder: str) -> bool:
        return trust.trusts(env, folder)

    def require_guards(self, launch: Launch) -> None:
        hooks.require_own_guards(launch)

    def account(self, launch: Launch) -> str | None:
        """Codex takes an exported key only for a provider that names its variable."""
        if launch.config.command and len(launch.config.command) > 1:
            return None  # Its arguments may choose another provider.
        name = str(paths.own_setting(launch.env, "model_provider") or "openai")
        provider = partial(paths.own_setting, launch.env, "model_providers", name)
        if str(variable := provider("env_key") or "").isidentifier():
            return f"the API key in {variable}"
        if name == "openai" or provider("requires_openai_auth"):
            return "your Codex login, which `codex login status` names"
        return f"your account with Codex's provider {name}"

    def read(self, path: Path) -> Conversation | None:
        return session_file.read(path)

    def session_files(self, env: Environment, cwd: str | None = None) -> Iterator[Path]:
        return paths.session_files(env, cwd)

    def hand_over(self, launch: Launch, context: Sequence[Message]) -> Handover:
        return trio.run(_hand_over, self.command(launch.config, launch.env), launch, context)

    async def erase(self, handed: Path, launch: Launch | None) -> None:
        thread = handed.stem[-_UUID_LENGTH:]
        if launch:
            # Only Codex can take the thread out of its databases.
            with suppress(OmniError):
                async with open_server(self.command(launch.config, launch.env), launch) as server:
                    await server.call("thread/delete", threadId=thread)
        await trio.to_thread.run_sync(paths.remove_thread, handed, thread)


async def _hand_over(codex: list[str], launch: Launch, context: Sequence[Message]) -> Handover:
    async with open_server(codex, launch) as server:
        own = await server.own(launch)
        handover = writer.hand_over(codex, launch, context, own)
        if launch.model and launch.model != await _default_model(server, own):
            handover.options = [f"--model={launch.model}"]
        # The picker and `resume --last` know only Codex's index, to which this adds the thread.
        with suppress(OmniError):
            await server.call("thread/read", threadId=handover.file.stem[-_UUID_LENGTH:])
        return handover


async def _default_model(server: Server, own: UserSetup) -> str | None:
    if configured := own.settings.get("model"):
        return str(configured)
    return next((name for name, each in (await server.models()).items() if each["isDefault"]), None)
