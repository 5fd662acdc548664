"""Gemini CLI, through its ACP mode."""

import re
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import trio
from msgspec.structs import replace

from omni_daemon.conversation import Conversation
from omni_daemon.engines import guards
from omni_daemon.engines.acp.client import ignore, login_health
from omni_daemon.engines.acp.wire import Agent
from omni_daemon.engines.base import (
    Adapted,
    Adapter,
    Emit,
    Engine,
    Environment,
    Handover,
    Health,
    Launch,
)
from omni_daemon.engines.gemini import files, history
from omni_daemon.engines.gemini.engine import TESTED_VERSION, GeminiEngine
from omni_daemon.engines.gemini.records import KIND
from omni_daemon.engines.peer import open_peer
from omni_daemon.engines.places import first_with
from omni_daemon.engines.scratch import Scratch, new_scratch, remove_all
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message

SYSTEM_POLICIES = Path("/etc/gemini-cli/policies")

_READ_ONLY_POLICY = Path(__file__).with_name("read_only.toml")
# Gemini ends any system prompt with the user's global GEMINI.md, in one of these two ways.
_MEMORY = re.compile(r"\n(?:# Contextual Instructions \(|---\n\n<loaded_context>)")
_STARTS_PROGRAMS = rb'"(mcpServers|hooks|\w+Command)"'
_TOOL_HOOKS = rb'"(Before|After)Tool"(?!\s*:\s*\[\s*\])'
_ALIASES = ("auto", "pro", "flash", "flash-lite")
_GEMMA_WINDOW = 256_000
_OWN_PROMPT_TOKENS = 40_000
# These mark a shell that Gemini opened. The daemon's children do not run in one.
_SHELL_MARKS = ("GEMINI_CLI_IN_SHELL", "GEMINI_CLI_NESTED_SESSION")


class GeminiAdapter(Adapter):
    kind = KIND
    default_command = ("gemini",)
    models = tuple(_ALIASES)
    tested_version = TESTED_VERSION
    install_hint = "Install it with `npm install -g @google/gemini-cli`."
    # No thinking levels: Gemini takes them only from the user's or the project's settings.

    @asynccontextmanager
    async def open(self, launch: Launch, scratch: Scratch, emit: Emit) -> AsyncIterator[Engine]:
        if launch.system:
            launch = await self._with_instructions(launch, scratch, emit)
        async with self._start(launch, scratch, emit) as (engine, _):
            yield engine

    @asynccontextmanager
    async def _start(
        self, launch: Launch, scratch: Scratch, emit: Emit
    ) -> AsyncIterator[tuple[GeminiEngine, Agent]]:
        _require_no_tool_hooks(launch)
        # The process files an empty session of its own, which this id lets us remove.
        own_id = files.new_session_id()
        command = [*self._command_line(launch), "--acp", "--session-id", own_id]
        launch = replace(launch, env=_environment(launch, scratch))
        async with open_peer(command, launch) as (peer, nursery):
            engine = GeminiEngine(peer, nursery, launch, emit, scratch)
            with engine.open_files:
                agent = await engine.initialize()
                await engine.discard(own_id)
                yield engine, agent

    async def _with_instructions(self, launch: Launch, scratch: Scratch, emit: Emit) -> Launch:
        """Gemini's system prompt can only be replaced, so a first start writes it out."""
        path = scratch.folder / "system.md"
        exporting = replace(launch, env={**launch.env, "GEMINI_WRITE_SYSTEM_MD": str(path)})
        async with self._start(exporting, scratch, emit):
            pass
        if not path.exists():
            message = f"This version of {launch.name} cannot be given a system prompt."
            raise OmniError("unsupported", message, f"omni is tested with {TESTED_VERSION}.")
        own_prompt = _MEMORY.split(path.read_text("utf-8"))[0]
        await trio.Path(path).write_text(f"{own_prompt}\n\n{launch.system}", "utf-8")
        return replace(launch, env={**launch.env, "GEMINI_SYSTEM_MD": str(path)})

    def _command_line(self, launch: Launch) -> list[str]:
        # `auto_edit` would also let web requests through, so omni itself approves edits.
        mode = "yolo" if launch.permissions == "all" else "default"
        command = [*self.command(launch.config, launch.env), f"--approval-mode={mode}"]
        if launch.model:
            command.append(f"--model={launch.model}")
        if launch.permissions == "read-only":
            command.append(f"--admin-policy={_read_only_policy()}")
            # No policy covers the programs that these start. No server has that name.
            command += ["--extensions=none", "--allowed-mcp-server-names=omni-read-only"]
        return command

    def window(self, model: str | None) -> int:
        whole = _GEMMA_WINDOW if (model or "").startswith("gemma") else history.WINDOW
        return whole - _OWN_PROMPT_TOKENS

    def can_run(self, model: str) -> bool:
        return model in _ALIASES or model.startswith(("gemini-", "auto-gemini-", "gemma-"))

    def adapt(self, context: Sequence[Message]) -> Adapted:
        return history.adapt(context)

    async def health(self, launch: Launch) -> Health:
        with tempfile.TemporaryDirectory() as root, new_scratch(Path(root)) as scratch:
            async with self._start(launch, scratch, ignore) as (engine, agent):
                return await login_health(agent, engine.check_login)

    def settings_files(self, launch: Launch) -> Iterator[str]:
        return files.settings_files(launch.env, launch.cwd)

    def is_inert_until_loaded(self, launch: Launch) -> bool:
        """Gemini starts its MCP servers at once, so it is inert only if it has none."""
        if launch.config.command or launch.system:
            return False
        has_extensions = any(files.home(launch.env).glob("extensions/*/"))
        return not has_extensions and not first_with(_STARTS_PROGRAMS, _layers(launch))

    def read(self, path: Path) -> Conversation | None:
        return files.read(path)

    def session_files(self, env: Environment, cwd: str | None = None) -> Iterator[Path]:
        return files.session_files(env, cwd)

    def hand_over(self, launch: Launch, context: Sequence[Message]) -> Handover:
        session_id = files.new_session_id()
        command = [*self._command_line(launch), "--resume", session_id]
        path = files.session_path(files.project_folder(launch.env, launch.cwd), session_id)
        files.write(path, history.session_file(session_id, context, launch.model, launch.system))
        return Handover(command, path)

    async def erase(self, handed: Path, launch: Launch | None) -> None:
        traces = files.traces(handed.parents[1], files.session_id_of(handed))
        await trio.to_thread.run_sync(remove_all, traces)


def _read_only_policy() -> Path:
    if any(SYSTEM_POLICIES.glob("*.toml")):
        obstacle = f"it ignores omni's policy while {SYSTEM_POLICIES} holds others"
    elif "," in str(_READ_ONLY_POLICY):
        obstacle = f"it would split {_READ_ONLY_POLICY} at the comma"
    else:
        return _READ_ONLY_POLICY
    message = f"Gemini cannot be made read-only here, because {obstacle}."
    raise OmniError("unsupported", message, "Use `--permissions ask`, or another engine.")


def _environment(launch: Launch, scratch: Scratch) -> Environment:
    env, temporary = launch.env, scratch.folder / "tmp"
    temporary.mkdir(exist_ok=True)
    own = {name: value for name, value in env.items() if name not in _SHELL_MARKS}
    # Without this, a launcher process doubles the start-up time.
    own["GEMINI_CLI_NO_RELAUNCH"] = "true"
    # After a failed request, Gemini leaves the whole conversation in a report there.
    own["TMPDIR"] = str(temporary)
    # A key alone is enough for a new session, but loading one needs a chosen way to log in.
    settings = files.home(env) / "settings.json"
    if env.get("GEMINI_API_KEY") and not first_with(b'"selectedType"', [settings]):
        own.setdefault("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key")
    # Only distrust turns hooks off. It also costs the project's GEMINI.md, so it is the exception.
    if launch.permissions == "read-only" and first_with(b'"hooks"', _layers(launch)):
        own["GEMINI_RESTRICTED_MODE"] = "true"
    return own


def _require_no_tool_hooks(launch: Launch) -> None:
    if launch.config.skip_tool_hooks:
        return
    of_extensions = files.home(launch.env).glob("extensions/*/hooks/hooks.json")
    if path := first_with(_TOOL_HOOKS, [*_layers(launch), *of_extensions]):
        raise guards.lapsed(launch, path, "Gemini runs no tool hooks when a program drives it")


def _layers(launch: Launch) -> list[Path]:
    env, system = launch.env, SYSTEM_POLICIES.parent
    return [
        Path(env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system / "system-defaults.json"),
        Path(env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or system / "settings.json"),
        files.home(env) / "settings.json",
        Path(launch.cwd, ".gemini/settings.json"),
    ]
