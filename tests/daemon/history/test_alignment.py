from hypothesis import given
from hypothesis import strategies as st

from omni_daemon.history.alignment import align
from omni_daemon.history.outline import Row

keys = st.lists(st.integers(0, 9), max_size=12)


def aligned(old, new, *identities):
    rows = ([Row(key, "user") for key in side] for side in (old, new))
    return list(align(*rows, [lambda row: row.key, *identities]))


@given(keys, keys)
def test_each_row_of_both_sides_comes_once_and_in_order(old, new):
    pairs = aligned(old, new, lambda row: row.key % 2)
    assert [a for a, _ in pairs if a is not None] == list(range(len(old)))
    assert [b for _, b in pairs if b is not None] == list(range(len(new)))


def test_one_moved_row_leaves_the_others_paired():
    assert aligned([1, 2, 3], [3, 1, 2]) == [(None, 0), (0, 1), (1, 2), (2, None)]


def test_a_later_identity_pairs_only_between_the_pairs_of_an_earlier_one():
    assert aligned([11, 2], [2, 21], lambda row: row.key % 10) == [(0, None), (1, 0), (None, 1)]
