"""`omni show`."""

from inline_snapshot import snapshot

from tests.support.output import output_of


def test_show_prints_each_message_with_its_index(example):
    assert output_of(example, "show", "parser") == snapshot("""\
session1  Idle  parser  chat:rehearsal  /project

0 [user]
Write a parser.

1 [assistant]
echo: Write a parser.

2 [user]
Add tests for it.

3 [assistant]
echo: Add tests for it.
""")


def test_a_misspelt_session_name_gets_a_suggestion(example):
    assert output_of(example, "show", "parsr") == snapshot("""\
--- stderr
error: There is no session parsr.
hint: Did you mean parser?
--- exit 1
""")


def test_show_without_any_session_says_how_to_start_one(omni):
    assert output_of(omni, "show") == snapshot("""\
--- stderr
error: There is no session in this directory.
hint: Start one with `omni send "..."`, or name one from `omni ls`.
--- exit 1
""")
