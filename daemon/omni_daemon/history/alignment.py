"""Pairing the entries of two versions of a history, so that each change can be shown in place."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence

from omni_daemon.history.outline import Row

Pair = tuple[int | None, int | None]
"""A place in the old rows and one in the new. A row that only one of them has goes with None."""
Identity = Callable[[Row], Hashable]


def align(old: Sequence[Row], new: Sequence[Row], identities: Sequence[Identity]) -> Iterator[Pair]:
    """Pairs rows by the first identity, what lies between those pairs by the second, and so on.

    This is patience diff. Unlike difflib, it stays quick when thousands of rows have changed.
    """

    def between(left: range, right: range, rules: Sequence[Identity]) -> Iterator[Pair]:
        if not (left and right and rules):
            yield from ((at, None) for at in left)
            yield from ((None, at) for at in right)
            return
        places = _places(new, right, rules[0])
        found = _places(old, left, rules[0]).items()
        x, y = left.start, right.start
        for a, b in _in_order([(at, places[key]) for key, at in found if key in places]):
            if a > x or b > y:
                yield from between(range(x, a), range(y, b), rules[1:])
            yield a, b
            x, y = a + 1, b + 1
        yield from between(range(x, left.stop), range(y, right.stop), rules[1:])

    return between(range(len(old)), range(len(new)), identities)


def _places(rows: Sequence[Row], within: range, identity: Identity) -> dict[Hashable, int]:
    """Numbers the rows that share an identity, so that the second goes with the second."""
    seen: Counter[Hashable] = Counter()
    places: dict[Hashable, int] = {}
    for at in within:
        seen[key := identity(rows[at])] += 1
        places[key, seen[key]] = at
    return places


def _in_order(pairs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Returns the most pairs whose second places rise, as their first ones do."""
    ends: list[tuple[int, int]] = []  # The best last pair for a run of each length.
    previous: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run, at = [], ends[-1] if ends else None
    while at:
        run.append(at)
        at = previous[at]
    return run[::-1]
