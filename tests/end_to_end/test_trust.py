"""Nothing that a folder supplies runs before its user has trusted it."""

import json
import shutil

import pytest
from inline_snapshot import snapshot

from omni_protocol.errors import OmniError
from omni_protocol.requests.daemon import GetStatus
from omni_protocol.requests.send import Send
from omni_protocol.requests.trust import Trust
from tests.support.control import GATE_OFF, Http
from tests.support.editor import Editor
from tests.support.omni import eventually
from tests.support.output import output_of
from tests.support.repository import Repository
from tests.support.terminal import ENTER


def add_hook(folder, marker):
    hook = {"type": "command", "command": f"echo ran >> {marker}"}
    (folder / ".claude").mkdir(parents=True, exist_ok=True)
    settings = {"hooks": {"SessionStart": [{"hooks": [hook]}]}}
    (folder / ".claude/settings.json").write_text(json.dumps(settings))


@pytest.fixture
def marker(omni):
    """The file that a cloned repository's hook writes."""
    omni.configure(default="claude")
    marker = omni.sealed.root / "ran"
    repository = Repository(omni.project, omni.sealed.home).init()
    add_hook(omni.project, marker)
    repository.commit()
    return marker


def engine_count(omni):
    return omni.connect().call(GetStatus()).engines


def test_a_script_is_refused_and_told_what_would_run(omni, model, marker):
    said = omni.fails("send", "hello")
    assert f"echo ran >> {marker}" in said
    assert "--trust" in said
    assert (omni.json("ls"), model.requests, engine_count(omni)) == ([], [], 0)


def test_trust_lasts_beyond_the_command_and_the_daemon(omni, marker):
    omni("new", "--trust")
    omni("daemon", "stop")
    assert omni("send", "--new", "hello") == "echo: hello"
    assert marker.exists()


def test_a_new_session_starts_no_spare(omni, marker):
    assert "--trust" in omni.run("new").stderr
    assert engine_count(omni) == 0


@pytest.mark.parametrize(
    "words",
    [
        ("send", "more"),
        ("ask", "what now?"),
        ("rerun", ".", "0", "again"),
        ("rerun", ".", "0", "again", "--worktree"),
        ("rerun", ".", "0", "again", "-n", "2"),
        ("send", "--new", "--worktree", "hello"),
        ("open",),
    ],
    ids=" ".join,
)
def test_no_command_starts_an_engine_there(omni, marker, words):
    omni("send", "-e", "chat", "hello")
    omni("set", "-e", "claude")
    prepare = json.dumps(["touch", str(marker)])
    omni.configure(default="claude", tables=f"[files]\nprepare_worktree = {prepare}")
    assert "--trust" in omni.fails(*words)
    assert (engine_count(omni), marker.exists(), len(omni.json("ls"))) == (0, False, 1)


def test_a_worktree_has_the_trust_of_its_origin(omni, marker):
    omni("new", "--trust", "-e", "chat")
    assert omni("send", "--new", "--worktree", "hello") == "echo: hello"
    assert marker.exists()


def test_a_worktree_of_the_users_own_has_it_too(omni, marker):
    omni("new", "--trust", "-e", "chat")
    beside = omni.sealed.root / "beside"
    Repository(omni.project, omni.sealed.home).git("worktree", "add", "--detach", str(beside))
    assert omni("send", "hello", cwd=beside) == "echo: hello"


def test_the_worktrees_of_a_bare_repository_share_their_trust(omni, marker):
    root, git = omni.sealed.root, Repository(omni.project, omni.sealed.home).git
    git("clone", "--bare", ".", str(root / "bare.git"))
    for name in ("one", "two"):
        git("-C", str(root / "bare.git"), "worktree", "add", "--detach", str(root / name))
    assert "--trust" in omni.fails("send", "hello", cwd=root / "two")
    omni("new", "--trust", "-e", "chat", cwd=root / "one")
    assert omni("send", "--new", "hello", cwd=root / "two") == "echo: hello"


def test_a_folder_cannot_claim_to_be_a_worktree(omni, marker):
    omni("new", "--trust", "-e", "chat")
    add_hook(download := omni.sealed.root / "download", marker)
    (download / ".git").write_text(f"gitdir: {omni.project}/.git\n")
    assert "--trust" in omni.fails("send", "hello", cwd=download)


def test_trust_does_not_reach_a_repository_below(omni, marker):
    omni("new", "--trust", "-e", "chat")
    add_hook(clone := omni.project / "clone", marker)
    Repository(clone, omni.sealed.home).init()
    assert "--trust" in omni.fails("send", "hello", cwd=clone)


def test_trust_is_offered_for_one_folder_only(omni, marker):
    add_hook(other := omni.sealed.root / "other", marker)
    daemon = omni.connect()
    daemon.call(Trust())
    session = daemon.call(Send(text="hello")).session.id
    omni("wait", session)
    omni("set", session, "-C", other)
    with pytest.raises(OmniError) as refused:
        daemon.call(Send(text="hello", session=session))
    assert refused.value.problem.folder == str(other)


def test_a_hook_that_arrives_during_a_turn_stops_the_queued_message(omni, model, marker):
    shutil.rmtree(omni.project / ".claude")
    omni("send", "--no-wait", "HANG")
    eventually(lambda: model.requests)
    queued = omni.start("send", "next")
    eventually(lambda: omni.json("queue"))
    add_hook(omni.project, marker)
    model.release()
    assert "--trust" in queued.communicate()[1]
    assert not marker.exists()
    assert omni("retry", "--trust") == "echo: next"


def test_an_agent_cannot_grant_trust(omni, marker):
    (plain := omni.sealed.root / "plain").mkdir()
    command = f"RUN omni send --trust --new -C {omni.project} hello"
    assert "only a person may" in omni("send", "--permissions", "all", command, cwd=plain)
    assert "--trust" in omni.fails("send", "hello")


def test_http_cannot_start_an_engine_there(omni, marker):
    shutil.rmtree(omni.project / ".claude")
    omni.configure(default="claude", tables=GATE_OFF)
    session = omni.json("send", "hello")["session"]
    add_hook(omni.project, marker)
    refused = Http(omni).rerun(session)
    assert (refused.status, refused.body["error"]["kind"]) == (403, "untrusted")


def test_a_terminal_is_asked_once(omni, terminal, marker):
    first = terminal("send", "hello", columns=200)
    first.see("Trust this folder")
    assert f"echo ran >> {marker}" in first.text
    assert not marker.exists()
    first.type("y", ENTER)
    assert (first.wait(), marker.exists()) == (0, True)
    assert terminal("send", "--new", "again").wait() == 0


def test_the_chat_asks_before_the_first_key_can_start_an_engine(omni, terminal, marker):
    chat = terminal()
    chat.see("Trust this folder")
    chat.type("h", ENTER)
    assert chat.wait() == 1
    assert (marker.exists(), engine_count(omni)) == (False, 0)


def test_the_chat_on_a_conversation_asks_at_the_first_send(omni, terminal, marker):
    session = omni.json("send", "-e", "chat", "hello")["session"]
    omni("set", "-e", "claude")
    chat = terminal("attach", session)
    chat.see("echo: hello")
    chat.type("more", ENTER)
    chat.see("Trust this folder")
    assert not marker.exists()
    chat.type("y", ENTER)
    chat.see("echo: more")
    assert marker.exists()


def test_an_editor_is_asked_until_it_says_yes(omni, marker):
    editor = Editor(omni)
    editor.new()
    prompt = editor.start("hello")
    asked = editor.asked()
    assert f"echo ran >> {marker}" in json.dumps(asked["params"]["toolCall"])
    editor.choose(asked, "deny")
    assert (editor.stop_reason(prompt), marker.exists()) == ("cancelled", False)

    prompt = editor.start("hello")
    editor.choose(editor.asked(), "trust")
    assert (editor.stop_reason(prompt), marker.exists()) == ("end_turn", True)
    assert editor.prompt("again") == "echo: again"


def test_the_refusal_lists_what_the_folder_would_run(omni, marker):
    assert output_of(omni, "send", "hello") == snapshot("""\
--- stderr
error: You have not trusted /project, and it has these of its own:
  .claude/settings.json: SessionStart hook: echo ran >> /ran
hint: Nothing was run. If you trust it, run the command again with --trust.
--- exit 1
""")
