import pytest

from omni_client.acp.params import LinkBlock, TextBlock
from omni_client.acp.repeats import Repeats

LINK = LinkBlock("file:///a.py")


def blocks(*pieces):
    return [TextBlock(piece) if isinstance(piece, str) else piece for piece in pieces]


@pytest.mark.parametrize(
    ("first", "was_delivered", "second", "fresh"),
    [
        (["fix it"], True, ["fix it", "slowly"], ["slowly"]),
        (["fix it"], True, ["fix it", "/clear"], ["/clear"]),
        (["fix it"], True, ["fix it"], ["fix it"]),
        (["see "], True, ["see ", LINK, " too"], ["see ", LINK, " too"]),
        (["fix it"], False, ["fix it", "slowly"], ["fix it", "slowly"]),
        (["/omni-dorp 1"], False, ["/omni-dorp 1", "hello"], ["hello"]),
        (["hello"], True, ["the project's rules", "/omni-undo"], ["/omni-undo"]),
    ],
)
def test_only_what_is_new_follows_a_prompt_without_a_reply(first, was_delivered, second, fresh):
    repeats = Repeats()
    repeats.without_repeats(blocks(*first))
    if was_delivered:
        repeats.delivered()
    assert repeats.without_repeats(blocks(*second)) == blocks(*fresh)


def test_a_prompt_that_had_its_reply_may_be_said_again():
    repeats = Repeats()
    repeats.without_repeats(blocks("again"))
    repeats.delivered()
    repeats.answered()
    assert repeats.without_repeats(blocks("again", "please")) == blocks("again", "please")
