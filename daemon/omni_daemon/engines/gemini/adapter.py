"""Gemini CLI, through its ACP mode."""

import re
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import trio
from msgspec.structs import replace

from omni_daemon.attachments.limits import GEMINI, AttachmentLimits
from omni_daemon.engines.acp.client import ignore, login_health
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
from omni_daemon.engines.common import unmask
from omni_daemon.engines.common.rpc import open_peer
from omni_daemon.engines.gemini import (
    account,
    context,
    errors,
    extensions,
    holding,
    hooks,
    modes,
    paths,
    policies,
    settings,
    trust,
)
from omni_daemon.engines.gemini.context import adapt
from omni_daemon.engines.gemini.engine import TESTED_VERSION, GeminiEngine
from omni_daemon.engines.gemini.live_files import responses_path
from omni_daemon.engines.gemini.records import KIND
from omni_daemon.engines.gemini.writer import nests_media, session_lines
from omni_daemon.engines.scratch import Scratch, new_scratch, remove_all
from omni_daemon.history.conversation import Conversation, title_from
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message

# Gemini ends any system prompt with the user's global GEMINI.md, in one of these two ways.
_MEMORY = re.compile(r"\n(?:# Contextual Instructions \(|---\n\n<loaded_context>)")
_USAGE = re.compile(r"Unknown argument|--help\b")
_ALIASES = ("auto", "pro", "flash", "flash-lite")
_GEMMA_WINDOW = 256_000
# These mark a shell that Gemini opened. The daemon's children do not run in one.
_SHELL_MARKS = ("GEMINI_CLI_IN_SHELL", "GEMINI_CLI_NESTED_SESSION")


class GeminiAdapter(Adapter):
    kind = KIND
    default_command = ("gemini",)
    models = tuple(_ALIASES)
    resume_newest = ("--resume", "latest")
    tested_version = TESTED_VERSION
    install_hint = "Install it with `npm install -g @google/gemini-cli`."
    permission_modes = ("read-only", "plan", "ask", "edits", "all")
    reports_cut_replies = False
    redact_warning = "If you typed it in `omni open`, Gemini has it in ~/.gemini/tmp/*/logs.json."
    # No thinking levels: Gemini takes them only from the user's or the project's settings.

    @asynccontextmanager
    async def open(self, launch: Launch, scratch: Scratch, emit: Emit) -> AsyncIterator[Engine]:
        if launch.trusted and launch.tools and hooks.must_be_stopped(launch):
            # Only distrust stops hooks, and Gemini then leaves out the project's instructions.
            texts = filter(None, (*settings.project_instructions(launch), launch.system))
            launch = replace(launch, system="\n\n".join(texts))
        if launch.system:
            launch = await self._with_instructions(launch, scratch, emit)
        # Only this record has the thought signatures. With a Google login it would hide the
        # account's quota and the administrator's rules from Gemini.
        if not account.is_by_google_login(launch):
            flag, has_started = f"--record-responses={responses_path(scratch)}", False
            try:
                async with self._start(launch, scratch, emit, flag) as engine:
                    has_started = True
                    yield engine
                return
            except OmniError as error:
                # The flag is undocumented. A Gemini without it prints its usage and exits.
                if has_started or not _USAGE.search(error.problem.message):
                    raise
        async with self._start(launch, scratch, emit) as engine:
            yield engine

    @asynccontextmanager
    async def _start(
        self, launch: Launch, scratch: Scratch, emit: Emit, *flags: str
    ) -> AsyncIterator[GeminiEngine]:
        hooks.require_guards(launch)
        own_id = paths.new_session_id()
        command = self._command_line(launch, modes.at_start(launch))
        command += [*policies.flags(launch, may_plan=True), *holding.flags(launch, scratch)]
        command += ["--acp", "--session-id", own_id, *flags]
        launch = replace(launch, env=_environment(launch, scratch))
        async with open_peer(command, launch) as (peer, nursery):
            engine = GeminiEngine(peer, nursery, launch, emit, scratch, own_id)
            with engine.open_files:
                await engine.wait_until_ready()
                yield engine

    async def _with_instructions(self, launch: Launch, scratch: Scratch, emit: Emit) -> Launch:
        """Gemini's system prompt can only be replaced, so a first start writes it out."""
        path = scratch.folder / "system.md"
        exporting = replace(launch, env={**launch.env, "GEMINI_WRITE_SYSTEM_MD": str(path)})
        async with self._start(exporting, scratch, emit) as engine:
            await engine.initialize()
        if not path.exists():
            message = f"This version of {launch.name} cannot be given a system prompt."
            raise OmniError("unsupported", message, f"omni is tested with {TESTED_VERSION}.")
        own_prompt = _MEMORY.split(path.read_text("utf-8"))[0]
        await trio.Path(path).write_text(f"{own_prompt}\n\n{launch.system}", "utf-8")
        return replace(launch, env={**launch.env, "GEMINI_SYSTEM_MD": str(path)})

    def _command_line(self, launch: Launch, mode: str) -> list[str]:
        command = [*self.command(launch.config, launch.env), f"--approval-mode={mode}"]
        if launch.model:
            command.append(f"--model={launch.model}")
        if launch.permissions == "read-only" or not launch.tools:
            # No policy covers the programs that these start. No server is named omni-read-only.
            command += [
                f"--extensions={name}" for name in hooks.guarding_extensions(launch) or ["none"]
            ]
            allowed = unmask.SERVER if unmask.is_offered(launch) else "omni-read-only"
            command.append(f"--allowed-mcp-server-names={allowed}")
        return command

    def window(self, model: str | None) -> int:
        whole = _GEMMA_WINDOW if (model or "").startswith("gemma") else context.WINDOW
        return whole - context.OWN_PROMPT_TOKENS

    def can_run(self, model: str) -> bool:
        return model in _ALIASES or model.startswith(("gemini-", "auto-gemini-", "gemma-"))

    def adapt(self, context: Sequence[Message], target: Target) -> Adapted:
        return adapt(context)

    def attachment_limits(self, target: Target) -> AttachmentLimits:
        return GEMINI

    def remedy(self, problem: Problem, context: Sequence[Message], target: Target) -> Remedy | None:
        return errors.remedy(problem, context)

    async def health(self, launch: Launch) -> Health:
        launch = replace(launch, config=replace(launch.config, skip_tool_hooks=True))  # None runs.
        with tempfile.TemporaryDirectory() as root, new_scratch(Path(root)) as scratch:
            async with self._start(launch, scratch, ignore) as engine:
                return await login_health(await engine.initialize(), engine.check_login)

    def settings_files(self, launch: Launch) -> Iterator[str]:
        return paths.settings_files(launch.env, launch.cwd)

    def is_inert_until_loaded(self, launch: Launch) -> bool:
        """A system prompt needs a first start, and a change inside an extension goes unnoticed."""
        has_extensions = any(extensions.installed(launch.env))
        return not (launch.config.command or launch.system or has_extensions)

    def supplied(self, launch: Launch) -> Iterator[Supplied]:
        return trust.supplied(launch.env, launch.cwd)

    def trusts(self, env: Environment, folder: str) -> bool:
        return trust.trusts(env, folder)

    def require_guards(self, launch: Launch) -> None:
        hooks.require_guards(launch)

    def account(self, launch: Launch) -> str | None:
        return account.account(launch)

    def read(self, path: Path) -> Conversation | None:
        return paths.read(path)

    def session_files(self, env: Environment, cwd: str | None = None) -> Iterator[Path]:
        return paths.session_files(env, cwd)

    def hand_over(self, launch: Launch, context: Sequence[Message]) -> Handover:
        session_id = paths.new_session_id()
        mode = modes.PLAN if launch.permissions == "plan" else modes.at_start(launch)
        guards, resume = (
            policies.flags(launch, may_plan=mode == modes.PLAN),
            ["--resume", session_id],
        )
        command = [*self._command_line(launch, mode), *guards, *resume]
        if launch.permissions == "ask":  # The user's own `defaultApprovalMode` holds.
            command.remove(f"--approval-mode={mode}")
        folder = paths.project_folder(launch.env, launch.cwd)
        if variables := trust.variables(launch, folder / session_id):
            command = ["env", *map("=".join, variables.items()), *command]
        path = paths.handover_path(folder, session_id)
        nest = nests_media(settings.model(launch))
        lines = session_lines(
            session_id, context, nest_media=nest, preface=launch.system, title=title_from(context)
        )
        paths.write(path, lines)
        options = [] if is_model_known(launch, context) else [f"--model={launch.model}"]
        return Handover(command, path, resume, options)

    async def erase(self, handed: Path, launch: Launch | None) -> None:
        traces = paths.traces(handed.parents[1], paths.session_id_of(handed))
        await trio.to_thread.run_sync(remove_all, [handed, *traces])


def _environment(launch: Launch, scratch: Scratch) -> Environment:
    env, temporary = launch.env, scratch.folder / "tmp"
    temporary.mkdir(exist_ok=True)
    own = {name: value for name, value in env.items() if name not in _SHELL_MARKS}
    # Without this, a launcher process doubles the start-up time.
    own["GEMINI_CLI_NO_RELAUNCH"] = "true"
    # After a failed request, Gemini leaves the whole conversation in a report there.
    own["TMPDIR"] = str(temporary)
    if hooks.must_be_stopped(launch):
        own["GEMINI_RESTRICTED_MODE"] = "true"
    return own | account.variables(launch) | trust.variables(launch, scratch.folder)
