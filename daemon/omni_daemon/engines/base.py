"""What omni needs from an engine.

A new engine is a package with a subclass of `Adapter`, and one line in registry.py.
"""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from omni_daemon.attachments.limits import AttachmentLimits
from omni_daemon.engines.events import Event
from omni_daemon.engines.scratch import Scratch
from omni_daemon.history.conversation import Conversation
from omni_daemon.system.config import EngineConfig
from omni_daemon.system.running import running_in
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message, ToolCall
from omni_protocol.settings import Answer, McpServer, Permissions, ThinkingLevel
from omni_protocol.views import Job, Menu, Window

Environment = Mapping[str, str]
Emit = Callable[[Event], Awaitable[None]]


class Launch(Struct, frozen=True, kw_only=True):
    """What an engine is started with. Only a live control can change any of it later."""

    name: str
    """The engine's name in the configuration."""
    config: EngineConfig
    cwd: str
    env: Environment
    model: str | None = None
    thinking: ThinkingLevel | None = None
    permissions: Permissions = "ask"
    """It is `plan` only if the user chose that, and then a plan's approval ends it."""
    resumes_planning: bool = True
    """False once the user has ended planning that the model began, whatever the history shows."""
    system: str | None = None
    mcp_servers: tuple[McpServer, ...] = ()
    trusted: bool = False
    """Whether the user trusts `cwd`, so that the hooks, servers and settings there may run."""
    tools: bool = True
    """False offers the model no tool at all, so that no guard on a tool can be missed."""

    @property
    def mode(self) -> tuple[Permissions, bool]:
        return self.permissions, self.resumes_planning

    def mcp_server_table(self) -> dict[str, dict[str, object]]:
        """Returns the MCP servers by name, in the form that engines' settings files share."""
        return {
            server.name: {"command": server.command, "args": server.args, "env": server.env}
            for server in self.mcp_servers
        }


class Target(Struct, frozen=True, kw_only=True):
    """Who a context is for."""

    model: str | None = None
    """None if the choice is left to the engine."""
    resolved_model: str | None = None
    """The last `Window.model` for it."""
    window: int | None = None
    """The last `Window.tokens` for it."""
    config: EngineConfig = EngineConfig()
    repairs: frozenset[str] = frozenset()
    """The name of each `Remedy` that this engine and model have needed in this history."""


class Remedy(Struct, frozen=True):
    """A way to shape a history that a server has refused."""

    name: str
    """It is stored, and comes back in `Target.repairs`."""
    effect: str
    """A clause for the user, such as "tool calls are sent as text"."""


class Engine(ABC):
    """One running engine with one conversation. Each method may raise `OmniError`.

    The methods that return a bool are live controls. An engine that lacks one, or cannot use it
    exactly this time, returns False, and is then replaced by a new engine.
    """

    repairs: frozenset[str] = frozenset()
    """The `Target.repairs` of its context. It is set before each `load` and `reload`."""
    timers: Sequence[Job] = ()
    """The session's paused timers. `load` sets them again, and then reports `Jobs`."""
    known_window: Window | None = None
    """What an engine with the same launch and settings files gave for `window`. `load` gets it."""
    grants: Sequence[str] = ()
    """What the user has allowed for the session, for an engine that matches its rules itself.

    It is set before each `send` and `answer`.
    """

    @abstractmethod
    async def load(self, context: Sequence[Message], cache_key: str) -> None:
        """Takes on a history, which may be empty, without calling the model.

        Called once, before any `send`, and perhaps long after the start. The context has been
        through `Adapter.adapt`, and each call in it is followed by exactly one result.
        `cache_key` is the same for a session and its forks, for a provider that routes by one.
        """

    @abstractmethod
    async def send(self, prompt: Message) -> None:
        """Starts a turn and returns. The turn's last event is `Ended`."""

    @abstractmethod
    async def answer(self, asked_id: str, answer: Answer) -> None:
        """Answers for this once. The session keeps grants, so that they outlive the engine.

        Both `replies` and `choices` are filled in. If `permissions` is set, as it is for every
        plan that is approved, the engine goes on in that mode as if it had been launched in it.
        """

    @abstractmethod
    async def interrupt(self) -> None:
        """Asks the turn to report what it has and end. See `Ended.sound` for what follows."""

    def reports_writes(self, call: ToolCall) -> bool:
        """Whether `ToolStarting` or `ToolEnded` is sure to tell of all that this call writes."""
        return False

    async def window(self) -> Window | None:
        """Asks the program or the server how much the present model takes, without prompting it.

        It is called before every prompt, after `load` and `configure`, so a slow answer should be
        fetched ahead and kept. If the answer changes what fits, the context is loaded again.
        """
        return None

    async def configure(self, launch: Launch) -> bool:
        """Takes on the model, thinking level and permission mode of `launch`, between turns."""
        return False

    async def set_mode(self, launch: Launch) -> bool:
        """Takes on the mode of `launch` during a turn, from its next tool call.

        After False the turn is interrupted between two steps, and goes on in the new mode.
        """
        return False

    async def steer(self, message: Message) -> bool:
        """Gives a message to the running turn at its next step, and reports `Steered` then.

        One that is not reported by `Ended` must be gone from the engine, since it is sent again.
        After False the turn is interrupted between two steps, and goes on with the message.
        """
        return False

    async def take_back(self, message_id: str) -> bool:
        """Withdraws a message that `steer` accepted. False says that it is too late."""
        return False

    async def menu(self) -> Menu:
        """Returns its commands, skills and models, without calling the model.

        It may be called during a turn, or in place of `load` on an engine that is then closed.
        What is left empty is filled in from the adapter.
        """
        return Menu()

    async def reload(self, context: Sequence[Message]) -> bool:
        """Makes its history exactly `context`, between turns and without calling the model.

        It follows every turn that did not end cleanly, and every change of the history. The
        context is as for `load`, and a message with a known id may have other parts now. Jobs
        must live through it. It reports no message.
        """
        return False

    async def clear(self) -> bool:
        """Reloads an empty context after /clear, for which an engine may have hooks to run."""
        return await self.reload(())

    async def retire(self) -> bool:
        """Gives up its conversation for good, and from now on only keeps its jobs running.

        It never calls the model for that conversation again, and reports only `Jobs` and what its
        sub-agents do. A job that it cannot keep, such as a timer, must be gone from the last `Jobs`
        before it returns. While it has a sub-agent, `set_mode` keeps it in the session's mode.
        """
        return False

    async def stop_job(self, job_id: str) -> bool:
        """Ends one job. A `Jobs` event without it follows."""
        return False

    async def job_output(self, job_id: str) -> str | None:
        """Returns the end of what a job has printed, or None if that is not known."""
        return None


class Adapted(Struct):
    messages: Sequence[Message]
    notes: Sequence[str] = ()
    """What was changed or will be changed by the engine, for `omni context`."""


class Health(Struct):
    version: str | None = None
    logged_in: bool | None = None
    """None where the engine cannot tell without calling the model."""
    fix: str | None = None


class Supplied(Struct, frozen=True):
    """Something in a folder that an engine would run, or that would change what it may do."""

    file: str
    what: str
    """For a person to judge, such as "SessionStart hook: ./setup.sh"."""


class Handover(Struct):
    """A history written where the engine's own interface finds it."""

    command: list[str]
    file: Path
    """Where the conversation will be when that command ends."""
    resume: Sequence[str] = ()
    """The arguments with which the user resumes it later, with their own settings."""
    options: Sequence[str] = ()
    """What must follow any way of resuming it, for a model or a system prompt that it lacks."""


def is_model_known(launch: Launch, context: Sequence[Message]) -> bool:
    """Whether an engine that resumes on the last reply's model needs no flag for the launch's."""
    last = next((each.model for each in reversed(context) if each.role == "assistant"), None)
    # A launch may name the provider too.
    return launch.model is None or last in (launch.model, launch.model.partition("/")[2])


class Adapter(ABC):
    """One kind of engine. It holds no state."""

    kind: ClassVar[str]
    default_command: ClassVar[tuple[str, ...] | None] = None
    """None if the engine is not a program, or the configuration must name it."""
    tested_version: ClassVar[str | None] = None
    install_hint: ClassVar[str] = "Install it, or correct its `command` in config.toml."
    models: ClassVar[tuple[str, ...]] = ()
    """Lasting aliases, for menus. Any other name may be given too."""
    thinking_levels: ClassVar[tuple[ThinkingLevel, ...]] = ()
    permission_modes: ClassVar[tuple[Permissions, ...]] = ("read-only", "ask", "edits", "all")
    takes_system_prompt: ClassVar[bool] = True
    reports_cut_replies: ClassVar[bool] = True
    """Whether the engine says so when a limit on tokens cut a reply short."""
    takes_history: ClassVar[bool] = True
    """False if a history can only be given as a transcript inside a prompt."""
    redact_warning: ClassVar[str | None] = None
    """Tells the user where the engine may keep a secret that `omni redact` cannot erase."""
    account_file: ClassVar[str | None] = None
    """The name of one of `settings_files` that names the account, and that every run rewrites."""
    resume_newest: ClassVar[tuple[str, ...]] = ()
    """The arguments that resume a directory's newest session in the engine's own interface."""

    @abstractmethod
    def open(
        self, launch: Launch, scratch: Scratch, emit: Emit
    ) -> AbstractAsyncContextManager[Engine]:
        """Starts the engine, with no history yet, and on leaving ends all its processes.

        If the engine dies, the block is cancelled and `OmniError` is raised, perhaps in a group.
        """

    @abstractmethod
    def window(self, model: str | None) -> int:
        """Guesses how many tokens of history the model can take beside the engine's own prompt.

        The guess is used only until `Engine.window` or `Used` has given the true size.
        """

    def can_run(self, model: str) -> bool:
        """Whether a model inherited from another session is worth trying."""
        return True

    def knows(self, model: str) -> bool:
        """Whether a model inherited from another kind of engine has the same name on this one."""
        return self.can_run(model)

    def adapt(self, context: Sequence[Message], target: Target) -> Adapted:
        """Returns the context as this engine will deliver it to that target.

        It is pure, and stable as history grows. Makes tool ids and names valid, and leaves out or
        adds what the engine would.
        """
        return Adapted(context)

    def attachment_limits(self, target: Target) -> AttachmentLimits:
        """Returns what the model's API takes of images and PDFs. The default suits any server."""
        return AttachmentLimits()

    def delete_timer(self, timer_id: str, folder: str) -> None:
        """Removes a timer that the engine saved in this directory, so that no later one runs it."""
        return

    def remedy(self, problem: Problem, context: Sequence[Message], target: Target) -> Remedy | None:
        """Returns what `adapt` could do about a refusal that it has not done yet.

        `context` is what was refused, with the prompt. With None, omni does what it can for any
        engine: it cuts the history, or leaves out attachments or reasoning.
        """
        return None

    def command(self, config: EngineConfig, env: Environment) -> list[str]:
        """Returns the command line, found on the sender's PATH.

        It is empty if there is no program.
        """
        command = config.command or self.default_command
        if command is None:
            return []
        program = shutil.which(Path(command[0]).expanduser(), path=env.get("PATH", ""))
        if program is None:
            message = f"{command[0]} is not installed, or not on PATH."
            raise OmniError("not_installed", message, self.install_hint)
        return [str(Path(program).absolute()), *command[1:]]

    def obeys_mock_model(self, command: Sequence[str]) -> bool:
        """Whether this command is sure to call the mock model when it is given the mock's home.

        Arguments may lead to another machine or login, so only the bare program counts.
        """
        return len(command) == 1

    def settings_files(self, launch: Launch) -> Iterable[str] | None:
        """Returns where its settings, login and instructions may be.

        An engine that was started ahead is dropped if one of them changes. With None, which says
        that they are not known, it is never started ahead.
        """
        return None

    def is_inert_until_loaded(self, launch: Launch) -> bool:
        """Whether `open` alone runs no hook or MCP server, and reads only `settings_files`."""
        return False

    def supplied(self, launch: Launch) -> Iterable[Supplied]:
        """Returns what `launch.cwd` would make the engine run if it were trusted.

        This runs nothing.
        """
        return ()

    def trusts(self, env: Environment, folder: str) -> bool:
        """Whether the user has trusted the folder in the engine's own interface."""
        return False

    def require_guards(self, launch: Launch) -> None:
        """Raises `OmniError` if this launch would skip a hook that may guard a prompt or a tool."""
        return

    def account(self, launch: Launch) -> str | None:
        """Says briefly who pays for a turn, such as "the API key in ANTHROPIC_API_KEY"."""
        return None

    async def health(self, launch: Launch) -> Health:
        """Asks the engine about itself, without calling the model."""
        return Health()

    def read(self, path: Path) -> Conversation | None:
        """Reads one of the engine's own session files.

        For any other file it quickly returns None.
        """
        return None

    def session_files(self, env: Environment, cwd: str | None = None) -> Iterator[Path]:
        """Returns the engine's own session files: all of them, or those of one directory."""
        return iter(())

    def last_change(self, path: Path) -> float | None:
        """Returns when a session in a database last changed, and None for any other path.

        An engine that has no file for each session names one as `DATABASE/ID`.
        """
        return None

    def process_holding(self, path: Path, cwd: str, env: Environment) -> int | None:
        """Returns the id of a process in which the user seems to have this session open.

        It is asked only of the newest session in `cwd`, so any running interface that is older
        than the last change counts.
        """
        changed = self.last_change(path) or path.stat().st_mtime
        return running_in(cwd, (self.default_command or ("",))[0], since=changed)

    def hand_over(self, launch: Launch, context: Sequence[Message]) -> Handover:
        """Writes an adapted context so that `read` gives its messages back, under their ids.

        It blocks, and is called in a thread.
        """
        raise OmniError(
            "unsupported",
            f"{launch.name} has no interface of its own that omni can open.",
            "Use `omni attach`, or move the session with `omni set -e ENGINE`.",
        )

    def make_newest(self, handed: Path) -> None:
        """Makes a handover that nobody has resumed the newest session of its directory again."""
        handed.touch()

    async def erase(self, handed: Path, launch: Launch | None) -> None:
        """Removes a handover and what the engine made of it, with its help if there is a launch."""
        handed.unlink(missing_ok=True)
