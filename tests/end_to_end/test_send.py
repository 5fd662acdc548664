import os
import signal
import subprocess

import pytest
from inline_snapshot import snapshot

from omni_protocol import events
from omni_protocol.requests.inbox import Decide, ListInbox
from omni_protocol.requests.new import New
from omni_protocol.requests.send import Send
from omni_protocol.settings import Answer, Settings
from tests.support.attempts import ALL
from tests.support.omni import PROGRAM, until
from tests.support.output import output_of
from tests.support.samples import PNG
from tests.support.terminal import ENTER


def test_stdout_holds_only_the_reply_and_the_session_stays_current(omni, model):
    first = omni.run("send", "hello")
    assert first.stdout == "echo: hello\n"
    second = omni.json("send", "again")
    assert second["session"] in first.stderr
    assert (second["status"], second["reply"]) == ("idle", "echo: again")
    assert model.last.texts == ["hello", "echo: hello", "again"]
    omni.assert_request_is_context()


def test_piped_text_and_attachments_reach_the_model(omni, model):
    (omni.project / "picture.dat").write_bytes(PNG)
    (omni.project / "notes.txt").write_bytes(b"\xef\xbb\xbfcaf\xc3\xa9")
    omni("send", "-a", "picture.dat", "-a", "notes.txt", "look", stdin="piped")
    assert [item.name for item in model.last.items if item.kind == "attachment"] == ["image/png"]
    assert "Attached file notes.txt:\n\ncafé" in model.last.texts[0]
    assert model.last.texts[-1].endswith("look\n\npiped")
    omni("send", stdin="/clear")
    assert model.last.texts[-1] == "/clear"


def test_bad_input_is_refused_before_anything_is_stored(omni):
    (omni.project / "blob").write_bytes(b"\xff\xfe\x00")
    assert "empty" in omni.fails("send", " ", status=2)
    assert "quotes" in omni.fails("send", "a", "b", "c", status=2)
    assert "not UTF-8" in omni.fails("send", "-a", "blob", "x", status=2)
    assert "No such file" in omni.fails("send", "-a", "absent", "x", status=2)
    assert "not valid UTF-8" in omni.fails("send", os.fsdecode(b"\xff"), status=2)
    assert "Did you mean codex?" in omni.fails("send", "-e", "codx", "x")
    assert "not a directory" in omni.fails("send", "-C", "absent", "x")
    assert omni.json("ls") == []


def test_a_session_is_named_by_id_prefix_or_name_and_never_sent_as_text(omni, model):
    session = omni("new", "--name", "parser")
    assert "is a session" in omni.fails("send", "parser", status=2)
    assert "Did you mean parser?" in omni.fails("send", "parsr", "x")
    assert "has engine chat, not demo" in omni.fails("send", "-e", "demo", "x", status=2)
    assert "Another session is named" in omni.fails("new", "--name", "parser")
    omni("send", session[:3], "one")
    omni("send", "parser", stdin="two")
    omni("send", "-m", "parser")
    assert model.last.texts[::2] == ["one", "two", "parser"]


def test_another_terminal_never_redirects_this_one(omni):
    mine = omni.json("send", "mine")["session"]

    def elsewhere(command):
        shell = ["sh", "-c", f"{PROGRAM} {command} </dev/null; exit $?"]
        options = {"env": omni.env, "cwd": omni.project, "capture_output": True, "text": True}
        return subprocess.run(shell, start_new_session=True, **options)

    assert mine in elsewhere("show").stdout
    refused = elsewhere("undo")
    assert refused.returncode == 2
    assert mine in refused.stderr
    assert mine not in elsewhere("send theirs").stderr
    assert omni.json("send", "more")["session"] == mine
    assert omni.json("send", "-c", "x")["session"] == mine


def test_ten_sends_at_once_make_ten_turns_on_one_chain(omni, model):
    session = omni("new")
    senders = [omni.start("send", session, f"n{number}") for number in range(10)]
    assert [sender.communicate()[0] for sender in senders] == [f"echo: n{n}\n" for n in range(10)]
    texts = omni.texts()
    assert sorted(texts[::2]) == [f"n{number}" for number in range(10)]
    assert texts[1::2] == [f"echo: {prompt}" for prompt in texts[::2]]
    assert len(model.requests) == 10


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_interrupts_the_turn(omni, model, number):
    sender = omni.start("send", "HANG")
    assert sender.stdout.read(9) == "w0 w1 w2 "
    sender.send_signal(number)
    assert sender.wait() == 130
    assert "Needs you / Stopped" in omni("ls")
    omni("send", "go on")
    assert model.last.texts == ["HANG", "w0 w1 w2 ", "go on"]


def test_a_timeout_interrupts_the_turn(omni):
    assert omni.json("send", "HANG", "--timeout", "0.2", status=130)["status"] == "stopped"


def test_a_closed_terminal_leaves_the_turn_running(omni, model):
    sender = omni.start("send", "HANG")
    sender.stdout.read(9)
    sender.send_signal(signal.SIGHUP)
    sender.wait()
    assert omni.status() == "running"
    model.release()
    assert omni("wait") == "w0 w1 w2 released"


def test_a_repeated_key_sends_once(omni, model):
    daemon = omni.connect()
    first = daemon.call(Send(text="once", new=True, key="k", follow=True))
    until(daemon, events.TurnEnded)
    again = omni.connect().call(Send(text="once", new=True, key="k"))
    assert (again.session.id, again.message) == (first.session.id, first.message)
    assert len(model.requests) == len(omni.json("ls")) == 1


def test_a_closed_pipe_is_no_error(omni):
    omni("send", "FAST 30000")
    shown = omni.start("show")
    shown.stdout.close()
    assert (shown.wait(), shown.stderr.read()) == (0, "")


def test_send_asks_for_permission_in_its_terminal(omni, model, terminal):
    daemon = omni.connect()
    session = daemon.call(New(settings=Settings(engine="claude"))).session.id
    names = ["once", "denied", "elsewhere", "always", "always", "last"]
    opened = terminal("send", session, " THEN ".join(f"RUN touch {name}" for name in names))
    opened.type("y", ENTER)
    opened.see("Allow?")
    assert "touch once" in opened.text
    assert opened.screen.bells
    opened.type("maybe", ENTER)
    opened.see("Allow?", times=2)
    assert not (omni.project / "once").exists()
    opened.type("y", ENTER)
    opened.see("Allow?", times=3)
    opened.type("n use git instead", ENTER)
    opened.see("Allow?", times=4)
    opened.type("y")
    [item] = daemon.call(ListInbox())
    daemon.call(Decide(id=item.id, answer=Answer(allow=True)))
    opened.see("allowed elsewhere")
    opened.see("Allow?", times=5)
    opened.type("a", ENTER)
    opened.see("Allow?", times=6)
    assert "touch last" in daemon.call(ListInbox())[0].summary
    opened.type("n", ENTER)
    assert opened.wait() == 0
    assert sorted(path.name for path in omni.project.iterdir()) == ["always", "elsewhere", "once"]
    assert "use git instead" in model.last.raw.decode()


def test_the_first_send_names_its_new_session(omni):
    assert output_of(omni, "send", "hello") == snapshot("""\
echo: hello
--- stderr
session session1 (chat)
""")


def test_a_turn_lists_its_tool_calls_and_the_files_that_it_changed(omni, quick_repo):
    assert output_of(omni, "send", *ALL, "RUN touch made") == snapshot("""\
done
--- stderr
session session1 (shell)
→ execute RUN touch made
Files changed: made (added)
""")


def test_a_refused_key_is_an_error_with_a_next_step(omni):
    assert output_of(omni, "send", "FAIL 401") == snapshot("""\
--- stderr
session session1 (chat)
error: chat answered 401: Scripted failure 401.
hint: Under [engines.chat] in config.toml, set `api_key_env` to the variable that holds your key. Your message is kept: `omni retry session1` goes on.
--- exit 1
""")  # noqa: E501


def test_an_unknown_engine_gets_a_suggestion(example):
    assert output_of(example, "send", "--new", "-e", "codx", "x") == snapshot("""\
--- stderr
error: There is no engine codx.
hint: Did you mean codex?
--- exit 1
""")


def test_unquoted_words_get_a_hint_about_quotes(example):
    assert output_of(example, "send", "fix", "the", "bug") == snapshot("""\
--- stderr
error: There are too many arguments.
hint: Put the message in quotes.
--- exit 2
""")


def test_send_now_interrupts_the_running_turn(omni):
    omni("new")
    sender = omni.start("send", "HANG")
    sender.stdout.read(9)
    assert omni("send", "--now", "urgent") == "echo: urgent"
    assert sender.wait() == 130


@pytest.mark.parametrize("engine", ["codex", "gemini"])
def test_progress_shows_a_command_and_its_output_without_the_engines_wrapping(omni, engine):
    done = omni.run("send", "--new", "-e", engine, "--permissions", "all", "RUN expr 6 + 1")
    call, result = done.stderr.splitlines()[1:]
    assert (call.split(" ", 2)[2], result) == ("expr 6 + 1", "  7")
