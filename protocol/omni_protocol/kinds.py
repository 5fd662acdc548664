"""The kinds of notes and of revisions.

The type checker holds omni's own code to these lists. At run time any string is accepted, because
a newer daemon or an export may bring a kind that this version does not know.
"""

from typing import TYPE_CHECKING, Annotated, Literal, get_args

from msgspec import Meta

_NoteKind = Literal[
    # These are stored in a history.
    "aside",  # A side question and its answer: see `aside_note`.
    "check",  # The verdict of a race's check.
    "command",  # An engine's own command and its output: see `command_note`.
    "engine",  # Something that the engine or its adapter reported.
    "error",  # Why a turn failed.
    "files",  # What happened to the files.
    "interrupted",
    "job",  # A background job ended, or was lost.
    "limit",  # What a turn did at a usage limit.
    "repair",  # A request was refused, and the context was changed so that it is accepted.
    "settings",
    "slim",  # Old tool outputs and inputs are masked from here on.
    # These describe an entry that is not a message.
    "clear",
    "compaction",
    "cut",
    # These say how a context differs from its history.
    "foreign",  # Another engine's reasoning is left out.
    "orphan",  # A tool result that has no call is left out.
    "reasoning",  # Reasoning that follows a change is left out.
    "stand-in",  # A tool call that has no result gets a placeholder.
    # These head a transcript.
    "preface",
    "spawned",
    "system",
]

_RevisionKind = Literal[
    "start",
    "turn",
    "clear",
    "edit",
    "restore",
    "undo",
    "redo",
    "redact",
    "import",
    "open",
    "replay",
]

if TYPE_CHECKING:
    NoteKind = _NoteKind
    RevisionKind = _RevisionKind
else:
    NoteKind = Annotated[str, Meta(examples=list(get_args(_NoteKind)))]
    RevisionKind = Annotated[str, Meta(examples=list(get_args(_RevisionKind)))]
