"""`omni log`."""

from inline_snapshot import snapshot

from tests.support.output import output_of


def test_log_lists_the_revisions_newest_first(example):
    assert output_of(example, "log", "parser") == snapshot("""\
  REV  KIND   AGE  BY    MESSAGES  WHAT
* 2    turn   0s   test  4         Add tests for it.
  1    turn   0s   test  2         Write a parser.
  0    start  0s   test  0         new session
""")
