import pytest
from inline_snapshot import snapshot

from omni_daemon.store import chain
from omni_daemon.store.message_refs import boundary, locate
from omni_protocol.errors import OmniError
from omni_protocol.messages import Note
from tests.support.messages import call, prompt, reply, result

HISTORY = [
    prompt("first"),
    call("a", "b"),
    result("a"),
    Note("engine", "between the results"),
    result("b"),
    reply("done"),
    prompt("second"),
    prompt("sent by omni", synthetic=True),
]


@pytest.fixture
def head(db):
    return chain.extend(db, None, [chain.add_entry(db, entry) for entry in HISTORY], family=1)


@pytest.mark.parametrize(
    ("reference", "text"),
    [("0", "first"), ("4", "done"), ("-1", "sent by omni"), ("last-user", "second")],
)
def test_a_reference_finds_its_message(db, head, reference, text):
    assert chain.get_message(db, locate(db, "s", head, reference).entry).text == text


def test_an_id_finds_its_message(db, head):
    assert locate(db, "s", head, HISTORY[5].id) == locate(db, "s", head, "4")


@pytest.mark.parametrize("reference", ["7", "-8", "9" * 30, "m0"])
def test_a_reference_outside_the_history_gets_the_range(db, head, reference):
    with pytest.raises(OmniError, match="its messages are 0 to 6"):
        locate(db, "s", head, reference)


def test_an_empty_session_says_so(db):
    with pytest.raises(OmniError) as raised:
        locate(db, "s", None, "0")
    assert (raised.value.problem.message, raised.value.problem.hint) == snapshot(
        ("Session s has no message 0: it is empty.", "`omni show s` lists them.")
    )


def messages_in_fork_at(db, head, reference):
    return chain.message_count(db, boundary(db, head, locate(db, "s", head, reference)))


def test_a_fork_at_a_prompt_ends_before_it(db, head):
    assert messages_in_fork_at(db, head, "5") == 5


def test_a_fork_at_a_reply_ends_with_it(db, head):
    assert messages_in_fork_at(db, head, "4") == 5


@pytest.mark.parametrize("reference", ["1", "2", "3"])
def test_a_fork_never_parts_a_call_from_its_results(db, head, reference):
    assert messages_in_fork_at(db, head, reference) == 4
