from typing import Annotated

from msgspec import Meta, Struct

from omni_protocol.requests import Request


class Target(Struct, frozen=True, omit_defaults=True):
    """The history to edit: a session's, or a chat file's."""

    session: str | None = None
    file: str | None = None
    version: str | None = None
    """Take this from `Plan.target`. The edit is refused if another has been applied since."""


class Plan(Struct):
    target: Target
    text: str


class GetPlan(Request[Plan], kw_only=True):
    """Returns a plan that changes nothing, or one that trims every large tool output."""

    method = "plan.get"
    effect = "reads"

    target: Target = Target()
    trim_over: Annotated[int, Meta(ge=0)] | None = None
    """Trim the tool outputs that have more than this many tokens."""
    fork: bool = False
    """The result will go to a new session, so the plan can be made during a turn."""


class Editable(Struct):
    index: int
    role: str
    text: str
    previous: str
    """The message before this one, to show as context."""


class Checked(Struct):
    target: Target
    cancelled: bool
    """The plan holds no commands."""
    edits: list[Editable]
    squashes: list[list[int]]
    """For each squash, the indexes of the messages that need a summary."""


class CheckPlan(Request[Checked], kw_only=True):
    """Validates a plan, and says which texts `ApplyPlan` needs."""

    method = "plan.check"
    effect = "reads"

    target: Target
    plan: str


class DraftSummary(Request[str], kw_only=True):
    """Has the engine summarise the messages of one squash."""

    method = "plan.summarise"
    slow = True

    target: Target
    indexes: list[int]


class Applied(Struct, kw_only=True):
    session: str | None
    changed: bool
    summary: str
    tokens_before: int
    tokens_after: int
    changes: list[str]
    """A dry run gives one line for each message that the plan changes, moves or drops."""
    notices: list[str]
    backup: str | None = None
    """The path of the backup of a chat file's old version."""
    unlisted: int = 0
    """How many messages were dropped because the plan has no line for them."""


class ApplyPlan(Request[Applied], kw_only=True):
    """Applies the whole plan as one revision, or changes nothing."""

    method = "plan.apply"

    target: Target
    plan: str
    texts: dict[int, str] = {}
    """The new text of each edit by its index, and each squash's summary by its first index."""
    fork: bool = False
    dry_run: bool = False
