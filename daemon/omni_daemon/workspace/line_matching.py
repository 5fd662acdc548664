"""Pairing the lines of two versions of a file.

difflib takes too long over hundreds of versions, so it is given only the lines around each change.
"""

from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

_FIRST_WINDOW = 12
# So many equal lines in a row show that a change has ended.
_SURE_RUN = 5


def equal_runs(old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[Match]:
    """Yields the runs of lines that both versions have, in order."""
    i = j = 0
    while i < len(old) and j < len(new):
        size = _run_length(old, new, i, j)
        runs = [Match(i, j, size)] if size else _through_change(old, new, i, j)
        if not runs:
            return
        yield from runs
        i, j = runs[-1].a + runs[-1].size, runs[-1].b + runs[-1].size


def _run_length(old: Sequence[bytes], new: Sequence[bytes], i: int, j: int) -> int:
    """It compares slices, which is far quicker than comparing line by line."""
    most, size = min(len(old) - i, len(new) - j), 0
    for stride in (256, 16, 1):
        while (end := size + stride) <= most and old[i + size : i + end] == new[j + size : j + end]:
            size = end
    return size


def _through_change(old: Sequence[bytes], new: Sequence[bytes], i: int, j: int) -> list[Match]:
    """Returns the runs up to the first that is sure, or up to the end of the files."""
    window = _FIRST_WINDOW
    while True:
        matcher = SequenceMatcher(None, old[i : i + window], new[j : j + window])
        runs = [Match(i + a, j + b, size) for a, b, size in matcher.get_matching_blocks()[:-1]]
        if i + window >= len(old) and j + window >= len(new):
            return runs
        if sure := [at for at, run in enumerate(runs) if run.size >= _SURE_RUN]:
            return runs[: sure[0] + 1]
        window *= 4
