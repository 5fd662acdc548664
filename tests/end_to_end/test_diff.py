"""`omni diff`."""

from tests.support.attempts import attempt


def test_diff_stat_shows_no_messages(omni, quick_repo):
    session, _ = attempt(omni, quick_repo, "echo x > new")
    shown = omni("diff", session, "--stat")
    assert "part at message 0" in shown and "added     new" in shown
    assert "hello" not in shown and "RUN" not in shown
