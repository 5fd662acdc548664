"""`omni retry`."""

from inline_snapshot import snapshot

from tests.support.omni import eventually
from tests.support.output import output_of


def test_the_queue_is_held_after_an_interrupt_until_retry(omni, model):
    omni("send", "--no-wait", "HANG")
    model.wait(0)
    waiting = omni.start("send", "queued")
    eventually(lambda: omni.json("queue"))
    assert "on hold: 1" in omni.run("interrupt").stderr
    assert waiting.wait() == 1
    assert "held" in waiting.stderr.read()
    assert "on hold: 1" in omni.run("send", "FAIL 400", status=1).stderr
    assert "queued" not in omni.texts()
    omni("undo")
    omni("retry")
    omni("wait")
    assert model.last.texts.count("HANG") == 1
    assert model.last.texts[-1] == "queued"


def test_a_failed_turn_keeps_its_prompt_and_retry_does_not_repeat_it(omni, model):
    model.fail_next(429, times=99)
    assert "omni retry" in omni.fails("send", "hello")
    assert omni.json("wait", status=1)["status"] == "failed"
    model.recover()
    assert omni("retry") == "echo: hello"
    assert model.last.texts == ["hello"]
    assert "no unfinished turn" in omni.fails("retry")


def test_retry_after_a_finished_turn_is_refused(example):
    assert output_of(example, "retry", "parser") == snapshot("""\
--- stderr
error: Session session1 has no unfinished turn.
hint: `omni rerun session1 last-user --no-edit` asks again in a fork.
--- exit 1
""")
