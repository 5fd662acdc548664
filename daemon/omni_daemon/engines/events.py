"""What an engine reports, in the order it happened."""

from typing import Literal

from msgspec import Struct

from omni_protocol.errors import Problem
from omni_protocol.messages import Attachment, Compaction, Message, Text
from omni_protocol.settings import Question, Usage
from omni_protocol.views import Job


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


class Jobs(Struct):
    """All its background work, whenever that changes. While it has any, it is not released."""

    running: tuple[Job, ...]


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


Event = (
    Began
    | Delta
    | Said
    | Expanded
    | Activity
    | Asked
    | Withdrawn
    | Compacted
    | CommandRan
    | Noted
    | Hooked
    | Used
    | Jobs
    | Renewed
    | Ended
)
