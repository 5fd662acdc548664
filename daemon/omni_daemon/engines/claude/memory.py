"""What a running Claude Code remembers, and how to turn that into another history. It does no I/O.

Claude Code can cut its history before a reply, and before any user line that is not a tool's
result. feeding.py says what it takes after the cut.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile

from msgspec import Struct

from omni_daemon.engines.claude.context import adapt
from omni_daemon.engines.claude.expansions import is_restored
from omni_daemon.engines.claude.feeding import line_ids
from omni_daemon.engines.claude.models import for_model
from omni_daemon.engines.claude.reader import Reader
from omni_daemon.engines.claude.records import held, is_content
from omni_daemon.engines.claude.state import state_after, state_of
from omni_daemon.engines.events import Expanded
from omni_daemon.history.expansions import with_expansions
from omni_protocol.messages import Attachment, Message, Opaque, Part, Thinking


class CutPoint(Struct, frozen=True):
    """A line before which the history can be cut."""

    uuid: str
    pending: tuple[Opaque, ...] | None = ()
    """Claude Code's own context just before it, which a later reply carries. None if unchanged."""
    is_reply: bool = False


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
    kept_lines: set[str] = set()
    """The context that the tail's first reply carries, but that comes before the cut."""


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
        self.can_cut_replies = True
        self._lines: list[tuple[str, bool]] = []
        """The uuid of each line at which it may be cut, and whether that is a user's."""
        prompt: Step | None = None
        for uuid, message in known.items():
            if self.steps and self.steps[-1].message is message:
                continue
            self.add(message, uuid)
            if message.role == "user" and not (message.synthetic or message.steer):
                prompt = self.steps[-1]
            elif prompt and prompt.cut and (early := tuple(_early(message.parts))):
                prompt.cut = CutPoint(prompt.cut.uuid, (*(prompt.cut.pending or ()), *early))

    @property
    def newest_user_line(self) -> str | None:
        """A rewind must name it, to show that it knows what it removes."""
        return next((uuid for uuid, is_users in reversed(self._lines) if is_users), None)

    @property
    def has_attachments(self) -> bool:
        messages = (step.message for step in self.steps if step.message)
        parts = (p for m in messages for p in (m.result.content if m.result else m.parts))
        return any(isinstance(part, Attachment) for part in parts)

    def note_line(self, uuid: str, *, is_users: bool) -> None:
        self._lines.append((uuid, is_users))

    def add(self, message: Message, uuid: str) -> None:
        """Adds a message that omni wrote, under the uuid of its first line."""
        if message.role == "tool" or is_restored(message):
            self.steps.append(Step(message))
        elif message.steer:  # A cut here would take an unknown part of the step before it too.
            self.steps.append(Step(message))
            self.note_line(uuid, is_users=True)
        else:
            self.steps.append(Step(message, CutPoint(uuid, is_reply=message.role == "assistant")))
            self.note_line(uuid, is_users=message.role == "user")

    def expanded(self, event: Expanded) -> None:
        for step in reversed(self.steps):
            if step.message and step.message.id == event.prompt_id:
                step.message = with_expansions(step.message, event.parts)
                return

    def plan(self, context: Sequence[Message], model: str | None) -> Rewind | None:
        """Returns the shortest way to `context`, or None if there is no place to cut.

        Reasoning that `model` does not get makes no difference.
        """
        adapted = adapt([step.message for step in self.steps if step.message]).messages
        delivered = {message.id: message for message in adapted}
        same, last_cut = 0, None
        for place, step in enumerate(self.steps):
            wanted = context[same] if same < len(context) else None
            if self._can_cut_at(step, wanted):
                last_cut = place, same
            if step.message is None:
                break
            if (message := delivered.get(step.message.id)) is None:
                continue  # Claude Code leaves it out too.
            if not (wanted and _is_same(for_model(message, model), for_model(wanted, model))):
                break
            same += 1
        else:
            return Rewind(keep=len(self.steps), cut=None, removed=[], tail=context[same:])
        if last_cut is None:
            return None
        keep, same = last_cut
        first = self.steps[keep]
        return Rewind(
            keep=keep,
            cut=first.cut,
            removed=[step.message for step in self.steps[keep:] if step.message],
            tail=context[same:],
            kept_lines=_lines_before(first.message) if first.cut and first.cut.is_reply else set(),
        )

    def _can_cut_at(self, step: Step, wanted: Message | None) -> bool:
        """A cut at a reply leaves the context before it, so what follows must carry the same."""
        if step.cut and step.cut.is_reply:
            return self.can_cut_replies and _lines_before(step.message) == _lines_before(wanted)
        return step.cut is not None

    def rewind(self, keep: int, cut: CutPoint) -> None:
        del self.steps[keep:]
        del self._lines[self._lines.index((cut.uuid, not cut.is_reply)) :]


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


def _lines_before(message: Message | None) -> set[str]:
    parts = message.parts if message else ()
    return line_ids(takewhile(lambda part: not is_content(part), parts))


def _is_same(first: Message, second: Message) -> bool:
    return (first.id, first.role, first.parts) == (second.id, second.role, second.parts)


def _early(parts: Iterable[Part]) -> Iterable[Opaque]:
    return (part for part in parts if isinstance(part, Opaque) and held(part, "early"))
