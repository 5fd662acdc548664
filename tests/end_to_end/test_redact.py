"""`omni redact`: afterwards no file of omni's has the secret, and no model gets it."""

import json
from base64 import b64encode
from contextlib import closing

import apsw
import pytest

from omni_daemon.mock_model.script import THOUGHT
from omni_daemon.workspace.last_copy.kept_folder import new_folder
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.messages import Attachment
from omni_protocol.requests.ask import Ask
from omni_protocol.requests.draft import GetDraft, SetDraft
from omni_protocol.requests.edit_history import ApplyPlan, Target
from omni_protocol.requests.queue import GetQueue
from omni_protocol.requests.redact import Redact
from omni_protocol.requests.search import Search
from omni_protocol.requests.send import Send
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Undo
from omni_protocol.requests.watch import Subscribe
from omni_protocol.settings import Settings
from tests.support.control import converse, serve_http
from tests.support.erasing import files_holding, fork_of
from tests.support.omni import eventually, until
from tests.support.repository import Repository
from tests.support.terminal import ENTER
from tests.support.transcripts import ClaudeFile

SECRET = "tok-Zq7vXk2mPw9RfLd4sHy8NcB3"
HALVES = SECRET[:12], SECRET[-12:]


def texts(daemon, session):
    return [message.text for message in daemon.call(Show(session=session)).messages]


def test_it_is_erased_from_every_place_and_all_else_stays(omni, model):
    http, daemon = serve_http(omni), omni.connect()
    cut_in_the_title = f"{'Please deploy it. ' * 2}Use {SECRET} there"
    shape = Settings(name=f"n-{SECRET}", system=f"Never say {SECRET}.")
    source = converse(omni, cut_in_the_title, "two", settings=shape)
    fork = fork_of(omni, source, 1, "forked")
    daemon.call(Ask(text=f"What is {SECRET}?", session=fork))
    edited = converse(omni, f"old {SECRET}", "kept")
    daemon.call(ApplyPlan(target=Target(edited), plan="drop 0-1\npick 2-3\n"))
    picture = Attachment("image/png", b64encode(b"\x89PNG." + SECRET.encode()).decode())
    failed = converse(omni, "a picture", attachments=(picture,))
    daemon.call(Send(text=f"FAIL 400 Bad key {SECRET}.", session=failed, follow=True))
    until(daemon, events.TurnEnded)
    bystander = daemon.call(Send(text="HANG", new=True)).session.id
    daemon.call(SetDraft(session=bystander, text=f"draft {SECRET}"))
    daemon.call(Send(text=f"queued {SECRET}", session=bystander))
    approval = http.ask(source, 2, f"parked {SECRET}")
    (kept := omni.home / "kept/1/plan").parent.mkdir(parents=True)
    kept.write_text(f"my words {SECRET}")
    (omni.home / "chat-file-backups").mkdir()
    (omni.home / "chat-file-backups/chat.json").write_text(json.dumps([SECRET]))
    with closing(apsw.Connection(str(omni.home / "omni.db"))) as db:
        db.execute("VACUUM INTO ?", (str(omni.home / "omni.db.format-1.backup"),))
    watcher = omni.connect()
    cursor = watcher.call(Subscribe(session=edited)).cursor

    refused = omni.fails("redact", stdin=SECRET, status=2)
    assert "--yes" in refused
    assert "old [redacted]" in refused
    assert SECRET in texts(daemon, fork)[0]
    done = omni.run("redact", "--yes", stdin=f"\ufeff{SECRET}\r\n")

    assert files_holding(omni.home, *HALVES, picture.data) == []
    assert not any(half in done.stdout + done.stderr for half in HALVES)
    assert all(each in done.stdout for each in (source, fork, edited, failed, "provider"))
    assert "in: draft" in done.stderr or "queued message, draft" in done.stderr
    assert texts(daemon, fork)[0] == cut_in_the_title.replace(SECRET, "[redacted]")
    assert daemon.call(GetDraft(session=bystander)) == "draft [redacted]"
    assert [each.text for each in daemon.call(GetQueue(session=bystander))] == ["queued [redacted]"]
    assert daemon.call(Show(session=bystander)).session.status == "running"
    assert http.approval(approval)["status"] == "denied"
    assert kept.read_text() == "my words [redacted]"
    assert daemon.call(Search(query=SECRET)).hits == []
    until(watcher, events.HistoryChanged)
    assert not omni.connect().call(Subscribe(session=edited, cursor=cursor)).resumed
    daemon.call(Undo(session=edited))
    assert texts(daemon, edited)[0] == "old [redacted]"
    converse(omni, "go on", session=source)
    assert SECRET.encode() not in model.last.raw
    assert "Never say [redacted]." in model.last.system


def test_the_last_copy_of_a_file_is_named_and_not_changed(omni):
    converse(omni, SECRET)
    last_copy = new_folder(omni.home / "kept", str(omni.project), [b".env"]) / ".env"
    last_copy.parent.mkdir(parents=True)
    last_copy.write_text(f"KEY={SECRET}")
    done = omni.connect().call(Redact(secret=SECRET, erase=True))
    assert last_copy.read_text() == f"KEY={SECRET}"
    assert str(last_copy) in str(done.out_of_reach)


@pytest.mark.parametrize("engine", ["claude", "codex", "gemini"])
@pytest.mark.slow
def test_the_next_request_lacks_it_and_the_reasoning_that_followed_it(omni, model, engine):
    repo = Repository(omni.project, omni.sealed.home).init({"key.txt": SECRET})
    shape = Settings(engine=engine, permissions="all")
    turn = f"RUN cat key.txt THEN THINK RUN echo {SECRET}"
    session = converse(omni, turn, settings=shape)
    before = model.last
    assert SECRET.encode() in before.raw
    assert THOUGHT in str(omni.json("show", session))
    (repo.root / "key.txt").unlink()

    done = omni.connect().call(Redact(secret=SECRET, erase=True))
    assert done.elsewhere["snapshot of files"]
    assert "checkouts" in str(done.out_of_reach)
    assert files_holding(omni.home, SECRET) == []
    converse(omni, "and now?", session=session)
    assert SECRET.encode() not in model.last.raw
    assert b"[redacted]" in model.last.raw
    assert model.last.signature(THOUGHT).encode() not in model.last.raw
    assert engine == "gemini" or before.signature(THOUGHT).encode() in before.raw
    omni.assert_request_is_context(session)
    again = omni.connect().call(Redact(secret=SECRET))
    assert (again.sessions, again.elsewhere) == ([], {})


def test_a_turn_that_is_saying_it_is_stopped_and_its_last_words_are_erased_too(omni, model):
    daemon = omni.connect()
    session = daemon.call(Send(text="HANG", new=True, follow=True)).session.id
    until(daemon, events.Delta, lambda event: event.text == "w2 ")
    assert daemon.call(Redact(secret="w0 w1 w2")).stopped == [session]
    assert daemon.call(Redact(secret="w0 w1 w2", erase=True)).stopped == [session]
    assert daemon.call(Show(session=session)).session.status == "stopped"
    assert files_holding(omni.home, "w0 w1 w2") == []
    converse(omni, "next", session=session)
    assert [text.strip() for text in model.last.texts] == ["HANG", "[redacted]", "next"]


@pytest.mark.slow
def test_no_import_brings_it_back(omni):
    secret = 'pa"ss\\wörd-7Kq2'
    file = ClaudeFile(omni.env, omni.project, f"{'x' * 48} {secret}", "Noted.")
    session = omni("import", file.path)
    omni("export", session, "-o", "before.json")
    assert str(file.path) in omni("redact", "--yes", stdin=secret)

    file.chat(json.dumps({"password": secret}), "Again noted.")
    file.compact(f"The password is {secret}.")
    omni("import", file.path)
    copy, daemon = omni("import", "before.json"), omni.connect()
    assert texts(daemon, session)[2:4] == ['{"password": "[redacted]"}', "Again noted."]
    assert texts(daemon, copy)[0] == f"{'x' * 48} [redacted]"
    assert files_holding(omni.home, "7Kq2", "wörd", "w\\\\u00f6rd") == []


def test_the_prompt_hides_it_takes_a_whole_paste_and_asks_first(omni, terminal):
    key = f"-----BEGIN KEY-----\n{SECRET}\n{SECRET[::-1]}\n-----END KEY-----"
    session = converse(omni, f"1: {SECRET}\n2: {SECRET[::-1]}\nThanks")
    for answer, status, left in [("n", 1, SECRET), ("y", 0, "1: [redacted]\n2: [redacted]")]:
        screen = terminal("redact")
        screen.see("not shown")
        screen.type(key.replace("\n", ENTER))
        screen.see("[y/N]")
        screen.type(answer, ENTER)
        assert screen.wait() == status
        assert SECRET.encode() not in screen.output
        assert left in texts(omni.connect(), session)[0]


def test_what_cannot_be_erased_is_refused_or_named(omni):
    (folder := omni.project / SECRET).mkdir()
    session, daemon = converse(omni, SECRET, settings=Settings(cwd=str(folder))), omni.connect()
    for secret, complaint in [(" \n", "No secret"), ("1234", "too short"), ("x" * 20_000, "KiB")]:
        with pytest.raises(OmniError, match=complaint):
            daemon.call(Redact(secret=secret, erase=True))
    omni.configure(top=f"# {SECRET}")
    *_, config, path = daemon.call(Redact(secret=SECRET, erase=True)).out_of_reach
    assert "config.toml" in config
    assert "in a path" in path
    converse(omni, "It still works.", session=session)


def test_it_waits_for_a_reader_that_holds_the_write_ahead_log(omni):
    session, daemon = converse(omni, SECRET), omni.connect()
    with closing(apsw.Connection(str(omni.home / "omni.db"))) as db, db:
        db.execute("SELECT count(*) FROM entries").fetchall()
        redacting = omni.start("redact", "--yes", stdin=-1)
        redacting.stdin.write(SECRET)
        redacting.stdin.close()
        eventually(lambda: texts(daemon, session)[0] == "[redacted]", "the erasing")
        converse(omni, "Other work goes on.")
        assert redacting.poll() is None
    assert redacting.wait() == 0
    assert files_holding(omni.home, SECRET) == []
