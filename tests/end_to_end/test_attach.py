"""The chat, in a pseudo-terminal."""

import json
import re
import time

import pytest

from omni_protocol.requests.draft import GetDraft, SetDraft
from omni_protocol.requests.inbox import ListInbox
from omni_protocol.requests.ls import GetSession, ListSessions
from omni_protocol.requests.new import New
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.send import Send
from omni_protocol.settings import Settings
from tests.support.omni import eventually
from tests.support.terminal import DOWN, ENTER, ESC, HOME, PAGE_UP, TAB, UP, ctrl

READY, WORKING = "? for help", "Esc interrupts"


@pytest.fixture
def chat(terminal):
    def start(*words, **options):
        opened = terminal(*(("attach", *words) if words else ()), **options)
        opened.see(READY)
        return opened

    return start


def say(opened, text):
    opened.type(text, ENTER)
    opened.see(f"echo: {text}")
    opened.see_no(WORKING)


def session_with(daemon, *texts, name=None):
    session = daemon.call(New(settings=Settings(name=name))).session.id
    for text in texts:
        daemon.call(Send(text=text, session=session))
    eventually(lambda: daemon.call(GetSession(session=session)).message_count == 2 * len(texts))
    eventually(lambda: daemon.call(GetSession(session=session)).status == "idle")
    return session


def words_in(opened):
    # A session's id may also be a "w" and digits, but it is longer.
    return re.findall(r"\bw\d{1,5}\b", opened.text)


def test_two_terminals_see_one_session_and_a_latecomer_gets_the_reply_once(omni, model, chat):
    daemon = omni.connect()
    session = session_with(daemon)
    narrow = chat(session)
    narrow.type("HANG", ENTER)
    narrow.see("w0 w1 w2")
    wide = chat(session, columns=200)
    narrow.type("next 日本語")
    wide.see("❯ next 日本語")
    wide.type(TAB)
    narrow.see("queued: next 日本語")
    narrow.see_no("❯ next")
    model.release()
    for each in (narrow, wide):
        each.see("echo: next 日本語")
        each.see_no(WORKING)
        assert [row for row in each.rows if row][1:5] == [
            "> HANG",
            "w0 w1 w2 released",
            "> next 日本語",
            "echo: next 日本語",
        ]
        assert each.screen.bells
        assert "chat:rehearsal · context" in each.text

    narrow.type("FAST 2000", ENTER)
    for each, columns in ((narrow, 80), (wide, 200)):
        each.see("w1999")
        each.see_no(WORKING)
        assert words_in(each)[3:] == [f"w{number}" for number in range(2000)]
        assert columns - 8 < max(map(len, each.rows)) < columns
    wide.resize(60)
    wide.type("漢" * 40, ENTER)
    wide.see("漢" * 29 + "\n" + "漢" * 11)
    wide.see_no(WORKING)
    assert wide.text.count("❯") == 1


def test_input_reaches_the_model_as_it_was_typed_pasted_or_attached(omni, model, chat):
    (omni.project / "notes one.txt").write_text("remember")
    opened = chat(env={"NO_COLOR": "1"})
    opened.type("one", ESC, ENTER, "two\\", ENTER, "three", ctrl("j"))
    opened.paste("four\r\n:undo\rfive \x1b[2J\x1b]0;title\x07")
    opened.type(ENTER)
    opened.see("echo: five ^[[2J^[]0;title^G")
    assert model.last.texts == ["one\ntwo\nthree\nfour\n:undo\nfive \x1b[2J\x1b]0;title\x07"]
    opened.see_no(WORKING)
    opened.type(":att", TAB, "no", TAB, ENTER)
    opened.see("+ notes one.txt")
    say(opened, "read `it`")
    assert "remember" in model.last.texts[-2] + model.last.texts[-1]
    opened.type(":un-do", ENTER)
    opened.see("Did you mean :undo?")
    opened.type("/clear", ENTER)
    opened.see("the model gets only what follows")
    opened.type("unsent", UP)
    opened.see("❯ read `it`")
    opened.type(DOWN)
    opened.see("❯ unsent")
    opened.type(ctrl("c"), ctrl("r"), "thre fiv", ENTER)
    opened.see("❯ one\n  two")
    assert not re.search(rb"\x1b\[[0-9;]*[1-9][0-9;]*m", opened.output)
    assert opened.screen.title == "omni"


def test_interrupt_queue_retry_aside_and_leaving(omni, model, chat):
    opened = chat()
    opened.type("HANG", ENTER)
    opened.see("w2")
    opened.type(":ask why", ENTER)
    opened.see("┌ aside: why\necho: why\n└")
    opened.type("later", TAB)
    opened.see("queued: later")
    opened.type(UP, " on", ENTER)
    opened.see("queued: later on")
    opened.type(ESC)
    opened.see("held (Ctrl-X S sends): later on")
    opened.type(ctrl("x"), "s")
    opened.see("echo: later on")
    assert model.last.texts == ["HANG", "w0 w1 w2 ", "later on"]
    opened.see_no(WORKING)

    model.fail_next(400, "Try later.")
    opened.type("again", ENTER)
    opened.see("Failed. Send a message")
    opened.type(ctrl("x"), "r")
    opened.see("echo: again")
    opened.type("HANG", ENTER)
    opened.see("w2", times=2)
    opened.type("half a thought", ctrl("d"))
    assert opened.wait() == 0
    assert "The turn goes on." in opened.text
    daemon = omni.connect()
    assert daemon.call(GetSession()).status == "running"
    assert daemon.call(GetDraft()) == "half a thought"


def test_rerun_parent_switch_plan_undo_and_pager(omni, model, chat):
    daemon = omni.connect()
    source = session_with(daemon, *(f"step {number}" for number in range(22)), name="source")
    other = session_with(daemon, name="elsewhere")
    editor = omni.editor("text = text.replace('pick 1 ', 'drop 1 ')")
    opened = chat(source, env=editor | {"PAGER": "head -n 2"})
    assert "4 earlier messages" in opened.text
    assert "> step 0" not in opened.text
    opened.type(PAGE_UP)
    opened.see("0 [user]\nstep 0")
    opened.see(READY)

    opened.type(ESC, ESC)
    opened.see("Time machine · 22 turns")
    opened.type("step 1")
    opened.see("find: step 1")
    opened.type(HOME, ENTER, "e", " redone", ENTER)
    opened.see("echo: step 1 redone")
    opened.see_no(WORKING)
    assert model.last.texts == ["step 0", "echo: step 0", "step 1 redone"]
    assert f"Spawned by {source}" in opened.text
    opened.type(ctrl("x"), "h")
    opened.see("Undo with")
    opened.see(READY)
    say(opened, "edited")
    assert "echo: step 0" not in model.last.texts
    opened.type(":undo", ENTER, ctrl("x"), "u")
    opened.see("The history changed: undo", times=2)
    say(opened, "restored")
    assert model.last.texts[1] == "echo: step 0"

    opened.type("fork's draft", ctrl("x"), "p")
    opened.see("source · chat")
    assert "fork's draft" not in opened.text
    daemon.call(Send(text="ping", session=other))
    opened.see("elsewhere finished")
    opened.type(ctrl("s"), "elswhr", ENTER)
    opened.see("echo: ping")
    opened.see_no("elsewhere finished")
    assert daemon.call(GetSession(session=source)).message_count == 44


def test_settings_editor_retract_new_and_removal(omni, model, chat):
    daemon = omni.connect()
    opened = chat(env=omni.editor("text = 'HA' + text"))
    opened.type(":set thinking lots", ENTER)
    opened.see("lots is no value for thinking")
    opened.type(ctrl("c"), ":set model other", ENTER, "NG", ctrl("g"))
    opened.see("❯ HANG")
    opened.type(ENTER)
    opened.see("w2")
    assert model.last.model == "other"
    opened.type(ctrl("x"), "z")
    opened.see("❯ HANG")
    assert daemon.call(GetSession()).message_count == 0
    opened.type(ctrl("x"), "n")
    opened.see("New session", times=2)
    say(opened, "fresh")
    assert (model.last.model, model.last.texts) == ("other", ["fresh"])
    daemon.call(Remove(session=daemon.call(GetSession()).id))
    opened.see("was removed")
    say(opened, "on we go")
    assert model.last.texts == ["on we go"]


@pytest.mark.slow
def test_a_draft_survives_a_crash_and_an_unused_chat_leaves_nothing(omni, chat, terminal):
    daemon = omni.connect()
    unused = chat()
    unused.type("?")
    unused.see("/help all")
    assert not daemon.call(ListSessions()).sessions
    unused.type("oops")
    eventually(lambda: daemon.call(ListSessions()).sessions)
    unused.type(ctrl("c"), ctrl("d"))
    assert unused.wait() == 0
    assert not daemon.call(ListSessions()).sessions

    crashing = chat("--new", "--name", "kept", "--permissions", "read-only")
    crashing.type("first half")
    eventually(
        lambda: daemon.call(ListSessions()).sessions and daemon.call(GetDraft(session="kept"))
    )
    crashing.kill()
    closing = terminal("attach", "kept")
    closing.see("❯ first half")
    assert "read-only mode" in closing.text
    closing.type(" and more")
    closing.see("and more")
    closing.hang_up()
    eventually(lambda: daemon.call(GetDraft(session="kept")) == "first half and more")

    refused = terminal("attach", "kept", "-e", "claude")
    assert refused.wait() == 2
    assert "has engine chat" in refused.text
    assert "needs a terminal" in omni.fails("attach", status=2)


@pytest.mark.slow
def test_it_reconnects_shows_everything_once_and_sleeps_when_idle(omni, model, chat):
    session = session_with(omni.connect(), "before")
    opened = chat(session)
    opened.type("HANG", ENTER)
    opened.see("w2")
    process = opened.command
    process.suspend()
    omni.kill_daemon()
    daemon = omni.connect()
    for number in range(25):
        daemon.call(Send(text=f"missed {number}.", session=session))
    eventually(lambda: daemon.call(GetSession(session=session)).last_line == "echo: missed 24.")
    daemon.call(SetDraft(session=session, text="from afar"))
    process.resume()
    opened.see("❯ from afar")
    opened.see_no(WORKING)
    assert re.findall(r"echo: missed (\d+)", opened.text) == [str(n) for n in range(25)]
    for once in ("echo: before", "> HANG", "w0 w1 w2", "the daemon ended during this turn"):
        assert opened.text.count(once) == 1

    omni("daemon", "stop")
    opened.see("The daemon has stopped")
    opened.type(ENTER)
    opened.see("echo: from afar")
    opened.see_no(WORKING)
    assert opened.text.count("echo: missed 24.") == 1

    def is_asleep():
        before = process.num_ctx_switches()
        time.sleep(1.1)  # Longer than the tick of its clock.
        return process.num_ctx_switches() == before

    eventually(is_asleep, "a second without a wake-up")


@pytest.mark.slow
def test_claude_code_asks_everywhere_and_typing_ahead_never_answers(omni, model, chat):
    daemon = omni.connect()
    session = daemon.call(New(settings=Settings(engine="claude", name="work"))).session.id
    first, second, bystander = chat(session, columns=120), chat(session, columns=200), chat("--new")
    path = omni.project / "a.txt"
    first.command.suspend()
    daemon.call(Send(text=f"WRITE {path} old", session=session))
    eventually(lambda: daemon.call(ListInbox()))
    first.type("y", ENTER, "a", ENTER, "yes please", ctrl("q"))
    first.command.resume()
    first.see("queued: yes please")
    bystander.see("work needs you")
    second.see("Allow?")
    assert "+old" in second.text
    assert second.screen.bells
    assert not path.exists()
    second.type("n not that", ENTER)
    first.see("Denied elsewhere.")
    first.see("echo: yes please")
    assert "not that" in model.last.raw.decode()
    assert not path.exists()

    first.see_no(WORKING)
    first.type(f"WRITE {path} old", ENTER, "a draft")
    first.see("Tab to answer")
    first.type(TAB, "a", ENTER)
    first.see("● Write a.txt  +1 -0")
    first.see_no(WORKING)
    first.see("❯ a draft")
    edit = f'{{"file_path": "{path}", "old_string": "old", "new_string": "new"}}'
    first.type(ctrl("c"), f"TOOL Edit {edit}", ENTER)
    second.see("● Edit a.txt  +1 -1\n  -old\n  +new")
    assert path.read_text() == "new"

    first.see_no(WORKING)
    options = [{"label": label, "description": "."} for label in ("Red", "Blue")]
    question = {"question": "Which?", "header": "Q", "multiSelect": False, "options": options}
    first.type(f"TOOL AskUserQuestion {json.dumps({'questions': [question]})}", ENTER)
    first.see("  2. Blue")
    first.see("your own words")
    first.type("2", ENTER)
    first.see("● AskUserQuestion")
    first.see_no(WORKING)
    assert "Blue" in model.last.items[-1].content
    first.type("/cost", ENTER)
    first.see("Total duration")
    first.see_no(WORKING)
    assert first.text.count("> /cost") == 1
    assert "$" in first.text.splitlines()[-1]


def test_the_chat_asks_before_redo_changes_files(omni, repo, terminal):
    session = omni.json("send", "--permissions", "all", "RUN echo new > made.txt")["session"]
    omni("undo", "--files", "--yes")
    chat, made = terminal("attach", session), omni.project / "made.txt"
    chat.see("for help")
    chat.type(":redo", ENTER)
    chat.see("Change the files?")
    assert "made.txt" in chat.text
    chat.type("n", ENTER)
    chat.see("Cancelled")
    assert not made.exists()

    chat.type(":redo", ENTER)
    chat.see("Change the files?")
    chat.type("y", ENTER)
    chat.see("The history changed")
    assert made.read_text() == "new\n"


def test_a_hint_names_the_chats_own_command(chat):
    opened = chat()
    opened.type("FAIL 401", ENTER)
    opened.see("`:retry`")
