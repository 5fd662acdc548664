import pytest

from omni_daemon.history.tokens import Scale, tokens_of
from omni_protocol.messages import Attachment, Message, Opaque, Thinking
from tests.support.messages import prompt, result


@pytest.mark.parametrize(("text", "tokens"), [("", 0), ("a", 1), ("abcd", 1), ("日本語", 3)])
def test_four_letters_or_one_ideograph_make_a_token(text, tokens):
    assert tokens_of(prompt(text)) == tokens


def test_a_result_costs_what_its_content_does():
    assert tokens_of(result("c", "x" * 400)) == 100


def test_digits_and_punctuation_cost_more_than_words():
    listing = "-rw-r--r-- 1 root root 339632 Jan  2 12:36 a.xz\n" * 20
    prose = "It reads the file, and then says what it has found there.\n" * 20
    assert 1.7 < len(listing) / tokens_of(prompt(listing)) < 2.4
    assert 3.5 < len(prose) / tokens_of(prompt(prose)) < 4.5


def test_a_long_number_costs_less_than_its_digits_apart():
    assert tokens_of(prompt("123456789")) < sum(tokens_of(prompt(n)) for n in ("12",) * 4)


def test_reasoning_costs_what_its_signature_holds():
    assert tokens_of(Message("assistant", (Thinking("short", "s" * 5000),))) == 1000


def test_a_models_ratio_does_not_apply_to_an_image():
    message = Message("user", (Attachment("image/png", "AAAA"),))
    assert Scale(2.0).of(message) == tokens_of(message) > 0


def test_an_engines_own_item_costs_nothing():
    assert tokens_of(Message("assistant", (Opaque("x" * 1000),))) == 0
