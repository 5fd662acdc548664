import json
import sys
from functools import partial

import apsw
import pytest
import trio

from omni_daemon.engines.registry import adapter_for
from omni_daemon.mock_model import flatten
from omni_protocol.messages import Message, Text
from tests.support.driver import launch_for
from tests.support.first_run import ON_A_TERMINAL, skip_first_run_questions
from tests.support.omni import eventually
from tests.support.terminal import ENGINE_SCREEN
from tests.support.transcripts import ClaudeFile

# Stands in for Claude Code's interface: it names its file, and runs until that name is removed.
WAITING = """
import os, sys, time
with open("handed.new", "w") as file: file.write(sys.argv[-1].removeprefix("--resume="))
os.rename("handed.new", "handed")
while os.path.exists("handed"): time.sleep(0.02)
"""


def holders(folder, word):
    """Returns the files that hold a word. In a database, only the rows are searched."""

    def holds(path):
        if path.suffix != ".sqlite":
            return ".sqlite-" not in path.name and word.encode() in path.read_bytes()
        db = apsw.Connection(str(path))
        tables = db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return any(word in repr(db.execute(f"SELECT * FROM {t}").fetchall()) for (t,) in tables)

    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return list(filter(holds, files))


@pytest.mark.parametrize("engine", ["claude", "codex", "gemini"])
@pytest.mark.slow
def test_the_real_interface_gets_the_history_and_gives_its_turns_back(
    omni, model, sealed, terminal, engine
):
    skip_first_run_questions(sealed)
    # Codex is stricter with a file once it has made its databases, which takes a first run.
    session = omni("new", "-e", "codex" if engine == "codex" else "chat", "--system", "Be brief.")
    omni("send", "dropped")
    omni("send", "oldword")
    omni("edit-history", "--plan", "-", stdin="pick 2-3\n")
    omni("set", session, "-e", engine, "--permissions", "all")
    before = omni.transcript().messages

    screen = terminal("open", session, env=ON_A_TERMINAL, **ENGINE_SCREEN)
    screen.see("echo: oldword")
    screen.submit("THINK RUN echo newword", until=lambda: len(model.requests) > 2)
    screen.see("result:")
    screen.submit("/exit", until=lambda: "Took 4 new messages back" in screen.text)
    screen.wait()
    there = model.last
    [used] = omni.json("usage", "--by", "session")
    assert used["input_tokens"] == sum(request.tokens for request in model.requests)
    assert omni.transcript().messages[:2] == before
    after = omni.transcript(command="context").messages
    # Claude's reasoning is bound to the system prompt, which is another in its own interface.
    items = [each for each in there.items if (engine, each.kind) != ("claude", "thinking")]
    assert [each for each in items if each.content != "Be brief."] == flatten(after[:-1])
    assert "dropped" not in there.texts
    assert "Be brief." in there.system + there.texts[0]
    assert holders(sealed.home, "oldword") == holders(sealed.home, "Be brief.") == []
    assert list(adapter_for(engine).session_files(sealed.env)) == []

    if engine != "gemini":  # It takes seconds to start.
        omni("send", "back")
        assert model.last.items[: len(items)] == items and not model.refusals
        omni("undo")
    omni("undo")
    assert omni.transcript().messages == before


async def test_a_copy_is_kept_while_a_fork_of_codex_begins_in_it(sealed):
    codex, launch = adapter_for("codex"), launch_for(adapter_for("codex"), sealed)
    hand_over = partial(codex.hand_over, launch, [Message("user", (Text("hello"),))])
    file = (await trio.to_thread.run_sync(hand_over)).file
    base = {"thread_id": codex.read(file).source_id, "end_ordinal_exclusive": 9}
    header = {"id": "fork", "timestamp": "", "history_base": base}
    fork = file.with_name("rollout-9999-fork.jsonl")
    fork.write_text(json.dumps({"type": "session_meta", "payload": header}))

    await codex.erase(file, None)
    assert [message.text for message in codex.read(fork).entries] == ["hello"]
    fork.unlink()
    await codex.erase(file, None)
    assert not file.exists()


class Opened:
    """`omni open` on an imported session, whose handed-over file the test writes to."""

    def __init__(self, omni):
        self._sign = omni.project / "handed"
        command = json.dumps([sys.executable, "-c", WAITING])
        omni.configure(tables=f"[engines.claude]\ncommand = {command}")
        self.file = ClaudeFile(omni.env, omni.project, "one", "1", "two", "2")
        omni("import", self.file.path)
        self.client = omni.start("open")
        eventually(self._sign.exists)
        self.file = ClaudeFile.at(self._sign.read_text(), omni.project)

    def quit(self):
        self._sign.unlink(missing_ok=True)

    def result(self):
        self.quit()
        return self.client.communicate()[1]


@pytest.fixture
def opened(omni):
    yield (session := Opened(omni))
    session.quit()


@pytest.mark.slow
def test_no_turn_or_edit_happens_until_the_session_is_back(omni, opened):
    opened.file.chat("three", "3")
    assert "open in claude" in omni.run("send", "queued").stderr
    for words in (["open"], ["undo"], ["rm", "--yes"], ["set", ".", "-e", "chat"]):
        assert "own interface" in omni.fails(*words)
    omni("unpause")
    assert omni("import", "--all") == ""
    assert "omni's own copy" in omni.fails("import", opened.file.path)
    assert len(omni.texts()) == 4

    assert "Took 2 new messages back" in opened.result()
    assert omni.texts()[4:] == ["three", "3", "queued"]
    assert not opened.file.path.exists()


def test_a_rewind_there_is_one_revision_here(omni, opened):
    opened.file.chat("instead", "2b", parent=opened.file.uuids[1])
    assert "rewound are gone here too: 2" in opened.result()
    assert omni.texts() == ["one", "1", "instead", "2b"]
    omni("undo")
    assert omni.texts() == ["one", "1", "two", "2"]


@pytest.mark.parametrize("victims", ["client", "daemon", "client and daemon"])
def test_nothing_is_lost_when_omni_dies_meanwhile(omni, opened, victims):
    opened.file.chat("three", "3")
    if "client" in victims:
        opened.client.kill()
        opened.client.wait()
    if "daemon" in victims:
        omni.kill_daemon()
    assert omni.transcript().session.lent
    opened.file.chat("four", "4")
    opened.quit()

    eventually(lambda: not opened.file.path.exists())
    assert omni.texts()[4:] == ["three", "3", "four", "4"]
    assert [each["kind"] for each in omni.json("log")] == ["open", "start"]
    assert omni.status() == "idle"


def test_taking_back_early_keeps_the_copy_in_use(omni, opened):
    opened.file.chat("three", "3")
    assert f"omni import {opened.file.path}" in omni.run("open", "--take-back").stderr
    opened.file.chat("four", "4")
    assert "was back already" in opened.result()
    omni("import", opened.file.path)
    assert omni.texts() == ["one", "1", "two", "2", "three", "3", "four", "4"]


def test_a_file_that_cannot_be_read_is_kept_and_the_session_is_freed(omni, opened):
    opened.file.path.write_text("something else")
    assert "Nothing was taken back" in opened.result()
    assert opened.file.path.exists()
    assert (omni.status(), len(omni.texts())) == ("idle", 4)


def test_a_session_that_cannot_be_opened_stays_as_it_is(omni, sealed):
    omni.configure(tables='[engines.claude]\ncommand = ["false"]')
    assert "Took 0 new" in omni.fails("open", omni("new", "-e", "claude"))
    omni("send", "--new", "hello")
    assert "no interface of its own" in omni.fails("open")
    omni("set", ".", "-e", "claude")
    assert "false exited with status 1" in omni.fails("open")
    (sealed.bin / "codex").unlink()
    omni("set", ".", "-e", "codex")
    assert "not installed" in omni.fails("open")
    assert (omni.status(), len(omni.json("log"))) == ("idle", 2)
    assert holders(sealed.home, "hello") == []
