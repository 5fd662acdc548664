"""Cutting a history that is too large for the model."""

from collections.abc import Sequence
from itertools import accumulate, islice

from msgspec.structs import replace

from omni_daemon.history.budget import ANYONE, Recipient
from omni_daemon.history.changes import trimmed, two_ends, unbound
from omni_daemon.history.tokens import Scale
from omni_protocol.messages import Cut, Message, Text

TRIM_STEPS = (512_000, 128_000, 32_000, 8_000, 2_000, 400)
"""The lengths to which tool outputs are trimmed, in characters, until they fit."""

# A cut leaves room to grow. Otherwise it would move every turn, and no prompt cache could hit.
_SHARE_KEPT = 0.7
# The task may take this share of the room. A longer one loses its middle.
_TASK_SHARE = 0.25
_SHORTEST_TASK = 100
_GAP_ID = "m-cut"
_GAP = Text("[Notice from omni]\nMessages are left out here, to fit your context window.")


def cut_to_fit(
    messages: Sequence[Message], window: int, prompt: Message | None, recipient: Recipient = ANYONE
) -> Cut | None:
    """Returns a cut that keeps the task and the latest whole turns, or None if everything fits.

    If even the last turn is too large, its tool outputs are trimmed, and then its first steps go.
    """
    scale, whole = recipient.scale, recipient.room(window)
    asked = scale.of(prompt) if prompt else 0
    if not messages or _fits(messages, whole - asked, scale):
        return None
    room = int(whole * _SHARE_KEPT) - asked
    starts = [at for at, message in enumerate(messages) if _begins_a_turn(message)] or [0]
    task, task_room = _task(messages), int(whole * _TASK_SHARE)
    bare = _keeping(task, Cut(prompt.id if prompt else "", window), task_room, scale)
    for_task = scale.total(after_cut(task, bare))
    later = [at for at in starts if at > 0]
    if (start := _earliest(messages, later, room - for_task, scale)) is not None:
        return replace(bare, first=messages[start].id)
    last_turn = messages[starts[-1] :]
    if later and _fits(last_turn, whole - asked, scale):
        left = min(whole - asked - scale.total(last_turn), task_room)
        cut = replace(_keeping(task, bare, left, scale), first=last_turn[0].id)
        if _fits(after_cut(messages, cut), whole - asked, scale):
            return cut
    for keep in TRIM_STEPS:
        cut = replace(bare if later else Cut("", window), first=last_turn[0].id, trim_to=keep)
        if _fits(after_cut(messages, cut), room, scale):
            return cut
    task = [*task, *(each for each in last_turn[:1] if each.role == "user" and each not in task)]
    bare = _keeping(task, bare, task_room, scale)
    for_task = scale.total(after_cut(task, bare))
    steps = [_trimmed(message, TRIM_STEPS[-1]) for message in last_turn]
    replies = [at for at, message in enumerate(steps) if message.role == "assistant"]
    if (start := _earliest(steps, replies, room - for_task, scale)) is not None:
        return replace(bare, first=steps[start].id, trim_to=TRIM_STEPS[-1])
    return bare if for_task + asked <= whole else Cut(bare.first, window)


def after_cut(messages: Sequence[Message], cut: Cut) -> list[Message]:
    """Returns the messages that the cut lets through, without their reasoning."""
    ids = [message.id for message in messages]
    start = ids.index(cut.first) if cut.first in ids else len(ids)
    task = [_shortened(each, cut.task_length) for each in messages[:start] if each.id in cut.task]
    rest = messages[start:]
    if task:
        rest = [message for message in rest if message.id != _GAP_ID]
        task.append(Message("user", (_GAP,), id=_GAP_ID, time=task[-1].time, synthetic=True))
    return [unbound(_trimmed(message, cut.trim_to)) for message in (*task, *rest)]


def _begins_a_turn(message: Message) -> bool:
    return message.role == "user" and message.id != _GAP_ID


def _fits(messages: Sequence[Message], room: int, scale: Scale) -> bool:
    """It stops at the first excess, so that a huge history is never measured whole."""
    return all(used <= room for used in accumulate(map(scale.of, reversed(messages))))


def _earliest(
    messages: Sequence[Message], starts: list[int], room: int, scale: Scale
) -> int | None:
    """Returns the first of the `starts` from which the rest of the messages fit."""
    first, end = None, len(messages)
    for start in reversed(starts):
        room -= scale.total(messages[start:end])
        if room < 0:
            break
        first = end = start
    return first


def _task(messages: Sequence[Message]) -> list[Message]:
    """Returns the first prompt that a person wrote, and a summary if the context begins with it."""
    prompts = (each for each in messages if _begins_a_turn(each) and each.text)
    task = list(islice(prompts, 1))
    if task and task[0].synthetic:
        task += islice((each for each in prompts if not each.synthetic), 1)
    return task


def _keeping(task: list[Message], cut: Cut, room: int, scale: Scale) -> Cut:
    """Returns the cut with the task, shortened until that fits in `room`, if it can."""
    cut = replace(cut, task=tuple(message.id for message in task), task_length=None)
    length = max((len(message.text) for message in task), default=0)
    while scale.total(after_cut(task, cut)) > room:
        if cut.task_length == _SHORTEST_TASK:
            break
        cut = replace(cut, task_length=max(length, _SHORTEST_TASK))
        length = length * 3 // 4
    return cut


def _shortened(prompt: Message, length: int | None) -> Message:
    """What was typed matters more than what was attached, so that goes first."""
    if length is None:
        return prompt
    return replace(prompt, parts=(Text(two_ends(prompt.own_text or prompt.text, length)),))


def _trimmed(message: Message, keep: int | None) -> Message:
    return trimmed(message, keep) if keep and message.role == "tool" else message
