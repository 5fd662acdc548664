"""Each front end words a hint in its own commands."""

import pytest

from omni_client.acp.hints import in_editor_words
from omni_client.chat.hints import in_chat_words
from omni_protocol.errors import OmniError
from omni_protocol.hints import Hint, Suggestion


@pytest.mark.parametrize(
    ("suggestion", "in_chat", "in_editor"),
    [
        (Suggestion("retry", "here"), "`:retry`", "`/omni-retry`"),
        (Suggestion("retry", "other"), "`omni retry other`", "`omni retry other`"),
        (
            Suggestion("retry", "here", ("-e", "codex")),
            "`:set engine codex` and then `:retry`",
            "`omni retry here -e codex`",
        ),
        (Suggestion("queue", "here", ("--release",)), "`:release`", "`omni queue here --release`"),
        (Suggestion("wait", "here"), "`omni wait here`", "`omni wait here`"),
    ],
)
def test_a_command_is_reworded_only_where_the_front_end_has_its_equal(
    suggestion, in_chat, in_editor
):
    problem = OmniError("conflict", "No.", Hint("Use ", suggestion, ".")).problem
    assert in_chat_words(problem, "here").hint == f"Use {in_chat}."
    assert in_editor_words(problem, "here").hint == f"Use {in_editor}."
