"""What clients are shown."""

import time
from typing import Literal

from msgspec import Struct

from omni_protocol.errors import Problem
from omni_protocol.hints import Hint, Suggestion
from omni_protocol.kinds import NoteKind, RevisionKind
from omni_protocol.messages import Part, Role, ToolCall, describe_call, first_line
from omni_protocol.settings import Permissions, Question, ThinkingLevel, Usage

Status = Literal["idle", "running", "waiting", "stopped", "failed", "paused", "archived"]

NEEDS_YOU: tuple[Status, ...] = ("waiting", "stopped", "failed")
IN_A_TURN: tuple[Status, ...] = ("running", "waiting")


class Parent(Struct):
    session: str
    message: str | None
    """The id of the message at which it was forked."""


class Window(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """How much a model takes, as its engine or server reports it. All sizes are in tokens."""

    tokens: int
    """The largest request that the model accepts."""
    compacts_at: int | None = None
    """The size of request at which the engine summarises the history, if it ever does."""
    reserved: int | None = None
    """What the engine's own prompt and tools take of every request, if that is known."""
    enforced: bool = False
    """The server holds no more than this, even if `context_tokens` in config.toml is larger."""
    model: str | None = None
    """The full name of the model, if the engine was given an alias or none."""


class Replay(Struct, frozen=True, kw_only=True):
    """How far an unfinished replay has come. Its other prompts are at the front of the queue."""

    turn: int
    """The number of the prompt that was sent last. The first is number 1."""
    turns: int


class Session(Struct, kw_only=True):
    id: str
    name: str | None = None
    title: str = ""
    engine: str
    model: str | None = None
    """None leaves the choice to the engine."""
    thinking: ThinkingLevel | None = None
    permissions: Permissions = "ask"
    """It is `plan` too while the model plans of its own accord."""
    after_plan: Permissions | None = None
    """While the mode is `plan`, the mode that approving a plan returns to."""
    planning: Literal["by the model", "stopped by the user"] | None = None
    """Whether the model began to plan unasked, or the user has ended such planning."""
    own_mode: Permissions | None = None
    """In `ask`, the mode that really holds if the user's settings for the engine choose another."""
    cwd: str
    former_folders: list[str] = []
    """Checkouts that its history may name, from before it moved into or out of a worktree."""
    moved_at: float | None = None
    """When it was forked into a worktree, if it had a history then."""
    rivals: list[str] = []
    """The other attempts that were started with it."""
    status: Status = "idle"
    turn: str | None = None
    """The id of the turn that is running."""
    lent: bool = False
    """It is paused because `omni open` has it in its engine's own interface."""
    parent: Parent | None = None
    created: float = 0
    updated: float = 0
    message_count: int = 0
    last_line: str = ""
    answered_by: str | None = None
    """The model that really gave the last reply."""
    usage: Usage = Usage()
    """This counts only the session's own turns."""
    context_tokens: int | None = None
    """The size of the last request, as the engine reported it."""
    window: int | None = None
    """The size of request at which the engine compacts, or else the model's whole window."""
    reported_window: Window | None = None
    """What an engine last said of this model."""
    jobs: int = 0
    """How many background commands, sub-agents and timers it has."""
    queued: int = 0
    held: int = 0
    """How many of the queued messages wait to be released."""
    replay: Replay | None = None
    problem: Problem | None = None
    """Why the last turn failed."""
    resets_at: float | None = None
    """When the usage limit that stopped its turn ends, in Unix time. If `running`, it waits."""


ToolKind = Literal["read", "edit", "search", "execute", "fetch", "other"]
"""What a tool does, in the terms of the Agent Client Protocol."""


class CallSummary(Struct, omit_defaults=True, kw_only=True):
    """What a tool call does, in the same terms for every engine."""

    kind: ToolKind = "other"
    subject: str = ""
    """One line to follow the tool's name: a path, a search pattern or a command."""
    paths: tuple[str, ...] = ()
    """The files or folders that the call names, spelled as in `subject`."""
    diff: tuple[str, ...] = ()
    """The first lines of the change that the call makes. Each may be cut short."""
    more_diff_lines: int = 0
    """How many lines of the change are not in `diff`."""
    added: int = 0
    """How many lines the whole change adds."""
    removed: int = 0
    """How many lines the whole change removes."""


class ShownMessage(Struct, omit_defaults=True, kw_only=True, gc=False):
    id: str
    index: int | None
    """It is None for a summary or a placeholder result, which are only in the context."""
    role: Role
    text: str
    parts: tuple[Part, ...]
    tokens: int
    """This is an estimate. In an event or a brief page, it is not fitted to the model."""
    time: float
    model: str | None = None
    synthetic: bool = False
    call_summaries: dict[str, CallSummary] = {}
    """A brief message has a summary of each tool call here, by the call's id."""
    result_summary: tuple[str, ...] = ()
    """A brief tool message has the first three lines of the tool's own output here."""
    diffs: dict[str, str] = {}
    """By a call's id, what it did to the files, as a unified diff. `session.show` can give them."""

    def title_of(self, call: ToolCall) -> str:
        """Returns one line for one of its calls, with the summary's subject if it has one."""
        subject = self.call_summaries.get(call.id, CallSummary()).subject
        return first_line(f"{call.name} {subject}") if subject else describe_call(call)


class ShownNote(Struct, omit_defaults=True):
    kind: NoteKind
    text: str
    after: int | None
    """The index of the message that it follows. None puts it at the top."""
    messages: tuple[ShownMessage, ...] = ()
    """A whole transcript has a compaction's summary here, and each message that it changed."""


class Transcript(Struct):
    session: Session
    messages: list[ShownMessage]
    notes: list[ShownNote]
    system: str | None = None
    """The session's system prompt. A context has it among its notes instead."""


class TurnSize(Struct, kw_only=True):
    """How many tokens of one turn the model will get. They are estimates."""

    number: int | None
    """As in `ListTurns`. It is None for what stands in for earlier turns, such as a summary."""
    message: str | None
    """The id of the first of its messages that the model gets, if it has a number."""
    messages: str
    """The range of its messages, such as 4-19. It is empty if it has no number."""
    prompt: str
    prompt_tokens: int = 0
    reply_tokens: int = 0
    tool_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.reply_tokens + self.tool_tokens


class ShownContext(Transcript, kw_only=True):
    """What the model will get. The notes say what is left out, and why."""

    tokens: int
    """The estimated size of the messages, without the engine's own prompt."""
    window: int
    """The largest request that the model takes."""
    is_window_known: bool
    """False while the window is a guess, because no engine has yet been asked."""
    turns: list[TurnSize] = []
    """The size of each turn. They add up to `tokens`."""


class Revision(Struct, kw_only=True):
    number: int
    kind: RevisionKind
    summary: str
    actor: str
    time: float
    message_count: int
    current: bool


class Queued(Struct):
    id: str
    """The message's id, which it keeps when it is sent."""
    text: str
    held: bool
    steer: bool = False
    """It waits for the running turn's next step, and not for its end."""


class Timer(Struct, frozen=True, kw_only=True):
    """What a new engine needs to set a timer again."""

    engine: str
    """The kind of engine that can."""
    schedule: str
    prompt: str
    recurring: bool
    created: float
    saved_in: str | None = None
    """The directory, if the engine keeps the timer in a file there."""


class Job(Struct, frozen=True, kw_only=True):
    """Work that goes on in the background, between turns too."""

    id: str
    kind: Literal["command", "agent", "timer"]
    description: str
    timer: Timer | None = None
    """This is set for a timer that outlives its engine."""
    paused: bool = False
    """It is such a timer, and waits for the session's next engine."""


class Todo(Struct, frozen=True):
    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class SubAgent(Struct, frozen=True, kw_only=True):
    id: str
    description: str
    status: Literal["running", "completed", "failed", "stopped"] = "running"
    call: str | None = None
    """The id of the tool call that started it."""
    activity: str = ""
    """One line on what it does now."""
    tool_calls: int = 0
    tokens: int = 0


class UsageLimit(Struct, frozen=True, kw_only=True):
    """One of the account's allowances."""

    name: str
    """Its period, such as "5-hour" or "weekly"."""
    used: float | None = None
    """The share that is used, from 0 to 1, if the engine says."""
    resets_at: float | None = None
    """When it starts afresh, in Unix time."""


class LiveWork(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What a session is doing, beside its messages."""

    todos: tuple[Todo, ...] = ()
    agents: tuple[SubAgent, ...] = ()
    """The sub-agents that are running, and those that have ended since the last turn began."""
    output: dict[str, str] = {}
    """The end of what each running command has printed, by the id of its tool call."""
    jobs: tuple[Job, ...] = ()
    limits: tuple[UsageLimit, ...] = ()


class EngineCommand(Struct, frozen=True, kw_only=True):
    name: str
    """What to type, with its sign: "/review" or "$deploy"."""
    description: str = ""
    argument_hint: str = ""
    kind: Literal["command", "skill"] = "command"


class Model(Struct, frozen=True, kw_only=True):
    name: str
    """The value for `Settings.model`."""
    title: str = ""
    description: str = ""


class Menu(Struct, frozen=True, kw_only=True):
    """What an engine offers in one directory."""

    commands: tuple[EngineCommand, ...] = ()
    models: tuple[Model, ...] = ()
    permissions: tuple[Permissions, ...] = ()


class InboxItem(Struct, kw_only=True):
    id: str
    kind: str
    """permission, question or plan, or the operation that waits for approval, such as rerun."""
    session: str | None
    summary: str
    detail: str = ""
    """All that would be allowed. For a plan it is the plan, in Markdown."""
    questions: tuple[Question, ...] = ()
    can_allow_for_session: bool = False
    call: str | None = None
    """The id of the tool call that waits."""
    grant: str | None = None
    """What allowing it for the session would allow from then on."""

    @property
    def is_of_a_turn(self) -> bool:
        return self.kind in ("permission", "question", "plan")


class FileChange(Struct, frozen=True):
    path: str
    """The path is relative to the root of the checkout."""
    kind: Literal["added", "modified", "deleted"]


class Verdict(Struct, omit_defaults=True, kw_only=True):
    """What a race's check made of one attempt."""

    passed: bool
    output: str
    """The end of all that the command printed."""
    finished: bool = True
    """This is False if the command was stopped, or was not run since the turn did not finish."""


class Outcome(Struct, kw_only=True):
    """How a turn ended."""

    session: str
    status: Status
    reply: str
    problem: Problem | None = None
    usage: Usage = Usage()
    held: int = 0
    """How many queued messages are on hold now."""
    replay: Replay | None = None
    """The replay that this turn has stopped."""
    files: list[FileChange] = []
    check: Verdict | None = None
    """An attempt of a race has this if the race has a check."""


def listed(names: list[str], most: int = 20) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def reset_time(moment: float) -> str:
    """Returns "at 14:30" for today, and otherwise "on Mon 4 Jan at 14:30", in local time."""
    then = time.localtime(moment)
    is_today = then[:3] == time.localtime()[:3]
    return time.strftime("at %H:%M" if is_today else "on %a %-d %b at %H:%M", then)


def held_notice(session_id: str, count: int) -> str:
    queue = f"omni queue {session_id}"
    return (
        f"Queued messages on hold: {count}. `{queue}` lists them; `{queue} --release` sends them."
    )


def unfinished_notice(session_id: str, state: Session | Outcome) -> Hint | None:
    """Says what a stop has left waiting for the user: a replay, or else held messages."""
    if (replay := state.replay) and state.status not in (*IN_A_TURN, "paused"):
        return Hint(
            f"The replay has stopped at turn {replay.turn} of {replay.turns}, and the messages "
            "after that turn are not in the history yet. ",
            Suggestion("retry", session_id),
            " goes on with it, and ",
            Suggestion("undo", session_id),
            " takes it back.",
        )
    return Hint(held_notice(session_id, state.held)) if state.held else None


def wait_notice(session: Session) -> str | None:
    """Says what a running turn waits for, if it has reached a usage limit."""
    if session.status != "running" or not session.resets_at:
        return None
    return (
        f"The turn waits for {session.engine}'s usage limit, which resets "
        f"{reset_time(session.resets_at)}. `omni retry {session.id} -e ENGINE` goes on now."
    )
