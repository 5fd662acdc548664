import pytest

from omni_daemon.store import chain, revisions
from omni_protocol.errors import OmniError
from tests.support.messages import prompt, reply


def test_the_log_lists_the_newest_revision_first(db, writer):
    writer.begin_revision("turn", "a", "test")
    assert [each.kind for each in revisions.newest_first(db, writer.id)] == ["turn", "start"]


def test_a_revision_takes_in_each_message_of_its_turn(db, writer):
    writer.begin_revision("turn", "a", "test")
    writer.append(prompt("a"))
    writer.append(reply("b"))
    heads = [revisions.get(db, writer.id, number).head for number in (0, 1)]
    assert [chain.message_count(db, head) for head in heads] == [0, 2]


@pytest.mark.parametrize("number", [-1, 1, 2**63])
def test_a_revision_that_does_not_exist_is_not_found(db, writer, number):
    with pytest.raises(OmniError, match=f"has no revision {number}"):
        revisions.get(db, writer.id, number)
