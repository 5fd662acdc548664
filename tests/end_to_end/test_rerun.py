import json
import re
import signal

import pytest
from inline_snapshot import snapshot

from tests.support.attempts import ALL, GIT, place_of
from tests.support.omni import eventually
from tests.support.output import output_of
from tests.support.repository import Repository
from tests.support.samples import PNG


def without_cache_markers(request):
    return re.sub(rb',"cache_control":\{[^}]*\}', b"", request.raw)


def test_the_editor_is_filled_for_a_prompt_and_empty_for_a_reply(omni, model):
    (omni.project / "a.png").write_bytes(PNG)
    source = omni.json("send", "-a", "a.png", "--thinking", "low", "look")["session"]
    before = omni.json("show", source)

    fork = omni.json(
        "rerun", source, "0", env=omni.editor("assert text == 'look\\n'; text = 'stare\\n'")
    )
    assert [(item.kind, item.name or item.content) for item in model.last.items] == [
        ("attachment", "image/png"),
        ("text", "stare"),
    ]
    shown = omni.json("show")
    assert shown["session"]["id"] == fork["session"]
    assert shown["session"]["thinking"] == "low"
    assert shown["session"]["parent"] == {"session": source, "message": before["messages"][0]["id"]}
    assert shown["notes"] == [{"kind": "spawned", "text": f"Spawned by {source}", "after": None}]

    omni("rerun", source, "-1", env=omni.editor("assert text == ''; text = 'more'"))
    assert model.last.texts == ["look", "echo: look", "more"]
    assert omni("rerun", source, "last-user", "--no-edit") == "echo: look"
    assert omni.json("show", source) == before


def test_a_cancelled_or_impossible_rerun_makes_no_session(omni):
    omni("send", "one")
    for code in ("pass", "text = ' \\n'"):
        assert "Cancelled" in omni.run("rerun", ".", "0", env=omni.editor(code)).stderr
    assert "its messages are 0 to 1" in omni.fails("rerun", ".", "2", "x")
    assert "has no message -3" in omni.fails("rerun", ".", "-3", "x")
    assert "nothing to resend" in omni.fails("rerun", ".", "1", "--no-edit", status=2)
    assert len(omni.json("ls")) == 1


def test_a_model_that_the_engine_cannot_run_gives_way_with_a_note(omni, model):
    omni("send", "one")
    result = omni.run("rerun", ".", "1", "two", "-e", "claude")
    assert "claude cannot run rehearsal" in result.stderr
    assert model.last.model.startswith("claude")
    assert any("cannot run" in note["text"] for note in omni.json("show")["notes"])


@pytest.mark.slow
def test_a_history_too_large_is_cut_to_recent_turns_and_the_cut_stays_put(omni, model):
    for number in range(8):
        omni("send", f"turn-{number} {'x' * 400}\nok")
    omni.configure(chat="context_tokens = 500")
    assert "only the recent part" in omni.run("rerun", ".", "-1", "next").stderr
    task, _, first = model.last.texts[:3]
    assert (task[:6], first[:6]) == ("turn-0", "turn-7")
    assert len(omni.texts()) == 18
    omni.assert_request_is_context()
    omni("daemon", "stop")
    omni("send", "more")
    assert model.last.texts[2] == first

    omni.configure()
    omni("send", "roomy")
    assert model.last.texts[2].startswith("turn-1")


def test_a_forks_request_begins_with_the_same_bytes_as_its_sources(omni, model):
    source = omni.json("send", "-e", "claude", "THINK RUN echo one ;; RUN echo two")["session"]
    omni("send", "second")
    omni("send", "@@third")
    original = without_cache_markers(model.last)
    omni("rerun", source, "last-user", "@@other")
    forked = without_cache_markers(model.last)
    assert forked[: forked.index(b"@@")] == original[: original.index(b"@@")]
    assert model.last.body["system"] == model.requests[-2].body["system"]
    assert model.last.body["tools"] == model.requests[-2].body["tools"]


def test_a_fork_of_a_running_session_needs_a_choice(omni, repo, answering):
    source = omni("send", "-e", "chat", "--no-wait", "HANG")
    refused = omni.fails("rerun", source, "0", "x")
    assert all(way in refused for way in ("omni interrupt", "--worktree", "--yes"))
    assert "still running" in omni.fails("rerun", source, "0", "x", "--files", "--yes")
    assert omni("rerun", source, "0", "x", "--yes") == "echo: x"
    assert "It works in" in answering(["rerun", source, "0", "x"], ("[w]orktree", "w"))
    assert omni.status(source) == "running"
    answering(["rerun", source, "0", "x", "--files"], ("[s]top", "s"))
    assert omni.status(source) == "stopped"


def test_a_directory_that_git_ignores_has_no_snapshot_to_pass_off(omni, repo):
    repo.write({".gitignore": "scratch/\n", "scratch/notes": "mine"})
    sent = omni.json("send", "-e", "chat", "hello", cwd=repo.root / "scratch")
    assert "git ignores" in omni.fails("rerun", sent["session"], "0", "x", "--worktree")


def test_ctrl_c_while_a_worktree_is_prepared_starts_nothing(omni, model):
    Repository(omni.project, omni.sealed.home).init()
    omni("send", "hello")
    began = omni.sealed.root / "began"
    prepare = json.dumps(["sh", "-c", f"touch {began}; sleep 5"])
    omni.configure(tables=f"[files]\nprepare_worktree = {prepare}")
    rerun = omni.start("rerun", ".", "0", "again", "--worktree")
    eventually(began.exists)
    rerun.send_signal(signal.SIGINT)
    assert rerun.wait() == 130
    assert len(omni.json("ls")) == 1
    eventually(lambda: not any((omni.home / "worktrees").iterdir()), "the worktree to go")
    assert len(model.requests) == 1


def test_a_message_that_does_not_exist_gets_the_range(example):
    assert output_of(example, "rerun", "parser", "9", "x") == snapshot("""\
--- stderr
error: Session session1 has no message 9: its messages are 0 to 3.
hint: `omni show session1` lists them.
--- exit 1
""")


@pytest.mark.slow
def test_rerun_takes_the_files_back_to_a_message_only_when_asked(omni, repo):
    omni("send", *ALL, f"RUN echo one > one && git add one && {GIT} commit -qm work")
    source, second = omni.transcript().session.id, repo.files()
    omni("send", "RUN echo two > one THEN RUN echo two > two")
    third = repo.files()
    repo.git("gc", "--prune=now")
    between = omni.json("rerun", source, "6", "x", "-e", "chat", "--worktree")["session"]
    then = place_of(omni, repo, between)
    assert then.read("one") == "two\n" and "two" not in then.files()
    shared = omni.run("rerun", source, "4", "x", "-e", "chat").stderr
    assert "Files have changed since message 4" in shared
    assert repo.files() == third
    assert "have changed" not in omni.run("rerun", source, "-1", "x", "-e", "chat").stderr

    repo.write({"mine": "mine"})
    omni("rerun", source, "4", "RUN echo fork > fork", "--files", "--yes")
    assert repo.files().keys() == {*second, "mine", "fork"}
    assert repo.read("one") == "one\n"
    # The first fork's work is no edit of the user's, so it goes too.
    omni("rerun", source, "-1", "x", "-e", "chat", "--files", "--yes")
    repo.write({"mine": None})
    assert repo.files() == third
