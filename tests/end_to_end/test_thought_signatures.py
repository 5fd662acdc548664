"""Gemini's thought signatures, on their way through the store."""

import pytest

from tests.support.talk import Talk


@pytest.mark.slow
def test_signatures_reach_a_fork_and_no_export_and_go_with_an_edit_before_them(omni):
    talk = Talk(omni, "gemini", model="gemini-3.8-flash", permissions="all")
    talk.say("RUN echo one")
    talk.say("next")
    live, signature = omni.model.last, omni.model.last.signature("")
    assert talk.heard(signature)

    talk.rerun(talk.id, 4, "next")
    assert omni.model.last.body["contents"] == live.body["contents"]
    for form in ("omni", "openai", "anthropic", "markdown"):
        assert signature not in omni("export", talk.id, "--format", form)

    talk.edit("edit 0\npick 1-5", {0: "RUN echo two"})
    assert "no thought signature" in omni("context", talk.id)
    talk.say("again")
    assert not talk.heard(signature)
