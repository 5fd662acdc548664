from hypothesis import given
from hypothesis import strategies as st

from omni_daemon.history.word_diff import folded, marked_lines

lines = st.lists(st.text("ab ,é", max_size=8), max_size=6)


def side(marked, left_out):
    kept = (line for line in marked if [span.kind for span in line] != [left_out])
    return ["".join(span.text for span in line if span.kind != left_out) for line in kept]


def plain(marked):
    return [[(span.kind, span.text) for span in line] for line in marked]


@given(lines, lines)
def test_both_texts_can_be_read_back_from_the_marks(old, new):
    marked = list(marked_lines(old, new))
    assert (side(marked, "added"), side(marked, "removed")) == (old, new)


def test_lines_with_little_in_common_are_shown_whole():
    marked = marked_lines(["use a queue here"], ["that was a mistake"])
    assert plain(marked) == [[("removed", "use a queue here")], [("added", "that was a mistake")]]


def test_each_change_in_a_very_long_line_is_marked():
    line = "port 8080, " * 5000
    [marked] = marked_lines([line], [line.replace("8080", "9090")])
    assert [span.text for span in marked if span.kind == "added"] == ["9090"] * 5000


def test_unchanged_lines_far_from_a_change_are_folded():
    old = [f"line {number}" for number in range(300)]
    shown = plain(folded(list(marked_lines(old, [*old[:5], "line five", *old[6:]])), 6))
    assert shown == [
        [("skipped", "4 more lines")],
        [("same", "line 4")],
        [("same", "line "), ("removed", "5"), ("added", "five")],
        [("same", "line 6")],
        [("skipped", "293 more lines")],
    ]


def test_a_replacement_is_marked_without_matching(monkeypatch):
    monkeypatch.delattr("difflib.SequenceMatcher.get_opcodes")
    marked = marked_lines(["go on", "a red car is a red car"], ["go on", "a big van is a big van"])
    change = [("removed", "red car"), ("added", "big van")]
    assert plain(marked) == [
        [("same", "go on")],
        [("same", "a "), *change, ("same", " is a "), *change],
    ]


def test_words_that_only_moved_along_are_not_marked():
    marked = marked_lines(["one two three four"], ["two three four five"])
    assert plain(marked) == [[("removed", "one "), ("same", "two three four"), ("added", " five")]]
