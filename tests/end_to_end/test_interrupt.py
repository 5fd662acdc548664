"""`omni interrupt`."""

from inline_snapshot import snapshot

from tests.support.output import output_of


def test_retract_puts_the_prompt_in_the_draft_and_send_now_cuts_in(omni, model):
    omni("send", "one")
    omni("send", "--no-wait", "HANG")
    omni("draft", "--set", "half typed")
    omni("interrupt", "--retract")
    assert omni.texts() == ["one", "echo: one"]
    omni.kill_daemon()
    assert omni("draft") == "HANG\n\nhalf typed"
    assert omni("draft", "--edit", "--send", env=omni.editor("text = 'whole'")) == "echo: whole"
    assert omni("draft") == ""

    sender = omni.start("send", "HANG")
    sender.stdout.read(9)
    assert omni("send", "--now", "urgent") == "echo: urgent"
    assert sender.wait() == 130


def test_interrupt_without_a_turn_says_so(example):
    assert output_of(example, "interrupt", "parser") == snapshot("""\
session1  Idle
--- stderr
note: No turn was running.
""")
