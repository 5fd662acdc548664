"""Finds what is new in a prompt.

CodeCompanion counts a message as sent only once it has a whole reply. So after a stop or an error,
it puts that message in front of the next one.
"""

import re

from omni_client.acp.params import Block, TextBlock

# An editor that splits one message at a link goes on in the middle of a sentence.
_MID_SENTENCE = re.compile(r"[\s,.;:?!)]")
_COMMAND = re.compile(r"\s*/[\w:.$-]+(\s|$)")


class Repeats:
    def __init__(self) -> None:
        self._unanswered: list[Block] = []
        """The last prompt as it came, unless it had a whole reply."""
        self._undelivered: list[Block] = []
        """The message in it, unless the session took that."""

    def without_repeats(self, blocks: list[Block]) -> list[Block]:
        count = len(self._unanswered)
        has_repeat = count and blocks[:count] == self._unanswered
        fresh = blocks
        if has_repeat and _begins_a_message(rest := blocks[count:]):
            fresh = rest if _is_command(rest) else self._undelivered + rest
        # What the editor attaches to every chat must not turn omni's command into a prompt.
        if len(fresh) > 1 and all(map(_is_words, fresh[-2:])) and _is_command(fresh[-1:], "/omni-"):
            fresh = fresh[-1:]
        self._unanswered, self._undelivered = blocks, [] if _is_command(fresh) else fresh
        return fresh

    def delivered(self) -> None:
        self._undelivered = []

    def answered(self) -> None:
        self._unanswered = []


def _is_words(block: Block) -> bool:
    return isinstance(block, TextBlock)


def _first_text(blocks: list[Block]) -> str:
    return next((block.text for block in blocks if isinstance(block, TextBlock)), "")


def _begins_a_message(blocks: list[Block]) -> bool:
    text = _first_text(blocks)
    return bool(text) and (_is_command(blocks) or not _MID_SENTENCE.match(text))


def _is_command(blocks: list[Block], prefix: str = "/") -> bool:
    text = _first_text(blocks[:1])
    return bool(_COMMAND.match(text)) and text.lstrip().startswith(prefix)
