"""How the chat's panels read a patch, and draw a size."""

import pytest

from omni_client.chat.panels import patches
from omni_client.render import size_bars
from tests.support.repository import Repository


def test_a_patch_from_git_keeps_odd_names_and_lines_that_look_like_headers(tmp_path):
    repo = Repository(tmp_path, tmp_path).init()
    repo.write({"a b/é\t.txt": "-- a\nkept\n", "gone": "x\n", "image": "\0a"})
    repo.commit()
    repo.write({"a b/é\t.txt": "kept\n++ b\ndiff --git a b", "gone": None, "image": "\0b"})
    files = patches.parse(repo.git("diff"))
    assert [(each.path, each.remark, each.added, each.removed) for each in files] == [
        ("a b/é\t.txt", "", 2, 1),
        ("gone", "deleted", 0, 1),
        ("image", "binary", 0, 0),
    ]
    lines = ["".join(text for text, _ in line) for line in patches.lines_of(files)[1:5]]
    assert lines == ["   1 --- a", "   1  kept", "   2 +++ b", "   3 +diff --git a b"]


@pytest.mark.parametrize(
    ("sizes", "most", "drawn"),
    [
        ((10, 30, 60), 100, "█▒▒▒░░░░░░"),
        ((0, 1, 0), 10_000, "▒         "),
        ((0, 0, 0), 0, "          "),
        ((100, 0, 100), 50, "█████░░░░░"),
    ],
)
def test_a_bar_fills_its_cells_exactly(sizes, most, drawn):
    assert "".join(text for text, _ in size_bars.bar(sizes, most, 10)) == drawn


def test_a_size_takes_at_most_four_cells():
    sizes = (999, 1000, 9949, 9950, 999_499, 999_500)
    assert [*map(size_bars.short, sizes)] == ["999", "1.0k", "9.9k", "10k", "999k", "1.0M"]
