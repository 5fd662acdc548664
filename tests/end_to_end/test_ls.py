"""`omni ls`."""

from inline_snapshot import snapshot

from tests.support.output import output_of


def test_ls_puts_those_that_need_you_first_and_draws_forks(omni):
    failed = omni.json("send", "FAIL 400", status=1)["session"]
    source = omni.json("send", "--new", "--name", "main", "one")["session"]
    fork = omni.json("rerun", source, "0", "two")["session"]
    assert [session["id"] for session in omni.json("ls")] == [failed, fork, source]
    lines = omni("ls", "--tree").splitlines()
    assert [line.split()[0] for line in lines] == ["ID", failed, source, f"└─{fork}"]
    assert "Needs you / Failed" in lines[1]
    assert "main: one" in lines[2]
    assert "echo: two" in lines[3]


def test_ls_prints_a_table(example):
    assert output_of(example, "ls") == snapshot("""\
ID        STATUS  ENGINE  AGE  TITLE                    LAST
session1  Idle    chat    0s   Document it.             echo: Document it.
session2  Idle    chat    0s   parser: Write a parser.  echo: Add tests for it.
""")


def test_the_tree_puts_a_fork_below_its_source(example):
    assert output_of(example, "ls", "--tree") == snapshot("""\
ID          STATUS  ENGINE  AGE  TITLE                    LAST
session1    Idle    chat    0s   parser: Write a parser.  echo: Add tests for it.
└─session2  Idle    chat    0s   Document it.             echo: Document it.
""")
