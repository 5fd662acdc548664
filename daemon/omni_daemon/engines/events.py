"""What an engine reports, in the order it happened."""

from typing import Literal

from msgspec import Struct

from omni_daemon.history.charges import Charge, lump_sum
from omni_protocol.errors import Problem
from omni_protocol.messages import Attachment, Compaction, Message, Text
from omni_protocol.settings import Permissions, Question, Usage
from omni_protocol.views import Job, SubAgent, Todo, UsageLimit


class Began(Struct):
    """A turn started with no prompt, because background work ended.

    If a prompt is sent before that turn has ended, one `Ended` stands for both.
    """


class Delta(Struct):
    """More of the reply. If no `Said` follows, the session keeps these as a partial reply."""

    kind: Literal["text", "thinking"]
    text: str


class Said(Struct):
    """A whole message joined the model's context. The prompt itself is never reported.

    A reply replaces the deltas so far, and comes before the results of its calls.
    """

    message: Message


class Steered(Struct):
    """The message with this id, which `Engine.steer` accepted, joined the model's context here."""

    id: str
    message: Message | None = None
    """A copy to store in its place, if the engine has added parts of its own."""


class CutIn(Struct):
    """A steer ended the reply, and the model keeps nothing of it but what `Said` has given."""


class WantsPause(Struct):
    """It cannot give a steer to the model in this reply, so the turn should stop and go on."""


class BetweenSteps(Struct):
    """It waits before its next request, and holds nothing that a new process would lack."""

    is_stopping: bool = False
    """The receiver sets this to have the turn end here, with `Ended.is_paused`."""


class Expanded(Struct):
    """The engine added these parts to a prompt. Each has an `expansion`."""

    prompt_id: str
    parts: tuple[Text | Attachment, ...]


class Activity(Struct):
    """Progress that is shown and not kept: "retrying in 4 s", "compacting"."""

    text: str


class Asked(Struct, kw_only=True):
    """The turn waits for `Engine.answer`."""

    id: str
    summary: str
    """One line: "Bash: rm -r build"."""
    detail: str
    """All that would be allowed: the whole command, or a unified diff."""
    grant: str | None = None
    """What "allow for the session" covers: later requests with an equal grant are not asked."""
    questions: tuple[Question, ...] = ()
    """Makes it a question to answer, not a permission to give."""
    call_id: str | None = None
    inner_call_id: str | None = None
    """If `call_id` is a script, this is its own call that waits, as `ToolStarting` named it."""
    rules: tuple[str, ...] = ()
    """The engine's own rules that make up `grant`. A request is not asked if all are granted."""
    grants_mode: Permissions | None = None
    """Allowing it for the session is a change to this mode, which `grant` puts in words."""
    is_plan: bool = False
    """`detail` is a plan. The answer that approves it names the mode to go on in."""


class Planning(Struct):
    """Whether it is in plan mode. It follows `load`, `reload` and each change by the model."""

    is_on: bool


class OwnMode(Struct):
    """The mode that the user's settings for the engine make of `ask`, or None if they leave it.

    It follows `load` and each change of mode.
    """

    permissions: Permissions | None


class ToolStarting(Struct, kw_only=True):
    """A call that can write is about to run. The engine holds it until this has been heard."""

    call_id: str
    parent: str | None = None
    """The call that started the sub-agent whose call this is."""
    waits_for_answers: bool = False
    """It does not run while any `Asked` is open, even one about another call."""
    is_held: bool = True
    """False for what cannot be held and began a moment ago, such as a hook of the user's."""


class ToolEnded(Struct):
    """A call that can write is over, with the hooks that follow it. It may have had no start."""

    call_id: str


class Withdrawn(Struct):
    id: str


class Compacted(Struct):
    compaction: Compaction


class CommandRan(Struct):
    """The engine took the prompt as a slash command, so the model never gets it as typed.

    It comes before any `Said` of the turn. The prompt and `output` are kept as a note.
    """

    output: str = ""
    model: str | None = None
    """The model from now on, if the command changed it."""
    title: str | None = None
    """The session's title from now on, if the command gave it one."""


class Noted(Struct):
    """Something the user should know, kept in the transcript as a note."""

    text: str


class Hooked(Struct):
    """A hook gave the model this text, which is in no message and goes when the engine does."""

    text: str


class Used(Struct):
    usage: Usage
    """This counts what was used since the previous `Used`."""
    context_tokens: int | None = None
    """The size of the last request."""
    window: int | None = None
    charges: tuple[Charge, ...] = ()
    """Each request, if the engine tells them apart. One may come again with more figures."""

    @property
    def to_store(self) -> tuple[Charge, ...]:
        return self.charges or (lump_sum(self.usage),)


class Jobs(Struct):
    """All its background work, whenever that changes. While it has any, it is not released."""

    running: tuple[Job, ...]
    reports: dict[str, str] = {}
    """From a retired engine, the last words of each sub-agent that has just ended, by its id."""


class Todos(Struct):
    """The whole to-do list. It follows each change, and each `load` and `reload`."""

    items: tuple[Todo, ...]


class AgentChanged(Struct):
    """A sub-agent began, went on or ended. This may come between turns."""

    agent: SubAgent


class AgentSaid(Struct):
    """A whole message joined a sub-agent's own context. An `AgentChanged` has come before it."""

    agent_id: str
    message: Message


class Printed(Struct):
    """A running command printed this. It is shown until the call has its result."""

    call_id: str
    text: str
    replaces: bool = False
    """`text` is the end of all its output, and not only what is new."""


class Limits(Struct):
    """All of the account's usage limits that the engine knows."""

    limits: tuple[UsageLimit, ...]


class Renewed(Struct):
    """It began its conversation anew to reload it, so what hooks gave the model is gone."""

    out_of_reach: tuple[Job, ...] = ()
    """The jobs that go on, but that the model's own tools no longer know."""


class Ended(Struct):
    """The turn is over."""

    problem: Problem | None = None
    diverged: bool = False
    """The engine remembers something other than what it reported, so it must be reloaded."""
    shortfall: str | None = None
    """Why a reply of the turn is less than the model meant to give, in a sentence."""
    blocked: bool = False
    """A hook kept the prompt from the model, as `problem` says. It must leave the history."""
    sound: bool = False
    """It can go on after this interrupt or problem, and no foreground command is left running.

    It is then reloaded. Otherwise it is closed, and its jobs end with it.
    """
    is_paused: bool = False
    """It stopped only because `BetweenSteps` asked for that, and has more to do."""


Event = (
    Began
    | Delta
    | Said
    | Steered
    | CutIn
    | WantsPause
    | BetweenSteps
    | Expanded
    | Activity
    | Asked
    | Planning
    | OwnMode
    | ToolStarting
    | ToolEnded
    | Withdrawn
    | Compacted
    | CommandRan
    | Noted
    | Hooked
    | Used
    | Jobs
    | Todos
    | AgentChanged
    | AgentSaid
    | Printed
    | Limits
    | Renewed
    | Ended
)
