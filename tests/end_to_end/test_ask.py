"""`omni ask`."""

import pytest


def test_an_aside_is_shown_but_never_in_the_context_even_during_a_turn(omni, model):
    omni("send", "one")
    sender = omni.start("send", "HANG")
    sender.stdout.read(9)
    assert omni("ask", "sideways") == "echo: sideways"
    assert model.last.texts[:2] == ["one", "echo: one"]
    model.release()
    sender.wait()
    omni("daemon", "stop")
    omni("send", "two")
    assert b"sideways" not in model.last.raw
    assert "aside: sideways" in omni("show")
    assert len(omni.texts()) == 6


@pytest.mark.parametrize("engine", ["chat", "claude"])
def test_an_answer_to_ask_that_is_cut_short_is_an_error(omni, model, engine):
    omni("send", "-e", engine, "one")
    model.cut_next("length")
    assert "cut short" in omni.fails("ask", "why?")
