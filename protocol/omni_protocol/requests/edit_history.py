from typing import Annotated

from msgspec import Meta, Struct

from omni_protocol.requests import Request


class Target(Struct, frozen=True, omit_defaults=True):
    """The history to edit: a session's, or a chat file's."""

    session: str | None = None
    file: str | None = None
    version: str | None = None
    """From `Plan.target`. The edit is refused if another has landed since."""


class Plan(Struct):
    target: Target
    text: str


class GetPlan(Request[Plan], kw_only=True):
    """The plan that changes nothing, or that trims every large tool output."""

    method = "plan.get"
    effect = "reads"

    target: Target = Target()
    trim_over: Annotated[int, Meta(ge=0)] | None = None
    """In tokens."""
    fork: bool = False
    """The result will go to a new session, so a running turn is no obstacle."""


class Editable(Struct):
    index: int
    role: str
    text: str
    previous: str
    """The message before it, as context."""


class Checked(Struct):
    target: Target
    cancelled: bool
    """The plan holds no commands."""
    edits: list[Editable]
    squashes: list[list[int]]
    """The indexes of each run that needs a summary."""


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
    """One line for each message that is not simply kept. Only a dry run fills it."""
    notices: list[str]
    backup: str | None = None
    """Where a chat file's old version is."""
    unlisted: int = 0
    """How many messages were dropped because the plan has no line for them."""


class ApplyPlan(Request[Applied], kw_only=True):
    """Applies the whole plan as one revision, or nothing."""

    method = "plan.apply"

    target: Target
    plan: str
    texts: dict[int, str] = {}
    """By index: the new text of each edit, and the summary at the first index of each squash."""
    fork: bool = False
    dry_run: bool = False
