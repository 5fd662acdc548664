"""Making the line that shows a search hit in its context."""

import re
from bisect import bisect_left

from omni_protocol.requests.search import QUERY_CHARACTERS

_BEFORE = 30
_AFTER = 90
_SPACE = re.compile(r"\s+")


def find_folded(needle: str, words: str) -> tuple[int, int] | None:
    """Returns where the first match of a case-folded query starts and ends."""
    lower = words.casefold()
    if (start := lower.find(needle)) < 0:
        return None
    end = start + len(needle)
    if len(lower) != len(words):  # Folding makes two letters of some, such as ß.
        start, end = _unfolded(words, start + 1) - 1, _unfolded(words, end)
    return start, end


def snippet_of(words: str, needle: str) -> tuple[str, tuple[int, int]] | None:
    span = find_folded(needle, words)
    return snippet_around(words, *span) if span else None


def snippet_around(words: str, start: int, end: int) -> tuple[str, tuple[int, int]]:
    """Returns a line around a match, and the match's span in it."""
    end = min(end, start + QUERY_CHARACTERS)  # A regular expression can match any length.
    before = ("…" if start > _BEFORE else "") + words[max(start - _BEFORE, 0) : start]
    after = words[end : end + _AFTER] + ("…" if end + _AFTER < len(words) else "")
    before, match, after = (_SPACE.sub(" ", text) for text in (before, words[start:end], after))
    before = before.lstrip()
    return before + match + after.rstrip(), (len(before), len(before) + len(match))


def _unfolded(words: str, length: int) -> int:
    """Returns how many characters of `words` it takes to make `length` case-folded ones."""
    return bisect_left(range(len(words)), length, key=lambda n: len(words[:n].casefold()))
