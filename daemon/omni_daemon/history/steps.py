"""A plan once it has been read: what it says to do."""

from msgspec import Struct

from omni_daemon.history.outline import Row


class Insertion(Struct, kw_only=True):
    line: int
    role: str
    text: str
    """If this is empty, the text comes from the user's editor."""

    @property
    def key(self) -> int:
        """Stands for an index, which a new message does not have yet."""
        return -self.line


class Borrowing(Struct, kw_only=True):
    """Messages that are picked from another session or revision."""

    line: int
    name: str
    """As the plan names them, such as `other@3:7-9`."""
    rows: list[Row]


Addition = Insertion | Borrowing


class Step(Struct, gc=False):
    """What a plan says to do with one message. A line with a range gives a step for each."""

    verb: str
    index: int
    role: str
    line: int
    added: tuple[Addition, ...] = ()
    """The new messages that come directly before it."""


class Replacement(Struct, frozen=True, kw_only=True):
    old: str
    new: str
    is_regex: bool = False
    indexes: range | None = None
    """None stands for the whole history."""


class Parsed(Struct, kw_only=True):
    """A plan that has passed every check, and the clues that `omissions` needs."""

    scope: range
    """The messages that the plan is about. Each of the others has a step that picks it."""
    steps: list[Step] = []
    appended: list[Addition] = []
    """The new messages that follow the last step."""
    replacements: list[Replacement] = []
    slim_line: int | None = None
    """The number of the line that asks for a slim."""
    notices: list[str] = []
    has_commands: bool = False
    commented: set[int] = set()
    """The messages whose `pick` lines are commented out, which is a way to drop them."""
    commented_changes: set[int] = set()
    """The messages for which another command is commented out."""
    is_copied: bool = False
    """At least one line still has the preview that it was written with."""
    has_legend: bool = False
    ends_mid_line: bool = False
    """The last line stops inside its preview, so the text was probably cut off."""

    @property
    def additions(self) -> list[Addition]:
        return [*(addition for step in self.steps for addition in step.added), *self.appended]

    def squash_runs(self) -> list[list[Step]]:
        """Returns each run of `squash` steps, which becomes one summary."""
        runs: list[list[Step]] = []
        is_open = False
        for step in self.steps:
            if step.verb == "squash":
                if step.added or not is_open:
                    runs.append([])
                runs[-1].append(step)
            is_open = step.verb == "squash"
        return runs

    def squashes(self) -> list[list[int]]:
        return [[step.index for step in run] for run in self.squash_runs()]
