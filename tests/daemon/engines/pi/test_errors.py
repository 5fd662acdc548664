import pytest

from omni_daemon.engines.pi import errors
from omni_protocol.errors import Problem


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("401 Incorrect key", "not_logged_in"),
        ("No API key found for openai.", "not_logged_in"),
        ("OpenAI API error (429): Slow down", "rate_limit"),
        ('404 {"error": {"message": "model: nope"}}', "unknown_model"),
        ("400 prompt is too long: 210000 tokens > 200000 maximum", "context_too_long"),
        ("400 messages.1.content.0: Invalid `signature` in `thinking` block", "reasoning_refused"),
        ("400 Could not process image", "attachment_refused"),
        ("Connection error.", "provider"),
    ],
)
def test_a_providers_error_is_classified(words, kind):
    assert errors.of_provider(words).kind == kind


def test_a_providers_json_is_shown_as_its_message():
    problem = errors.of_provider('529 {"type": "error", "error": {"message": "Overloaded"}}')

    assert problem.message == "pi: 529 Overloaded"


def test_an_old_node_is_named_as_the_cause():
    words = "The requested module 'node:module' does not provide an export named 'x'"

    assert "Node 22.19" in errors.of_start(Problem("engine_died", words)).hint
