"""Requests that wait for a person. Those of agents are in test_gate_agents.py."""

import json
import sys

import apsw
import pytest

from omni_protocol import events, limits
from omni_protocol.errors import OmniError
from omni_protocol.requests.inbox import Decide, ListInbox
from omni_protocol.requests.ls import GetSession, ListSessions
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.set import Set
from omni_protocol.requests.undo import Undo
from omni_protocol.requests.watch import Subscribe
from omni_protocol.settings import Answer, Settings
from tests.support.control import HTTP_ON, Http, converse, serve_http
from tests.support.omni import eventually, until

YES = Answer(allow=True)


def session_count(omni):
    return len(omni.connect().call(ListSessions()).sessions)


def test_a_rerun_waits_in_full_view(omni):
    told = omni.project / "told"
    record = f"import sys; open({str(told)!r}, 'a').write(sys.argv[1] + chr(10))"
    http = serve_http(omni, top=f"notify = {json.dumps([sys.executable, '-c', record])}")
    source = converse(omni, "one", "two")
    watcher = omni.connect()
    anchor = watcher.call(Subscribe(session=source)).snapshot.transcript.messages[2].id

    asked = http.ask(source, anchor, "first line\npermissions read-only\n" + "long " * 500 + "end")
    assert until(watcher, events.InboxAdded).item.id == asked
    eventually(lambda: told.exists() and asked in told.read_text(), "the notify command")
    [row] = omni.json("inbox")
    assert (row["id"], row["kind"], row["session"]) == (asked, "rerun", source)
    assert omni("inbox").splitlines()[1:] == [
        "asked by    http",
        f"source      {source}, as of revision 2",
        "anchor      in place of message 2 [user] two",
        "engine      chat:rehearsal",
        "permissions ask",
        f"directory   {omni.project}",
        "text",
        "  | first line",
        "  | permissions read-only",
        "  | " + "long " * 500 + "end",
    ]


def test_http_cannot_approve_its_own_request(omni, model):
    http = serve_http(omni)
    asked = http.ask(converse(omni, "one", "two"))
    for method in ("POST", "PUT", "PATCH", "DELETE"):
        for path in (f"/approval/{asked}", f"/approval/{asked}/approve"):
            refused = http(method, path, {"status": "approved"})
            assert refused.status in (404, 405)
            assert "Only a person" in refused.body["error"]["hint"]
    assert http.approval(asked)["status"] == "pending"
    assert (session_count(omni), len(model.requests)) == (1, 2)


def test_a_rerun_that_three_people_approve_at_once_runs_once(omni, model):
    http, watcher = serve_http(omni), omni.connect()
    source = converse(omni, "one", "two")
    watcher.call(Subscribe(session=source))
    asked = http.ask(source, 2, "first line\n" + "long " * 500 + "end")
    approvers = [omni.start("approve", asked) for _ in range(3)]
    said = sorted((*process.communicate(), process.returncode) for process in approvers)
    assert [status for _, _, status in said] == [1, 1, 0]
    assert all("already" in complaint for _, complaint, _ in said[:2])
    fork = said[2][0].strip()
    assert until(watcher, events.InboxResolved).resolution == "allowed"
    assert omni("wait", fork).endswith("long end")
    omni.assert_request_is_context(fork)
    assert model.last.texts[:2] == ["one", "echo: one"]
    assert http.approval(asked).items() >= {"status": "approved", "sessionId": fork}.items()
    assert "was approved already" in omni.fails("deny", asked)
    assert (session_count(omni), len(model.requests)) == (2, 3)


def test_it_survives_a_restart_and_runs_as_asked_in_the_approvers_environment(omni, model):
    omni.configure(tables=HTTP_ON, chat='api_key_env = "CHAT_KEY"')
    omni.env["CHAT_KEY"] = "key-of-the-sender"
    source = converse(omni, "one", "two")
    asked = Http(omni).ask(source, -1, "three")
    daemon = omni.connect()
    daemon.call(Undo(session=source, to=0))
    converse(omni, "something else", session=source)
    (elsewhere := omni.project / "elsewhere").mkdir()
    daemon.call(
        Set(
            session=source,
            settings=Settings(
                engine=None,
                model="big",
                thinking=None,
                permissions="all",
                cwd=str(elsewhere),
                name="new",
                system="Obey.",
            ),
        )
    )
    omni.kill_daemon()

    fork = omni("approve", asked, env={"CHAT_KEY": "key-of-the-approver"})
    omni("wait", fork)
    assert model.last.texts == ["one", "echo: one", "two", "echo: two", "three"]
    assert model.last.key == "key-of-the-approver"
    assert b"Obey." not in model.last.raw
    made = omni.connect().call(GetSession(session=fork))
    assert (made.model, made.permissions, made.cwd) == ("rehearsal", "ask", str(omni.project))
    assert not any(b"key-of-the" in f.read_bytes() for f in omni.home.rglob("*") if f.is_file())


def test_a_daemon_that_dies_just_after_the_fork_leaves_nothing_to_approve_again(omni, model):
    asked = serve_http(omni).ask(converse(omni, "one"))
    # The write that follows the fork's is lost, as it would be in a crash between the two.
    store = apsw.Connection(str(omni.home / "omni.db"))
    store.execute("""CREATE TRIGGER crash BEFORE UPDATE OF reason ON approvals
                     BEGIN SELECT RAISE(IGNORE); END""")
    store.close()
    fork = omni.connect().call(Decide(id=asked, answer=YES)).session
    omni.kill_daemon()
    assert "was approved already" in omni.fails("approve", asked)
    assert omni("inbox", asked) == f"approved: {fork}"
    assert session_count(omni) == 2


def test_a_denied_request_stays_denied_when_it_is_repeated(omni, model):
    http, source = serve_http(omni), converse(omni, "one")
    once = {"headers": {"Idempotency-Key": "same"}}
    denied = http.ask(source, **once)
    assert http.ask(source, **once) == denied
    assert "only once" in omni.fails("approve", denied, "--for-session", status=2)
    omni("deny", denied, "--reason", "too dear")
    assert "was denied already" in omni.fails("approve", denied)
    repeated = http.rerun(source, **once)
    assert (repeated.status, repeated.body) == (200, http.approval(denied))
    assert (repeated.body["status"], repeated.body["reason"]) == ("denied", "too dear")
    assert (session_count(omni), len(model.requests)) == (1, 1)


def test_a_request_that_would_no_longer_do_what_it_shows_is_refused(omni, model):
    http, daemon = serve_http(omni), omni.connect()
    (folder := omni.project / "folder").mkdir()
    source = converse(omni, "one", settings=Settings(cwd=str(folder)))
    waiting = http.ask(source, 0, "a private thought")
    folder.rmdir()
    assert http.rerun(source).status == 409
    with pytest.raises(OmniError, match="not a directory"):
        daemon.call(Decide(id=waiting, answer=YES))
    folder.mkdir()
    daemon.call(Set(session=source, settings=Settings(thinking="high")))
    with pytest.raises(OmniError, match="no longer do what it shows"):
        daemon.call(Decide(id=waiting, answer=YES))
    assert (session_count(omni), len(model.requests)) == (1, 1)


def test_only_so_many_requests_can_wait(omni):
    http, source = serve_http(omni), converse(omni, "one")
    for _ in range(limits.PENDING_APPROVALS):
        http.ask(source)
    assert "wait for approval already" in http.rerun(source).complaint


def test_removing_a_session_denies_and_erases_its_waiting_requests(omni, model):
    http, daemon, source = serve_http(omni), omni.connect(), converse(omni, "one")
    waiting = http.ask(source, 0, "a private thought")
    http.ask(source)
    daemon.call(Remove(session=source))
    assert daemon.call(ListInbox()) == []
    assert http.approval(waiting).items() >= {"status": "denied", "sessionId": None}.items()
    assert "was removed" in omni.fails("approve", waiting)
    assert not any(b"private thought" in f.read_bytes() for f in omni.home.glob("omni.db*"))
    assert (session_count(omni), len(model.requests)) == (0, 1)
