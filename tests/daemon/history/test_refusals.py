import pytest

from omni_daemon.history.refusals import Overflow, sizes_in, suspect_attachments
from omni_protocol.messages import Attachment, Message, Text

IMAGE = Attachment("image/png", "AAAA")


@pytest.mark.parametrize(
    ("words", "sizes"),
    [
        ("API Error: 400 prompt is too long: 210345 tokens > 200000 maximum", (200_000, 210_345)),
        (
            "local answered 400: This model's maximum context length is 8192 tokens. However, you "
            "requested 9,100 tokens (8,600 in the messages, 500 in the completion).",
            (8192, 9100),
        ),
        ("request (9000 tokens) exceeds the available context size (4096 tokens)", (4096, 9000)),
        (
            "The input token count (1200000) exceeds the maximum number of tokens allowed "
            "(1048576).",
            (1_048_576, 1_200_000),
        ),
        ("Your input exceeds the context window of this model.", (None, None)),
        ("413 Request exceeds the maximum size of 33554432 bytes", (None, None)),
        ("Too many tokens for the context window of claude-opus-4-20250514", (None, None)),
    ],
)
def test_the_sizes_are_read_from_each_apis_words(words, sizes):
    assert sizes_in(words) == sizes


def overflow(history, prompt=0, window=100_000, is_window_known=True):
    return Overflow(history, prompt, reserved=0, window=window, is_window_known=is_window_known)


def test_a_stated_limit_is_lowered_by_as_much_as_the_estimate_was_low():
    assert overflow(6000).room("12000 tokens > 8000 maximum") == 3600


def test_the_engines_own_prompt_cannot_be_cut():
    found = overflow(6000)._replace(reserved=14_000)
    assert found.room("20000 tokens > 16000 maximum") == 1800


def test_a_known_window_is_missed_only_by_a_little():
    assert overflow(90_000).room("Too long.") == 64_800


def test_with_nothing_to_go_by_the_history_is_halved():
    assert overflow(90_000, is_window_known=False).room("Too long.") == 40_500


@pytest.mark.parametrize("words", ["10000 tokens > 8000 maximum", "Too long."])
def test_no_cut_helps_a_prompt_that_alone_is_too_large(words):
    found = overflow(1000, prompt=9000)
    assert found.room(words) is None
    assert found.is_mostly_prompt


def test_an_attachment_that_was_accepted_before_is_suspected_last():
    old, new = Message("user", (IMAGE,)), Message("user", (IMAGE,))
    answer = Message("assistant", (Text("seen"),), engine="chat")
    assert suspect_attachments([old, answer, new], "chat") == (new.id,)
    assert suspect_attachments([old, answer], "chat") == (old.id,)
    assert suspect_attachments([old, answer, new], "codex") == (old.id, new.id)
