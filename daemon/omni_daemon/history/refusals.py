"""Working out what to change in a context that a provider has refused."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from omni_daemon.history.changes import has_attachment
from omni_protocol.messages import Message

# Each API words it differently, as in "210000 tokens > 200000 maximum", "maximum context length
# is 8192 tokens" and "exceeds the available context size (4096 tokens)".
_NUMBER = r"(?<![\w.-])(\d{1,3}(?:,\d{3})+|\d{3,9})(?![\w-])"
_LIMIT = re.compile(
    rf"(?:>|maximum|context (?:size|length|window)|limit of|n_ctx\b)\D{{0,40}}?{_NUMBER}", re.I
)
_HTTP_STATUSES = (400, 413, 422, 500)
# With less than this in a history, something else fills the window.
_LEAST_WORTH_CUTTING = 200
_SHARE_BESIDE_REPLY = 0.9
# Beside a prompt that is this many times its size, the history is not to blame.
_DWARFING = 4


class Overflow(NamedTuple):
    """The estimated sizes of a request that was refused as too large."""

    history: int
    prompt: int
    reserved: int
    """The engine's own prompt and the system prompt."""
    window: int
    is_window_known: bool

    def room(self, words: str) -> int | None:
        """Returns how many tokens of history and prompt should fit, or None if no cut can help.

        `words` are the provider's.
        """
        sent = self.history + self.prompt
        size = sent + self.reserved
        limit, counted = sizes_in(words)
        if limit and counted:
            # The provider's figures are in its own tokens, and include the engine's prompt.
            fixed = min(self.reserved, counted - sent // 2, limit * 9 // 10)
            fixed = max(fixed, min(counted - 2 * sent, limit // 2), 0)
            fits = sent * (limit - fixed) // (counted - fixed)
        elif limit and limit < size:
            fits = max(limit - self.reserved, limit // 10)
        elif limit or (self.is_window_known and size > self.window // 2):
            fits = sent - min(size // 5, sent // 2)  # The window is right, so the estimate was low.
        elif self.prompt > self.history * _DWARFING:
            return None
        else:
            fits = self.prompt + self.history // 2
        if self.history < _LEAST_WORTH_CUTTING or self.prompt >= fits:
            return None
        return self.prompt + int((fits - self.prompt) * _SHARE_BESIDE_REPLY)

    @property
    def is_mostly_prompt(self) -> bool:
        return self.prompt >= max(_LEAST_WORTH_CUTTING, min(self.history, self.window // 2))


def sizes_in(words: str) -> tuple[int | None, int | None]:
    """Returns the limit and the size of the request, as far as an error states them."""

    def numbers(pattern: re.Pattern[str] | str) -> list[int]:
        found = (int(digits.replace(",", "")) for digits in re.findall(pattern, words))
        return [number for number in found if number not in _HTTP_STATUSES]

    if "token" not in words.lower() or not (limits := numbers(_LIMIT)):
        return None, None
    limit = min(limits)
    return limit, next((number for number in numbers(_NUMBER) if number > limit), None)


def suspect_attachments(messages: Sequence[Message], engine: str) -> tuple[str, ...]:
    """Returns the ids of the messages whose attachments may have caused a refusal.

    Those before this engine's last reply were accepted once, so newer ones are tried first.
    """
    replies = (
        at
        for at, message in enumerate(messages)
        if message.role == "assistant" and message.engine == engine and not message.synthetic
    )
    newer = messages[max(replies, default=0) :]
    suspects = [*filter(has_attachment, newer)] or filter(has_attachment, messages)
    return tuple(message.id for message in suspects)
