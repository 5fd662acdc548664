"""Claude Code, through the JSON lines of `claude --print`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from uuid import uuid4

import trio
from msgspec import Struct

from omni_daemon.attachments.limits import ANTHROPIC, ANTHROPIC_LARGE_WINDOW, AttachmentLimits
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
from omni_daemon.engines.claude import (
    account,
    errors,
    hooks,
    imported_prefix,
    interfaces,
    paths,
    plain_history,
    saved_timers,
    session_file,
    settings,
    trust,
)
from omni_daemon.engines.claude.context import adapt
from omni_daemon.engines.claude.engine import open_engine
from omni_daemon.engines.claude.records import KIND
from omni_daemon.engines.claude.restore import restore_files
from omni_daemon.engines.claude.settings import READING_TOOLS
from omni_daemon.engines.claude.state import state_of
from omni_daemon.engines.claude.writer import renew, write_session
from omni_daemon.engines.scratch import Scratch, remove_all
from omni_daemon.history.conversation import Conversation
from omni_daemon.system.processes import run_child
from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message
from omni_protocol.paths import state_folder

_MODEL = re.compile(r"claude|^(default|best|opus|opusplan|sonnet|haiku|fable)(\[1m\])?$")
_RETIRED_MODEL = re.compile(r"claude-[23]\b")
# The largest window, less its own prompt and the room that it keeps for a reply and a compaction.
_GUESSED_TOKENS = 945_000
_LARGE_WINDOW = 1_000_000


class _Login(Struct, rename="camel"):
    logged_in: bool


class ClaudeAdapter(Adapter):
    kind = KIND
    default_command = ("claude",)
    tested_version = errors.TESTED_VERSION
    install_hint = "Install it with `npm install -g @anthropic-ai/claude-code`."
    models = ("opus", "sonnet", "haiku")
    thinking_levels = ("low", "medium", "high", "xhigh", "max")
    permission_modes = ("read-only", "plan", "ask", "edits", "auto", "all")
    account_file = ".claude.json"
    resume_newest = ("-c",)
    redact_warning = (
        "Claude Code may have it in its memory, ~/.claude/projects/*/memory/, and in MCP "
        "servers' logs, ~/.cache/claude-cli-nodejs/. After `omni open` or a turn under omni 0.1, "
        "search all of ~/.claude and $TMPDIR/claude-UID/."
    )

    def open(
        self, launch: Launch, scratch: Scratch, emit: Emit
    ) -> AbstractAsyncContextManager[Engine]:
        return open_engine(self.command(launch.config, launch.env), launch, scratch, emit)

    def window(self, model: str | None) -> int:
        return _GUESSED_TOKENS

    def can_run(self, model: str) -> bool:
        return bool(_MODEL.search(model)) and not _RETIRED_MODEL.search(model)

    def knows(self, model: str) -> bool:
        """pi and opencode put the provider before a name, and Anthropic's API refuses that."""
        return "/" not in model and self.can_run(model)

    def attachment_limits(self, target: Target) -> AttachmentLimits:
        is_small = target.window is not None and target.window < _LARGE_WINDOW
        return ANTHROPIC if is_small else ANTHROPIC_LARGE_WINDOW

    def adapt(self, context: Sequence[Message], target: Target) -> Adapted:
        context = imported_prefix.kept_or_left_out(context)
        if plain_history.REMEDY.name in target.repairs:
            context = plain_history.as_plain(context)
        return adapt(context, target.resolved_model or target.model)

    def remedy(self, problem: Problem, context: Sequence[Message], target: Target) -> Remedy | None:
        may_help = problem.kind == "shape_refused" and plain_history.as_plain(context) != [*context]
        return plain_history.REMEDY if may_help else None

    def delete_timer(self, timer_id: str, folder: str) -> None:
        saved_timers.delete(timer_id, folder)

    async def health(self, launch: Launch) -> Health:
        command = self.command(launch.config, launch.env)
        about = await run_child([*command, "--version"], launch.cwd, launch.env)
        version = re.search(r"\d+\.\d+\.\d+", about.stdout)
        if version is None:
            said = about.stderr or about.stdout.strip() or "nothing"
            raise OmniError(
                "engine_died", f"Asked for its version, it said: {said}", self.install_hint
            )
        # An old version would take unknown words as a prompt, but it refuses an unknown flag.
        env = {**launch.env, account.KEY: ""} if account.rejected_key(launch) else launch.env
        status = await run_child([*command, "auth", "status", "--json"], launch.cwd, env)
        try:
            logged_in = decode_json(status.stdout.encode(), _Login).logged_in
        except ValueError:
            return Health(version[0])
        return Health(version[0], logged_in, None if logged_in else errors.LOG_IN)

    def settings_files(self, launch: Launch) -> Iterator[str]:
        return paths.settings_files(launch.env, launch.cwd)

    def is_inert_until_loaded(self, launch: Launch) -> bool:
        return launch.config.command is None  # A wrapper may do anything.

    def supplied(self, launch: Launch) -> Iterator[Supplied]:
        return trust.supplied(launch.env, launch.cwd)

    def require_guards(self, launch: Launch) -> None:
        hooks.require_guards(launch, READING_TOOLS)

    def trusts(self, env: Environment, folder: str) -> bool:
        return trust.trusts(env, folder)

    def account(self, launch: Launch) -> str:
        return account.account(launch)

    def read(self, path: Path) -> Conversation | None:
        return session_file.read(path)

    def session_files(self, env: Environment, cwd: str | None = None) -> Iterator[Path]:
        return paths.session_files(env, cwd)

    def process_holding(self, path: Path, cwd: str, env: Environment) -> int | None:
        return interfaces.holding(env, path.stem)

    def hand_over(self, launch: Launch, context: Sequence[Message]) -> Handover:
        command = self.command(launch.config, launch.env)
        folder = paths.project_folder(launch.env, launch.cwd)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = folder / f"{uuid4()}.jsonl"
        flags = settings.setting_flags(launch, file.with_suffix(""), interactive=True)
        model = launch.model if is_model_known(launch, context) else None
        write_session(file, context, launch.cwd, leaf=str(uuid4()), interactive=True, model=model)
        state = state_of(context)
        restore_files(state, file, paths.own_folder(launch.env), Path(state_folder()))
        if state.planning and launch.resumes_planning and launch.permissions != "read-only":
            others = (flag for flag in flags if not flag.startswith("--permission-mode="))
            flags = ["--permission-mode=plan", *others]
        lacking = ("--append-system-prompt", *(() if model else ("--model=",)))
        options = [flag for flag in flags if flag.startswith(lacking)]
        return Handover(
            [*command, *flags, f"--resume={file}"], file, ["--resume", file.stem], options
        )

    def make_newest(self, handed: Path) -> None:
        renew(handed)

    async def erase(self, handed: Path, launch: Launch | None) -> None:
        temporary = paths.temporary_folder(launch.env).glob(f"*/{handed.stem}") if launch else ()
        await trio.to_thread.run_sync(remove_all, [*paths.traces(handed), *temporary])
