import pytest

from omni_daemon.store import queues, sessions
from omni_protocol.errors import OmniError
from tests.support.messages import prompt


def names(db, *, archived=False, cwd=None, limit=None, offset=0):
    page, more = sessions.listing(db, archived=archived, cwd=cwd, limit=limit, offset=offset)
    return [session.name for session in page], more


def test_a_session_is_found_by_its_id_its_name_or_a_prefix(db, create):
    own_id = create(name="parser").id
    found = {sessions.find(db, each).session.id for each in (own_id, "parser", own_id[:2])}
    assert found == {own_id}


def test_a_prefix_of_two_ids_is_refused(db, create, monkeypatch):
    ids = iter(["k1aaaaaa", "k1bbbbbb"])
    monkeypatch.setattr(sessions, "unused_id", lambda db: next(ids))
    create()
    create()
    with pytest.raises(OmniError, match="k1 could be any of k1aaaaaa, k1bbbbbb"):
        sessions.find(db, "k1")


def test_an_empty_reference_matches_no_session(db, writer):
    with pytest.raises(OmniError, match="There is no session"):
        sessions.find(db, "")


def test_a_misspelt_name_gets_a_suggestion(db, create):
    create(name="parser")
    with pytest.raises(OmniError) as raised:
        sessions.find(db, "praser")
    assert raised.value.problem.hint == "Did you mean parser?"


def test_two_sessions_cannot_share_a_name(create):
    create(name="parser")
    with pytest.raises(OmniError, match="Another session is named parser"):
        create(name="parser")


@pytest.mark.parametrize(
    ("state", "status"),
    [
        ({"state": "running", "archived": True}, "running"),
        ({"archived": True, "paused": True}, "archived"),
        ({"state": "failed", "paused": True}, "paused"),
        ({"lent": True}, "paused"),
    ],
)
def test_the_status_is_the_most_pressing_state(create, state, status):
    assert create(**state).record.status == status


def test_sessions_that_need_a_person_are_listed_first(db, create):
    for state in ("waiting", "idle", "failed", "running"):
        create(name=state, state=state)
    assert names(db) == (["waiting", "failed", "running", "idle"], 0)


def test_archived_sessions_are_listed_only_on_request(db, create):
    create(name="old", archived=True)
    create(name="paused", paused=True)
    assert names(db) == (["paused"], 0)
    assert names(db, archived=True) == (["paused", "old"], 0)


def test_a_page_says_how_many_sessions_follow_it(db, create):
    for name in "abcd":
        create(name=name)
    assert names(db, limit=2, offset=1) == (["c", "b"], 1)


def test_the_newest_session_in_a_directory_is_never_an_archived_one(db, create):
    create(name="live")
    create(name="old", archived=True)
    create(name="elsewhere", cwd="/other")
    assert sessions.newest_in(db, "/project").session.name == "live"


def test_each_terminal_has_its_own_current_session(db, writer):
    sessions.make_current(db, "one", "/project", writer.id)
    assert sessions.current(db, "one", "/project").session.id == writer.id
    assert sessions.current(db, "two", "/project") is None


def test_recovery_is_for_unfinished_turns_and_queues_that_are_not_held(db, create):
    running, queued, held = create(state="running"), create(), create()
    queues.enqueue(db, queued.id, "test", prompt("a"), held=False)
    queues.enqueue(db, held.id, "test", prompt("a"), held=True)
    assert set(sessions.needing_recovery(db)) == {running.id, queued.id}
