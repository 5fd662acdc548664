"""`omni wait`."""

from inline_snapshot import snapshot

from tests.support.output import output_of


def test_wait_after_a_finished_turn_prints_its_reply(example):
    assert output_of(example, "wait", "parser") == snapshot("echo: Add tests for it.\n")
