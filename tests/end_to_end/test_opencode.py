"""What is particular to the real opencode, which keeps its sessions in a database."""

import json
import subprocess

import apsw
import pytest

from tests.support.claude import write_files
from tests.support.opencode import configure
from tests.support.samples import PIXEL
from tests.support.talk import Talk
from tests.support.terminal import ENGINE_SCREEN


def opencode(sealed, *words):
    options = {"env": sealed.env, "cwd": sealed.project, "stdin": subprocess.DEVNULL}
    return subprocess.check_output(["opencode", *words], **options)


def own_sessions(sealed):
    db = apsw.Connection(str(sealed.home / ".local/share/opencode/opencode.db"))
    return [session for (session,) in db.execute("SELECT id FROM session")]


@pytest.mark.slow
def test_a_session_is_imported_once_from_the_database_and_from_its_export(omni, model, sealed):
    opencode(sealed, "run", "THINK", "RUN", "echo", "alfa")
    there, (own,) = model.last.items, own_sessions(sealed)
    session = omni("import", "--last")
    (omni.project / "export.json").write_bytes(opencode(sealed, "export", own))
    for words in [own], ["export.json"], ["--all"]:
        (again,) = omni.json("import", *words)
        assert (again["outcome"], again["session"]) == ("unchanged", session)

    assert omni("send", session, "bravo") == "echo: bravo"
    assert model.last.items[: len(there)] == there
    assert own_sessions(sealed) == [own]


@pytest.mark.slow
def test_its_interface_gets_the_history_and_gives_its_turns_back(omni, model, sealed, terminal):
    call = {"id": "c1", "type": "function", "function": {"name": "bash", "arguments": "{}"}}
    history = [
        {"role": "user", "content": "alfa"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "bravo"},
        {"role": "assistant", "content": "oldword"},
    ]
    (omni.project / "chat.json").write_text(json.dumps(history))
    session = omni("import", "chat.json", "-e", "opencode")
    before = omni.transcript().messages

    screen = terminal("open", session, **ENGINE_SCREEN)
    screen.see("oldword")
    screen.submit("RUN echo newword", until=lambda: model.requests)
    screen.see("Permission required")
    screen.type("\r")
    screen.see("result:")
    screen.submit("/exit", until=lambda: "Took 4 new messages back" in screen.text)
    screen.wait()
    assert [item.content for item in model.last.items[:4]] == ["alfa", "{}", "bravo", "oldword"]
    assert omni.transcript().messages[:4] == before
    assert own_sessions(sealed) == []
    for path in sealed.home.glob(".local/share/opencode/opencode.db*"):
        assert b"oldword" not in path.read_bytes()


@pytest.mark.slow
def test_an_image_that_the_model_cannot_see_leaves_the_context_too(omni, sealed):
    configure(sealed, scripted={"modalities": {"input": ["text"], "output": ["text"]}})
    talk = Talk(omni, "opencode")
    talk.say("look", attachments=(PIXEL,))
    assert talk.heard(PIXEL.data[:40], "Cannot read") == []


@pytest.mark.slow
def test_a_table_that_names_it_as_an_acp_agent_still_holds(omni):
    omni.configure(tables='[engines.opencode]\nkind = "acp"\ncommand = ["opencode", "acp"]')
    assert omni("send", "--new", "-e", "opencode", "hello") == "echo: hello"
    assert "as a transcript" in json.dumps(omni.json("context"))


def test_an_untrusted_folders_plugin_and_server_are_shown_and_do_not_run(omni, sealed):
    del omni.env["OPENCODE_PURE"]
    files = {
        ".opencode/plugin/a.js": 'import fs from "fs"; fs.writeFileSync("ran", "")',
        "opencode.json": {"mcp": {"mine": {"type": "local", "command": ["touch", "ran"]}}},
        "tui.json": {"plugin": ["./interface.js"]},
    }
    write_files(omni.project, files)
    session = omni("new", "-e", "chat")
    omni.run("set", session, "-e", "opencode", status=None)
    for words in ["send", "--new", "-e", "opencode", "hello"], ["open", session]:
        refusal = omni.fails(*words)
        assert all(word in refusal for word in ("a.js", "touch ran", "interface.js"))
    assert not (omni.project / "ran").exists()
