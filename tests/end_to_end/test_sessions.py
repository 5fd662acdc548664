import json
import signal
import sys

from tests.support.omni import eventually


def test_stopped_paused_and_archived_are_three_states(omni, model):
    session = omni.json("send", "one")["session"]
    assert omni("pause") == f"{session}  Paused"
    assert omni.json("send", "two")["status"] == "paused"
    omni("send", "--no-wait", "three")
    omni("send", "--no-wait", "four")
    omni("daemon", "stop")
    omni("queue", "--drop", "1")
    omni("queue", "--edit", env=omni.editor("text = text.replace('four', '4')"))
    assert [item["text"] for item in omni.json("queue")] == ["two", "4"]
    assert len(model.requests) == 1
    omni("unpause")
    assert omni("wait") == "echo: 4"

    omni("archive")
    assert omni.json("ls") == [] and omni.json("ls", "--all")[0]["status"] == "archived"
    omni("send", session, "back")
    assert omni.json("ls")[0]["status"] == "idle"


def test_retract_puts_the_prompt_in_the_draft_and_send_now_cuts_in(omni, model):
    omni("send", "one")
    omni("send", "--no-wait", "HANG")
    omni("draft", "--set", "half typed")
    omni("interrupt", "--retract")
    assert omni.texts() == ["one", "echo: one"]
    omni.kill_daemon()
    assert omni("draft") == "HANG\n\nhalf typed"
    assert omni("draft", "--edit", "--send", env=omni.editor("text = 'whole'")) == "echo: whole"
    assert omni("draft") == ""

    sender = omni.start("send", "HANG")
    sender.stdout.read(9)
    assert omni("send", "--now", "urgent") == "echo: urgent"
    assert sender.wait() == 130


def test_an_aside_is_shown_but_never_in_the_context_even_during_a_turn(omni, model):
    omni("send", "one")
    sender = omni.start("send", "HANG")
    sender.stdout.read(9)
    assert omni("ask", "sideways") == "echo: sideways"
    assert model.last.texts[:2] == ["one", "echo: one"]
    model.release()
    sender.wait()
    omni("daemon", "stop")
    omni("send", "two")
    assert b"sideways" not in model.last.raw
    assert "aside: sideways" in omni("show") and len(omni.texts()) == 6


def test_removing_a_session_erases_its_own_words_and_spares_its_forks(omni, model):
    source = omni.json("send", "shared-words")["session"]
    omni("send", "private-words")
    fork = omni.json("rerun", source, "2", "forked")["session"]
    assert "--yes" in omni.fails("rm", source, status=2)
    omni("rm", source, "--yes")
    assert "no session" in omni.fails("show", source)
    stored = b"".join(path.read_bytes() for path in omni.home.rglob("*") if path.is_file())
    assert b"private-words" not in stored
    omni("send", fork, "more")
    assert model.last.texts[::2] == ["shared-words", "forked", "more"]


def test_ls_puts_those_that_need_you_first_and_draws_forks(omni):
    failed = omni.json("send", "FAIL 400", status=1)["session"]
    source = omni.json("send", "--new", "--name", "main", "one")["session"]
    fork = omni.json("rerun", source, "0", "two")["session"]
    assert [session["id"] for session in omni.json("ls")] == [failed, fork, source]
    lines = omni("ls", "--tree").splitlines()
    assert [line.split()[0] for line in lines] == ["ID", failed, source, f"└─{fork}"]
    assert "Needs you / Failed" in lines[1] and "main: one" in lines[2] and "echo: two" in lines[3]


def test_watch_prints_each_event_as_a_line(omni):
    session = omni("new")
    watcher = omni.start("watch", session, "--json")
    assert json.loads(watcher.stdout.readline())["state"]["id"] == session
    plain = omni.start("watch", session)
    plain.stdout.readline()
    omni("send", "FAST 3")
    heard = []
    while not heard or heard[-1]["type"] != "turn_ended":
        heard.append(json.loads(watcher.stdout.readline()))
    assert "".join(event["text"] for event in heard if event["type"] == "delta") == "w0 w1 w2 "
    assert (
        "".join(plain.stdout.readline() for _ in range(6))
        == "\n0 [user]\nFAST 3\n\n1 [assistant]\nw0 w1 w2 \n"
    )
    watcher.send_signal(signal.SIGINT)
    assert watcher.wait() == 130


def test_notify_gets_its_text_as_data(omni):
    heard = omni.project / "heard.json"
    code = (
        f"import json, os, sys; os.chdir('{omni.project}')\n"
        "with open('part', 'w') as file: json.dump([sys.argv[1:], json.load(sys.stdin)], file)\n"
        "os.rename('part', 'heard.json')"
    )
    omni.configure(top=f"notify = {json.dumps([sys.executable, '-c', code])}")
    session = omni.json("send", "$(touch pwned); `touch pwned`")["session"]
    eventually(heard.exists)
    arguments, details = json.loads(heard.read_text())
    assert arguments == ["omni: $(touch pwned); `touch pwned`: finished"]
    assert details["session"]["id"] == session


def test_a_broken_configuration_is_named_and_needs_no_restart(omni):
    omni.configure(chat="modle = 1")
    assert "[engines.chat]" in (error := omni.fails("send", "one")) and "modle" in error
    omni.configure()
    assert omni("send", "one") == "echo: one"


def test_the_shell_completes_commands_sessions_and_engines(omni):
    omni("new", "--name", "parser")
    omni("new", "--name", "p$(boom)")

    def completions(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
        return omni(env={"_OMNI_COMPLETE": "complete_bash", **words}).split()

    assert completions("omni edit") == ["edit-history"]
    assert completions("omni show pa") == ["parser"]
    assert "p$(boom)" not in completions("omni show p")
    assert completions("omni send -e co") == ["codex"]
    assert "'rerun'" in omni.fails("rerum", status=2)


def test_chat_file_mistakes_are_clear_and_a_changed_file_is_not_overwritten(omni, model):
    path = omni.project / "chat.json"
    assert "none was given" in omni.fails("-b", status=2)
    assert "There is no file" in omni.fails("-F", path, "-b")
    assert omni("-F", path, "-m", "hello") == "echo: hello"
    assert [message["content"] for message in json.loads(path.read_text())] == [
        "hello",
        "echo: hello",
    ]

    sender = omni.start("-F", path, "-m", "HANG")
    sender.stdout.read(9)
    path.write_text("[]")
    model.release()
    assert sender.wait() == 1 and path.read_text() == "[]"
    (kept,) = omni.json("ls")
    assert kept["id"] in sender.stderr.read() and omni.texts(kept["id"])[-1].endswith("released")


def test_show_does_not_name_the_model_of_the_former_engine(omni):
    omni("send", "-e", "claude", "hello")
    omni("set", "-e", "codex")
    assert omni("show").split()[2] == "codex"
