import re
from bisect import bisect_left

_BEFORE = 30
_AFTER = 90
_SPACE = re.compile(r"\s+")


def snippet_of(words: str, needle: str) -> tuple[str, tuple[int, int]] | None:
    """A line around the first match of a folded query, and where in it the match is."""
    lower = words.casefold()
    if (start := lower.find(needle)) < 0:
        return None
    end = start + len(needle)
    if len(lower) != len(words):  # Folding makes two letters of some, such as ß.
        start, end = _unfolded(words, start + 1) - 1, _unfolded(words, end)
    before = "…" * (start > _BEFORE) + words[max(start - _BEFORE, 0) : start]
    after = words[end : end + _AFTER] + "…" * (end + _AFTER < len(words))
    before, match, after = (_SPACE.sub(" ", text) for text in (before, words[start:end], after))
    before = before.lstrip()
    return before + match + after.rstrip(), (len(before), len(before) + len(match))


def _unfolded(words: str, length: int) -> int:
    """How many characters it takes to make `length` folded ones."""
    return bisect_left(range(len(words)), length, key=lambda n: len(words[:n].casefold()))
