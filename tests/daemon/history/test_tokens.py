import pytest

from omni_daemon.history.tokens import tokens_of
from omni_protocol.messages import Attachment, Message, Opaque
from tests.support.messages import prompt, result


@pytest.mark.parametrize(("text", "tokens"), [("", 0), ("a", 1), ("abcd", 1), ("日本語", 3)])
def test_text_costs_a_token_for_every_four_bytes_begun(text, tokens):
    assert tokens_of(prompt(text)) == tokens


def test_a_result_costs_what_its_content_does():
    assert tokens_of(result("c", "x" * 400)) == 100


@pytest.mark.parametrize("size", [4, 4_000_000])
def test_an_image_costs_the_same_at_any_size(size):
    assert tokens_of(Message("user", (Attachment("image/png", "A" * size),))) == 1600


def test_a_large_pdf_costs_by_its_size():
    assert tokens_of(Message("user", (Attachment("application/pdf", "A" * 500_000),))) == 10_000


def test_an_engines_own_item_costs_nothing():
    assert tokens_of(Message("assistant", (Opaque("x" * 1000),))) == 0
