"""`omni interrupt`."""

from inline_snapshot import snapshot

from tests.support.output import output_of


def test_retract_moves_the_prompt_to_a_draft_that_survives_a_crash(omni):
    omni("send", "one")
    omni("send", "--no-wait", "HANG")
    omni("draft", "--set", "half typed")
    omni("interrupt", "--retract")
    assert omni.texts() == ["one", "echo: one"]
    omni.kill_daemon()
    assert omni("draft") == "HANG\n\nhalf typed"


def test_interrupt_without_a_turn_says_so(example):
    assert output_of(example, "interrupt", "parser") == snapshot("""\
session1  Idle
--- stderr
note: No turn was running.
""")
