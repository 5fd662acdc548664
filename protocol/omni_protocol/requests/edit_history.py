from typing import Annotated, Any

from msgspec import Meta, Struct

from omni_protocol.requests import Request
from omni_protocol.requests.send import Accepted, Seconds
from omni_protocol.settings import Settings


class Target(Struct, frozen=True, omit_defaults=True):
    """The history to edit: a session's, or a chat file's."""

    session: str | None = None
    file: str | None = None
    version: str | None = None
    """Take this from `Plan.target`. The edit is refused if another has been applied since."""
    range: str | None = None
    """The plan is for these messages alone, such as 4-19. The others stay as they are."""


class Plan(Struct):
    target: Target
    text: str


class Replace(Struct, frozen=True, omit_defaults=True):
    old: str
    new: str
    regex: bool = False


class GetPlan(Request[Plan], kw_only=True):
    """Returns a plan that changes nothing, or one with the changes that are asked for here."""

    method = "plan.get"
    effect = "reads"

    target: Target = Target()
    trim_over: Annotated[int, Meta(ge=0)] | None = None
    """Trim the tool outputs that have more than this many tokens."""
    drop: list[str] = []
    """Drop these messages. Each item is an index or a range."""
    replace: list[Replace] = []
    slim: bool = False
    """Mask the old tool outputs and inputs. The plan `slim` does the same."""
    turns: bool = False
    """Give one line to each turn, and not to each message."""
    in_ranges: bool = False
    """Write ranges with no previews, for a plan that is applied without being read."""
    fork: bool = False
    """The result will go to a new session, so the plan can be made during a turn."""


class EditableCall(Struct):
    name: str
    input: dict[str, Any] | str


class Editable(Struct):
    index: int
    """For a message that `insert` adds, this is the negative of its line's number."""
    role: str
    text: str
    previous: str
    """The message before this one, to show as context."""
    calls: list[EditableCall] = []


class Checked(Struct):
    target: Target
    cancelled: bool
    """The plan holds no commands."""
    edits: list[Editable]
    squashes: list[list[int]]
    """For each squash, the indexes of the messages that need a summary."""
    turns: int = 0
    """How many prompts the plan replays."""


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


class AdviseSlim(Request[int | None], kw_only=True):
    """Returns how many tokens a slim would save, if that is much and `slim` is not `auto`."""

    method = "plan.advise_slim"
    effect = "reads"
    slow = True

    session: str | None = None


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
    replaced: int = 0
    """How many occurrences the plan's `replace` lines changed."""
    diff: str = ""
    """A dry run gives the lines that it would edit, replace or add."""
    turns: int = 0
    """How many prompts it replays. Their new replies are not counted in `tokens_after`."""
    replay: Accepted | None = None
    """The first of those prompts. For a chat file, `AwaitFile` says when the file is written."""


class ApplyPlan(Request[Applied], kw_only=True):
    """Applies the whole plan as one revision, or changes nothing."""

    method = "plan.apply"

    target: Target
    plan: str
    texts: dict[int, str] = {}
    """The new text of each edit by its index, and each squash's summary by its first index."""
    inputs: dict[int, list[dict[str, Any] | str]] = {}
    """For an edited message with tool calls, the new input of each call."""
    fork: bool = False
    dry_run: bool = False
    settings: Settings = Settings()
    """A fork gets these, and so does a chat file's replay. A session must have them already."""
    follow: bool = False
    """Subscribe to the session's events, to follow the plan's replay."""
    timeout: Seconds | None = None
    """Stop the replay after this long."""
