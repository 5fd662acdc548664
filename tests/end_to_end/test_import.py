import json
import os
import subprocess
from base64 import b64encode

import apsw
import pytest

from tests.support.omni import eventually
from tests.support.transcripts import OWN_COMMANDS, START, ClaudeFile


@pytest.fixture
def claude_file(omni):
    return lambda *texts, cwd=omni.project: ClaudeFile(omni.env, cwd, *texts)


def edit(omni, plan, *session):
    omni("edit-history", *session, "--plan", "-", stdin=plan)


def stored_entries(omni):
    db = apsw.Connection(str(omni.home / "omni.db"), flags=apsw.SQLITE_OPEN_READONLY)
    return db.execute("SELECT count(*) FROM entries").get


def files_below(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("engine", OWN_COMMANDS)
@pytest.mark.every_engine
@pytest.mark.slow
def test_a_session_that_the_real_cli_wrote_goes_on(omni, model, sealed, engine):
    command = [sealed.bin / engine, *OWN_COMMANDS[engine]]
    env = sealed.env | {"GEMINI_CLI_NO_RELAUNCH": "true"}
    place = {"cwd": sealed.project, "env": env, "capture_output": True}
    subprocess.run(command, input=b"THINK RUN echo marker", check=True, **place)
    sent = model.last.items

    session = omni("import", "--last")
    transcript = omni.transcript()
    assert (transcript.session.id, transcript.session.engine) == (session, engine)
    assert [m.role for m in transcript.messages] == ["user", "assistant", "tool", "assistant"]
    omni("send", "more")
    assert model.last.items[: len(sent)] == sent
    omni.assert_request_is_context()
    # The engine that omni has just started is not a session to import.
    assert omni("import", "--all") == ""
    assert len(omni.json("ls")) == 1


def test_a_stuck_session_is_rescued_as_the_output_says(omni, model, claude_file):
    file = claude_file()
    picture = {"type": "base64", "media_type": "image/png", "data": b64encode(b"bad").decode()}
    file.say("user", [{"type": "image", "source": picture}, {"type": "text", "text": "look"}])
    file.call("big")
    file.result("big", "line\n" * 20_000)
    file.say("assistant", "seen")
    older = claude_file("older", "chat")
    os.utime(older.path, (START, START))
    claude_file()  # The newest file has no conversation yet.

    said = omni.run("import", "--last").stderr
    assert "Imported 4 messages" in said and "the largest has ~50," in said
    assert said.index("omni edit-history --trim-over 2000") < said.index("omni open")
    omni("edit-history", "--trim-over", "2000")
    edit(omni, "trim 0\npick 1-3\n")
    omni("send", "go on")
    assert model.last.texts == ["look", "seen", "go on"]
    assert {item.kind for item in model.last.items} == {"text", "call", "result"}
    assert len(model.last.items[2].content) < 1000


def test_the_notice_of_a_hook_that_stopped_a_prompt_is_not_a_prompt(omni, claude_file):
    file = claude_file("hi", "hello")
    file.say("user", "Operation stopped by hook: the branch is locked")
    omni("import", file.path)
    assert len(omni.json("show", "--turns")) == 1


def test_half_an_emoji_parallel_results_and_a_broken_chain_lose_nothing(omni, model, claude_file):
    file = claude_file("early", "words")
    file.compact("The summary.", after="a line that is gone")
    file.say("user", "run both")
    one, two = file.call("one", reply="both"), file.call("two", reply="both")
    file.result("one", "cut \ud83d", parent=one)
    file.result("two", "whole", parent=two)
    file.say("assistant", "done")
    with open(file.path, "a") as torn:
        torn.write('{"type": "user", "mess')

    said = omni.run("import", file.path).stderr
    assert "broken in 1 place" in said and "2 earlier" in said and "damaged line (1)" in said
    assert omni.texts() == ["early", "words", "run both", "", "cut \ufffd", "whole", "done"]
    omni("send", "next")
    results = [item.content for item in model.last.items if item.kind == "result"]
    assert results == ["cut \ufffd", "whole"]
    assert model.last.texts == ["The summary.", "run both", "done", "next"]


def test_all_goes_past_a_damaged_file_and_changes_none(omni, sealed, claude_file):
    named, gone = (
        claude_file("first", "reply"),
        claude_file("second", "x", cwd=sealed.root / "gone"),
    )
    named.write({"type": "custom-title", "customTitle": "Named", "sessionId": named.id})
    damaged = sealed.home / ".gemini/tmp/x/chats/session-1.json"
    damaged.parent.mkdir(parents=True)
    damaged.write_text('{\n"sessionId": "1", "projectHash": "x", "messages": [')
    recent = omni("new")
    before = files_below(sealed.home)

    done = omni.run("import", "--all")
    assert f"{damaged} is a damaged" in done.stderr and "2 new, 1 failed" in done.stderr
    assert "Importing file 1 of 3" in done.stderr
    listed = omni.json("ls")
    assert listed[0]["id"] == recent == omni.transcript().session.id
    assert sorted(done.stdout.split()) == sorted(each["id"] for each in listed[1:])
    assert {(s["title"], s["cwd"], s["created"], s["updated"]) for s in listed[1:]} == {
        ("Named", named.cwd, START, START + 1),
        ("second", gone.cwd, START, START + 1),
    }
    again = omni.run("import", "--all")
    assert (again.stdout, "2 unchanged" in again.stderr) == ("", True)
    assert files_below(sealed.home) == before


def test_a_session_whose_directory_is_gone_goes_on_in_another(omni, sealed, claude_file):
    gone = claude_file("second", "x", cwd=sealed.root / "gone")
    omni("import", "--all")
    assert "-C DIR" in omni.run("import", gone.id).stderr
    assert omni.texts() == ["second", "x"]
    assert "is gone" in omni.fails("send", "hello")
    omni("set", ".", "-C", sealed.project, "-e", "chat")
    assert omni("retry") == "echo: hello"


@pytest.mark.slow
def test_importing_again_follows_the_file(omni, claude_file):
    file = claude_file("one", "1", "two")
    file.say("assistant", "half", reply="long")
    older = omni.project / "older copy"
    older.write_bytes(file.path.read_bytes())
    session = omni("import", file.path)

    file.say("assistant", "and the rest", reply="long")
    file.chat("three", "3")
    done = omni.run("import", "--all")
    assert (done.stdout, "Added 2 messages" in done.stderr) == (f"{session}\n", True)
    assert "Nothing is new" in omni.run("import", older).stderr
    grown = ["one", "1", "two", "half\n\nand the rest", "three", "3"]
    assert omni.texts() == grown

    file.chat("other", "way", parent=file.uuids[1])
    assert "rewound are gone here too: 4" in omni.run("import", file.path).stderr
    assert omni.texts() == ["one", "1", "other", "way"]
    omni("undo")
    assert omni.texts() == grown
    assert len(omni.json("ls")) == 1


@pytest.mark.slow
def test_importing_again_keeps_changes_and_brings_back_nothing_dropped(omni, model, claude_file):
    file = claude_file("secret", "noted", "two")
    file.say("assistant", "half", reply="long")
    omni("import", file.path, "-e", "chat")
    edit(omni, "pick 2-3\n")
    omni("send", "mine")

    file.say("assistant", "rest", reply="long")
    file.compact("They told a secret.")
    file.chat("theirs", "4")
    said = omni.run("import", file.path).stderr
    assert "Added 2 new" in said and "changed in omni" in said and "compaction is left out" in said
    omni("send", "last")
    assert model.last.texts == ["two", "half", "rest", "mine", "echo: mine", "theirs", "4", "last"]

    edit(omni, "pick 0-3\n")
    file.chat("later", "5")
    omni("import", "--all")
    assert omni.texts(command="context")[3:] == ["echo: mine", "later", "5"]


def test_an_edited_chat_file_brings_back_nothing_dropped(omni):
    def save(*texts):
        roles = ("user", "assistant") * len(texts)
        messages = [{"role": r, "content": text} for r, text in zip(roles, texts, strict=False)]
        (omni.project / "chat.json").write_text(json.dumps(messages))

    save("a", "b", "secret", "d")
    omni("import", "chat.json")
    edit(omni, "pick 0-1\npick 3\n")
    save("a", "B", "secret", "d", "e")
    omni("import", "chat.json")
    assert omni.texts() == ["a", "b", "d", "B", "e"]


def test_a_removed_session_stays_away_until_asked_for(omni, claude_file):
    file = claude_file("one", "1")
    omni("rm", "--yes", omni("import", file.path))
    file.chat("two", "2")
    assert "1 removed earlier" in omni.run("import", "--all").stderr
    assert "--again" in omni.fails("import", "--last")
    assert (omni.json("ls"), stored_entries(omni)) == ([], 0)
    omni("import", "--last", "--again")
    assert omni.texts() == ["one", "1", "two", "2"]


def test_a_busy_session_gets_its_new_messages_later(omni, model, claude_file):
    file = claude_file("one", "1")
    omni("import", file.path, "-e", "chat")
    omni("send", "--no-wait", "HANG")
    file.chat("two", "2")
    assert "A turn is running" in omni.fails("import", file.path)
    omni("interrupt")
    omni("import", "--all")
    assert omni.texts()[-2:] == ["two", "2"]


def test_what_is_no_conversation_is_refused_by_name(omni):
    contents = {"empty": b"", "list": b"[]", "notes": b"hello\n", "binary": bytes(range(256))}
    contents["lines"] = b'{"level": "info"}\n{"level": "warn"}\n'
    for name, content in contents.items():
        (omni.project / name).write_bytes(content)
    (omni.project / "folder").mkdir()
    good = json.dumps([{"role": "user", "content": "/clear"}])
    names = [*contents, "folder", "absent", "0123abcd"]

    done = omni.run("import", *names, "-", stdin=good, status=1)
    errors = [line for line in done.stderr.splitlines() if line.startswith("error:")]
    assert all(name in error for name, error in zip(names, errors, strict=True))
    assert omni("retry", done.stdout.strip()) == "echo: /clear"
    assert "--last" in omni.fails("import", status=2)
    assert "no settings" in omni.fails("import", "--all", "-e", "codex", status=2)
    assert "have no session in" in omni.fails("import", "--last")


@pytest.mark.slow
def test_an_import_that_fails_or_is_cut_off_leaves_nothing(omni, claude_file):
    file = claude_file(*map(str, range(12_000)))
    omni("new", "--name", "taken")
    assert "named taken" in omni.fails("import", claude_file("a").path, "--name", "taken")
    assert stored_entries(omni) == 0

    importing = omni.start("import", file.path)
    eventually(lambda: stored_entries(omni))
    omni.kill_daemon()
    importing.wait()
    # On a quick machine it may have finished after all.
    counts = [each["message_count"] for each in omni.json("ls")]
    assert stored_entries(omni) == sum(counts)
    assert sum(counts) in (0, 12_000)
    omni("import", file.path)
    assert stored_entries(omni) == omni.transcript().session.message_count == 12_000


def test_two_imports_at_once_make_one_session(omni, claude_file):
    claude_file("one", "1")
    for each in [omni.start("import", "--all") for _ in range(2)]:
        assert each.wait() == 0
    assert len(omni.json("ls")) == 1
