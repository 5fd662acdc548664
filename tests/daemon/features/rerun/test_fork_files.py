import pytest

from omni_daemon.features.rerun.fork_files import Files, files_for_race, files_for_rerun
from omni_protocol.errors import OmniError
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Send


def rerun(flags):
    return Rerun(session=None, message="0", **dict.fromkeys(flags.split(), True))


@pytest.mark.parametrize(
    ("flags", "files"),
    [
        ("", Files.SHARED),
        ("share", Files.SHARED_ANYWAY),
        ("files", Files.RESTORED),
        ("files share", Files.RESTORED),
        ("worktree", Files.WORKTREE_AS_THEN),
        ("worktree share", Files.WORKTREE_AS_THEN),
        ("worktree current_files", Files.WORKTREE_AS_NOW),
    ],
)
def test_a_reruns_flags_make_one_choice(flags, files):
    assert files_for_rerun(rerun(flags)) is files


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("worktree files", "exclude each other"),
        ("current_files", "is for a worktree"),
        ("current_files files", "is for a worktree"),
    ],
)
def test_flags_that_contradict_each_other_are_refused(flags, words):
    with pytest.raises(OmniError, match=words):
        files_for_rerun(rerun(flags))


@pytest.mark.parametrize(
    ("task", "files"),
    [
        (rerun(""), Files.WORKTREE_AS_THEN),
        (rerun("share"), Files.WORKTREE_AS_THEN),
        (rerun("current_files"), Files.WORKTREE_AS_NOW),
        (Send(text="hi", new=True), Files.WORKTREE_AS_NOW),
    ],
)
def test_a_race_gets_worktrees_without_asking(task, files):
    assert files_for_race(task) is files


def test_a_race_cannot_restore_files_in_place():
    with pytest.raises(OmniError, match="cannot share one folder"):
        files_for_race(rerun("files"))
