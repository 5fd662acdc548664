"""What a running Claude Code remembers, and how to turn that into another history. It does no I/O.

Claude Code can cut its history before any user line that is not a tool's result. After the cut it
takes plain user and assistant lines, but none of the context that it adds by itself.
"""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from omni_daemon.engines.claude.context import adapt
from omni_daemon.engines.claude.reader import Reader
from omni_daemon.engines.claude.records import held
from omni_daemon.engines.claude.state import state_after, state_of
from omni_daemon.engines.events import Expanded
from omni_daemon.history.expansions import with_expansions
from omni_protocol.messages import Attachment, Message, Opaque, Part, Thinking, ToolResult


class CutPoint(Struct, frozen=True):
    """A user line, before which the history can be cut."""

    uuid: str
    pending: tuple[Opaque, ...] | None = ()
    """Claude Code's own context just before it, which a later reply carries. None if unchanged."""


class Step(Struct):
    message: Message | None
    """None stands for lines that are in no history of omni's, such as the mark of an interrupt."""
    cut: CutPoint | None = None


class Rewind(Struct, kw_only=True):
    keep: int
    """How many steps stay."""
    cut: CutPoint | None
    """None if all of them do."""
    removed: list[Message]
    tail: Sequence[Message]
    """What must follow the steps that stay."""


class LiveReader(Reader):
    """A reader that can follow a rewind."""

    @property
    def pending(self) -> tuple[Opaque, ...]:
        return tuple(self._added)

    def rewind(self, pending: Iterable[Opaque]) -> None:
        self._added, self._last_prompt = list(pending), None

    def know(self, uuid: str, message: Message) -> None:
        self._context[uuid], self._last_prompt = message, None


class Memory:
    def __init__(self, known: Mapping[str, Message]) -> None:
        """`known` has the loaded messages in order, by the uuids of their lines."""
        self.steps: list[Step] = []
        self.user_lines: list[str] = []
        """A rewind must name the newest of these, to show that it knows what it removes."""
        prompt: Step | None = None
        for uuid, message in known.items():
            if self.steps and self.steps[-1].message is message:
                continue
            self.add(message, uuid)
            if message.role == "user" and not message.synthetic:
                prompt = self.steps[-1]
            elif prompt and prompt.cut and (early := tuple(_early(message.parts))):
                prompt.cut = CutPoint(prompt.cut.uuid, (*(prompt.cut.pending or ()), *early))

    def add(self, message: Message, uuid: str) -> None:
        """Adds a message that omni wrote, under the uuid of its first line."""
        is_user = message.role == "user"
        self.steps.append(Step(message, CutPoint(uuid) if is_user else None))
        if is_user:
            self.user_lines.append(uuid)

    def expanded(self, event: Expanded) -> None:
        for step in reversed(self.steps):
            if step.message and step.message.id == event.prompt_id:
                step.message = with_expansions(step.message, event.parts)
                return

    def plan(self, context: Sequence[Message]) -> Rewind | None:
        """Returns the shortest way to `context`, or None if there is no place to cut."""
        adapted = adapt([step.message for step in self.steps if step.message]).messages
        delivered = {message.id: message for message in adapted}
        same, last_cut = 0, None
        for place, step in enumerate(self.steps):
            if step.cut:
                last_cut = place, same
            if step.message is None:
                break
            if (message := delivered.get(step.message.id)) is None:
                continue  # Claude Code leaves it out too.
            if same == len(context) or not _is_same(message, context[same]):
                break
            same += 1
        else:
            return Rewind(keep=len(self.steps), cut=None, removed=[], tail=context[same:])
        if last_cut is None:
            return None
        keep, same = last_cut
        removed = [step.message for step in self.steps[keep:] if step.message]
        return Rewind(keep=keep, cut=self.steps[keep].cut, removed=removed, tail=context[same:])

    def rewind(self, keep: int, cut: CutPoint) -> None:
        del self.steps[keep:]
        del self.user_lines[self.user_lines.index(cut.uuid) :]


def can_be_fed(message: Message) -> bool:
    """Whether a running Claude Code would send it as one that read it from a file does."""
    return all(map(_is_plain, message.parts))


def reasoning_efforts(context: Sequence[Message], tail: Sequence[Message]) -> set[str | None]:
    """Returns the efforts of the tail's replies, up to the last one that has reasoning.

    A reply that is fed counts as made at the present effort, and the request records each change.
    """
    state = state_of(context[: len(context) - len(tail)])
    so_far: set[str | None] = set()
    efforts: set[str | None] = set()
    for message in tail:
        state = state_after(state, message)
        if message.role == "assistant":
            so_far.add(state.effort.get("effort"))
        if any(isinstance(part, Thinking) for part in message.parts):
            efforts |= so_far
    return efforts


def _is_plain(part: Part) -> bool:
    if isinstance(part, ToolResult):
        return all(map(_is_plain, part.content))
    # An image that is fed would be scaled and saved, as a prompt's is.
    return not (isinstance(part, Attachment) or held(part, "line") or held(part, "instead"))


def _is_same(first: Message, second: Message) -> bool:
    return (first.id, first.role, first.parts) == (second.id, second.role, second.parts)


def _early(parts: Iterable[Part]) -> Iterable[Opaque]:
    return (part for part in parts if isinstance(part, Opaque) and held(part, "early"))
