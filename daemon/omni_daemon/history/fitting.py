"""Cutting a history that is too large for the model."""

from collections.abc import Sequence

from omni_daemon.history.changes import trimmed, unbound
from omni_daemon.history.tokens import tokens_of, total_tokens
from omni_protocol.messages import Cut, Message

# A cut leaves room to grow. Otherwise it would move every turn, and no prompt cache could hit.
_SHARE_KEPT = 0.7
_TRIM_STEPS = (32_000, 8_000, 2_000, 400)


def cut_to_fit(messages: Sequence[Message], window: int, prompt: Message | None) -> Cut | None:
    """Returns a cut that keeps the latest whole turns, or None if the whole history fits.

    If even the last turn is too large, its tool outputs are trimmed. If that is not enough, only
    the prompt is sent.
    """
    reserved = tokens_of(prompt) if prompt else 0
    sizes = list(map(tokens_of, messages))
    if not messages or sum(sizes) + reserved <= window:
        return None
    room = int(window * _SHARE_KEPT) - reserved
    starts = [at for at, message in enumerate(messages) if message.role == "user"] or [0]
    first, used, end = None, 0, len(messages)
    for start in reversed(starts):
        used += sum(sizes[start:end])
        if used > room:
            break
        first = end = start
    if first is not None:
        return Cut(messages[first].id, window)
    last_turn = messages[starts[-1] :]
    if used + reserved <= window and starts[-1] > 0:
        return Cut(last_turn[0].id, window)
    for keep in _TRIM_STEPS:
        cut = Cut(last_turn[0].id, window, keep)
        if total_tokens(after_cut(last_turn, cut)) <= room:
            return cut
    return Cut(prompt.id if prompt else "", window)


def after_cut(messages: Sequence[Message], cut: Cut) -> list[Message]:
    """Returns the messages that the cut lets through, without their reasoning."""
    ids = [message.id for message in messages]
    kept = messages[ids.index(cut.first) :] if cut.first in ids else []
    return [
        unbound(
            trimmed(message, cut.trim_to) if cut.trim_to and message.role == "tool" else message
        )
        for message in kept
    ]
