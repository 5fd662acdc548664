"""What is known of a turn while it runs, and which problem it ended with."""

import re

from msgspec import Struct

from omni_daemon.engines.claude.callbacks import PAUSE
from omni_daemon.engines.claude.errors import Failure, turn_problem, unsupported
from omni_daemon.engines.claude.memory import CutPoint
from omni_daemon.engines.claude.records import LOCAL_MODEL, RawLine, hook_text
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.common import guards
from omni_daemon.engines.events import Asked, Ended
from omni_protocol.errors import Problem
from omni_protocol.messages import Message, Opaque

BLOCKED = re.compile(
    r"(?:UserPrompt\w+ operation blocked|Operation stopped) by hook:?"
    r"(.*?)(?:\nOriginal prompt:|\Z)",
    re.DOTALL,
)
# A process that is not logged in never will be, and one that omni cannot read is of no use.
_UNSOUND = ("not_logged_in", "unsupported")


class Turn(Struct, kw_only=True):
    """A turn as omni sees it, which lasts while any of the first three fields is set."""

    prompt_uuid: str | None = None
    running: bool = False
    open_asks: set[str] = set()
    prompt_text: str = ""
    undecided: bool = False
    """The prompt may yet turn out to have been taken as a command."""
    interrupted: bool = False
    diverged: bool = False
    blocked: bool = False
    was_reset: bool = False
    """An alias of /clear ran, so the engine is now in a conversation that omni does not have."""
    problem: Problem | None = None
    error_code: str | None = None
    api_error: str | None = None
    error_details: str = ""
    shortfall: str | None = None
    streamed: set[str] = set()
    mirrored: set[str] = set()
    reached_model: bool = False
    replying: bool = False
    asks_after_reply: list[Asked] = []
    steers: dict[str, Message] = {}
    """By id, those that wait for its next step. Claude Code does not have them yet."""
    pending: tuple[Opaque, ...] = ()
    """Claude Code's own context that no message carried before the prompt."""
    is_refused: bool = False
    """The prompt was a command that only Claude Code's own interface has."""
    first_step: int = 0
    """How many steps the memory had before it."""
    cuts: dict[str, CutPoint] = {}
    """The places at which it can be cut, in order, by the id of the message that each may begin."""
    marker: CutPoint | None = None
    """The line with which Claude Code tells the model of an interrupt."""
    may_pause: bool = True
    """It depends on nothing that a slim and a new process would take from it."""
    is_paused: bool = False

    @property
    def is_over(self) -> bool:
        return not self.running and bool(self.problem or not (self.prompt_uuid or self.open_asks))

    def take_message(self, output: Output) -> None:
        if output.api_error == "no_credential":
            self.error_code = "authentication_failed"
        elif isinstance(output.error, str):
            self.error_code = output.error
            self.api_error = output.api_error if isinstance(output.api_error, str) else None
        elif output.uuid and output.message.get("model") != LOCAL_MODEL:
            self.streamed.add(output.uuid)

    def take_line(self, raw: RawLine) -> None:
        match raw:
            case {"attachment": {"type": "hook_stopped_continuation", "message": str(reason)}}:
                self.is_paused = reason == PAUSE["stopReason"]
            case {"attachment": {"hookEvent": "UserPromptSubmit"}} if hook_text(raw):
                self.may_pause = False  # The hook may say this only for the user's own prompt.

    def take_result(
        self, result: Output, *, has_attachments: bool, resets_at: float | None
    ) -> None:
        if self.prompt_uuid and not self.reached_model and (block := BLOCKED.match(result.text)):
            self.problem, self.blocked = guards.blocked(block[1]), True
            self.undecided = False
        elif result.is_error and not self.interrupted:
            failure = Failure(
                codes=(self.api_error, result.terminal_reason, self.error_code),
                text=result.text,
                details=self.error_details,
                has_attachments=has_attachments,
                resets_at=resets_at,
            )
            self.problem = turn_problem(failure)
        elif self.streamed and not self.mirrored and not self.diverged:
            self.problem = unsupported("does not report its transcript").problem

    def refuse(self, message: str) -> None:
        """Ends the turn as one whose command Claude Code does not run for a program."""
        hint = "`omni open` continues the session in Claude Code's own interface."
        self.problem, self.is_refused = Problem("unsupported", message, hint), True

    def ending(self) -> Ended:
        if self.is_refused:
            return Ended(self.problem, diverged=True, sound=True)
        return Ended(
            problem=self.problem,
            diverged=self.diverged,
            shortfall=self.shortfall,
            blocked=self.blocked,
            sound=self.problem.kind not in _UNSOUND if self.problem else self.interrupted,
            is_paused=self.is_paused,
        )
