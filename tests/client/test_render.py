import pytest

from omni_client.render import words
from omni_client.render.table import table
from omni_protocol.views import Session

FAMILY = "👨\u200d👩\u200d👧"


@pytest.mark.parametrize(("text", "cells"), [("สวัสดี", 4), (FAMILY, 2), ("❤\ufe0f", 2), ("👍🏽", 2)])
def test_columns_line_up_after_any_script(text, cells):
    assert table(["TITLE", "LAST"], [[text, "x"]]).splitlines()[1] == f"{text}{' ' * (7 - cells)}x"


def test_clipping_never_splits_an_emoji():
    assert words.clipped(FAMILY * 3, 5) == FAMILY * 2 + "…"


@pytest.mark.parametrize(
    ("engine", "model", "shown"),
    [
        ("codex", None, "codex"),
        ("codex", "gpt-5.5", "codex:gpt-5.5"),
        ("chat", "llama", "chat:llama"),
        ("claude", "haiku", "claude:haiku"),
        ("claude", "opus", "claude:claude-opus-5-6"),
        ("claude", None, "claude:claude-opus-5-6"),
    ],
)
def test_the_model_of_the_last_reply_is_shown_only_while_it_still_applies(engine, model, shown):
    session = Session(id="s", cwd="/", engine=engine, model=model, answered_by="claude-opus-5-6")
    assert words.engine_and_model(session) == shown
