"""Ranges of messages, as people write them: `4-19`, or `4` for just one."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from omni_protocol.errors import OmniError

_RANGE = re.compile(r"\s*([0-9]{1,9})(?:\s*([-–])\s*([0-9]{1,9})?)?\s*")


def is_range(word: str) -> bool:
    match = _RANGE.fullmatch(word)
    return match is not None and match[2] is not None


def parse_range(word: str, count: int) -> range:
    """Reads a range within a history of `count` messages. `4-` runs to the end."""
    match = _RANGE.fullmatch(word)
    if not match:
        hint = "Write an index, such as 4, or a range, such as 4-19."
        raise OmniError("usage", f"{word[:40]!r} is not a range of messages.", hint)
    first = int(match[1])
    last = int(match[3]) if match[3] else max(first, count - 1) if match[2] else first
    if last < first:
        raise OmniError("usage", f"The range {word} runs backwards.", f"Write {last}-{first}.")
    if last >= count:
        held = f"The messages are 0 to {count - 1}." if count else "There are no messages."
        raise OmniError("not_found", f"There is no message {last}.", held)
    return range(first, last + 1)


def written(indexes: range) -> str:
    return f"{indexes[0]}-{indexes[-1]}" if len(indexes) > 1 else str(indexes[0])


def spans(indexes: Iterable[int]) -> Iterator[str]:
    """Writes each run of consecutive indexes as one range."""
    for _, group in groupby(enumerate(indexes), lambda pair: pair[1] - pair[0]):
        run = [index for _, index in group]
        yield written(range(run[0], run[-1] + 1))
