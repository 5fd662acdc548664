"""`omni diff`."""

from inline_snapshot import snapshot

from tests.support.attempts import attempt, place_of
from tests.support.output import output_of


def test_diff_stat_shows_no_messages(omni, quick_repo):
    session, _ = attempt(omni, quick_repo, "echo x > new")
    shown = omni("diff", session, "--stat")
    assert "part at message 0" in shown and "added     new" in shown
    assert "hello" not in shown
    assert "RUN" not in shown


def test_diff_shows_the_messages_and_files_in_which_a_fork_differs(omni, quick_repo):
    session, _ = attempt(omni, quick_repo, "echo new > src/b.py")
    assert output_of(omni, "diff", session) == snapshot("""\
They share 0 messages, and part at message 0.

session1  Idle  shell  /project

0 [user]
hello

1 [assistant]
done

session2  Idle  shell  /omni/worktrees/project-00000001

0 [user]
RUN echo new > src/b.py

1 [assistant]
→ execute RUN echo new > src/b.py

2 [tool]

3 [assistant]
done

Files, from session1 to session2:
  modified  src/b.py

diff --git a/src/b.py b/src/b.py
index 6178079..3e75765 100644
--- a/src/b.py
+++ b/src/b.py
@@ -1 +1 @@
-b
+new
""")


def test_diff_compares_an_attempt_with_another_or_with_its_source(omni, repo, raced):
    compared = omni("diff", "try-1", "try-2")
    assert "part at message 0" in compared and f"+{place_of(omni, repo, 'try-2').root}" in compared
    assert "-wrong\n+uncommitted" in omni("diff", "try-1")


def test_diff_of_revisions_has_the_files_that_their_turns_left(omni, quick_repo):
    omni("send", "RUN echo first > src/b.py")
    omni("send", "RUN echo second > src/b.py")
    omni("edit-history", "--drop", "4-")
    assert "-b\n+first" in omni("diff", "@0", "@1")
    assert "-first\n+second" in omni("diff", "@1")
