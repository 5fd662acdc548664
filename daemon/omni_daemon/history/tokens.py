"""Estimating sizes without a tokenizer. history/calibration.py fits the estimate to a model."""

import string
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from omni_daemon.attachments.weight import attachment_tokens
from omni_protocol.messages import (
    Attachment,
    Message,
    Opaque,
    Part,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

# What a byte of UTF-8 costs, in eighths of a token of Claude 4. The weights of ASCII follow a fit
# to the API's counts in real coding sessions. Any byte that is not listed is punctuation.
_PUNCTUATION = 6
_EIGHTHS: dict[bytes, int] = {
    string.ascii_lowercase.encode(): 2,
    string.ascii_uppercase.encode(): 4,
    string.digits.encode(): 7,
    b" \t\r": 1,
    b"\n": 8,
    bytes(range(0x80, 0xC0)): 1,  # These follow the first byte of a character.
    bytes(range(0xC0, 0xE0)): 2,  # These begin accented Latin, Greek, Cyrillic and Arabic.
    bytes(range(0xE0, 0xF0)): 6,  # These begin Chinese, Japanese, Korean and most symbols.
    bytes(range(0xF0, 0x100)): 8,  # These begin emoji.
}
# Each byte becomes one that has as many bits set as it costs. Counting bits then adds up a whole
# text in C, many times faster than `sum` does.
_WEIGHTS = bytes(
    2 ** next((cost for group, cost in _EIGHTHS.items() if byte in group), _PUNCTUATION) - 1
    for byte in range(256)
)
# Tokenizers take digits in groups, so each group saves a token. No other byte has their weight.
_THREE_DIGITS = b"000".translate(_WEIGHTS)
# The markup that a provider puts around a tool call and its result.
_CALL_TOKENS = 70
# A signature holds the whole reasoning, encrypted. The text beside it may be only a summary.
_SIGNATURE_CHARACTERS_PER_TOKEN = 5


def text_tokens(text: str) -> int:
    weighed = text.encode().translate(_WEIGHTS)
    return (int.from_bytes(weighed).bit_count() + 7) // 8 - weighed.count(_THREE_DIGITS)


def _input_tokens(call: ToolCall) -> int:
    if isinstance(call.input, str):
        return text_tokens(call.input)
    # A model writes a string argument as it is, without JSON's escapes.
    values = (
        value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for value in call.input.values()
    )
    return text_tokens(" ".join([*call.input, *values]))


class Scale(Struct, frozen=True):
    """How one model counts."""

    ratio: float = 1.0
    """How many tokens it makes of a text that `text_tokens` gives as one."""
    vendor: str = ""
    """Whose rules weigh images and PDFs: anthropic, openai, google or nobody's."""

    def of(self, message: Message) -> int:
        return round(sum(map(self._of_part, message.parts)))

    def total(self, messages: Iterable[Message]) -> int:
        return sum(map(self.of, messages))

    def of_estimate(self, tokens: int) -> int:
        """Converts what `tokens_of` gave, for a caller that does not have the message."""
        return round(tokens * self.ratio)

    def _of_part(self, part: Part) -> float:
        match part:
            case Text():
                return self.ratio * text_tokens(part.text)
            case ToolResult():
                return sum(map(self._of_part, part.content))
            case ToolCall():
                return self.ratio * (_CALL_TOKENS + _input_tokens(part))
            case Thinking():
                sealed = len(part.signature or "") // _SIGNATURE_CHARACTERS_PER_TOKEN
                return self.ratio * max(sealed, text_tokens(part.text))
            case Attachment():
                return attachment_tokens(part, self.vendor)
            case Opaque():
                return 0  # The window's reserve leaves room for the engine's own items.


NEUTRAL = Scale()
tokens_of = NEUTRAL.of
"""The size of a message for no model in particular, which is what the store keeps."""
total_tokens = NEUTRAL.total
