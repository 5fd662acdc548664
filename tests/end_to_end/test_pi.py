"""What is particular to pi. test_conformance.py has what it shares with the other engines."""

import json
import subprocess
import sys

import pytest

from omni_daemon.engines.pi.adapter import PiAdapter
from omni_daemon.mock_model import CHAT_SERVERS, KEY, SUMMARY, flatten
from omni_daemon.mock_model.script import TOO_LONG
from omni_protocol import events
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.set import Set
from omni_protocol.settings import Answer, McpServer, Settings
from tests.support.driver import drive
from tests.support.engines import ROOT
from tests.support.omni import until
from tests.support.pi import install_pi, needs_pi
from tests.support.samples import PIXEL
from tests.support.talk import Talk
from tests.support.terminal import ENGINE_SCREEN

pytestmark = needs_pi

SERVER = ROOT / "tests/support/codex_mcp_server.py"
COUNTS_STARTS = """
import { appendFileSync } from "node:fs";
export default (pi) => pi.on("session_start", () => appendFileSync("starts", "."));
"""
HAS_A_COMMAND = """
export default (pi) => pi.registerCommand("sure", {
  handler: async (_, ctx) => ctx.ui.notify(`answer: ${await ctx.ui.confirm("Sure?", "Really")}`),
});
"""


@pytest.fixture(autouse=True)
def pi(sealed):
    install_pi(sealed.bin)


def put(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


def holders(folder, word):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if word.encode() in path.read_bytes()]


def test_one_process_lasts_through_an_interrupt_an_edit_and_new_settings(omni, sealed):
    put(sealed.home, ".pi/agent/extensions/count.js", COUNTS_STARTS)
    talk = Talk(omni, "pi", permissions="all")
    talk.say("THINK RUN echo alfa")
    talk.begin("HANG")
    until(talk.daemon, events.Delta, lambda event: "w2" in event.text)
    talk.daemon.call(Interrupt(session=talk.id))
    talk.say("bravo")
    talk.edit("edit 0\npick 1-3\npick 6-7", {0: "charlie"})
    talk.say("THINK delta")
    changes = Settings(model="claude-other", thinking="high", permissions="ask")
    talk.daemon.call(Set(session=talk.id, settings=changes))
    talk.say("RUN echo foxtrot")

    assert (talk.model.last.model, len(talk.asked)) == ("claude-other", 1)
    assert talk.model.last.body["output_config"]["effort"] == "high"
    assert (omni.project / "starts").read_text() == "."


def test_reasoning_that_the_provider_refuses_is_left_out(omni):
    talk = Talk(omni, "pi")
    talk.say("THINK alfa")
    talk.model.fail_next(400, "Invalid `signature` in `thinking` block")
    talk.say("bravo")

    assert "thinking" not in [item.kind for item in talk.model.last.items]


def test_a_folders_extension_runs_only_once_it_is_trusted(omni):
    put(omni.project, ".pi/extensions/count.js", COUNTS_STARTS)

    assert "count.js" in omni.fails("send", "-e", "pi", "hello")
    assert not (omni.project / "starts").exists()
    omni("send", "-e", "pi", "--trust", "hello")
    assert (omni.project / "starts").exists()


def test_a_template_is_expanded_in_the_context_but_not_in_piped_text(omni, sealed):
    put(sealed.home, ".pi/agent/prompts/greet.md", "Say hello to $1")
    talk = Talk(omni, "pi")

    assert talk.say("/greet Ada").reply == "echo: Say hello to Ada"
    assert talk.say("/greet Bob", literal=True).reply == "echo: /greet Bob"


def test_an_extensions_command_can_ask_and_never_reaches_the_model(omni, sealed):
    put(sealed.home, ".pi/agent/extensions/sure.js", HAS_A_COMMAND)
    talk = Talk(omni, "pi")
    talk.assert_model_got_context = lambda: None

    assert talk.say("/sure", Answer(allow=False)).reply == "answer: false"
    assert (talk.model.requests, talk.context()) == ([], [])


def test_pis_own_recovery_from_an_overflow_shows_in_the_context(omni):
    talk = Talk(omni, "pi")
    talk.say("alfa")
    talk.model.fail_next(400, TOO_LONG)
    talk.say("bravo")

    assert talk.heard(SUMMARY, "echo: alfa") == [SUMMARY]


def test_a_long_output_that_pi_saved_goes_with_the_session(omni, sealed):
    talk = Talk(omni, "pi", permissions="all")
    talk.say("RUN echo zq$((6*7)); seq 30000")
    assert holders(sealed.home, "zq42")
    omni("rm", talk.id, "--yes")

    assert holders(sealed.home, "zq42") == []


def test_a_session_of_pis_own_is_imported_and_goes_on(omni, sealed):
    command = [sealed.bin / "pi", "--print", "THINK RUN echo alfa"]
    subprocess.run(command, env=sealed.env, cwd=sealed.project, input=b"", check=True)
    there = omni.model.last.items
    omni("import", "--last")
    omni("send", "bravo")

    assert omni.model.last.items[: len(there)] == there
    omni.assert_request_is_context()


@pytest.mark.slow
def test_its_own_interface_gets_the_history_asks_and_gives_its_turns_back(omni, sealed, terminal):
    session = omni("new", "--system", "Be brief.")
    omni("send", "oldword")
    omni("set", session, "-e", "pi")

    screen = terminal("open", session, env={"TERM": "xterm"}, **ENGINE_SCREEN)
    screen.see("echo: oldword")
    screen.submit("RUN touch made", until=lambda: len(omni.model.requests) > 1)
    screen.see("Allow bash?")
    screen.submit("", until=lambda: "result:" in screen.text)
    screen.submit("/quit", until=lambda: "Took 4 new messages back" in screen.text)
    screen.wait()

    assert omni.model.last.items == flatten(omni.transcript(command="context").messages[:-1])
    assert "Be brief." in omni.model.last.system
    assert holders(sealed.home, "oldword") == holders(sealed.home, "Be brief.") == []


async def test_a_sessions_own_server_gets_its_variables_as_they_are(sealed, model):
    script = f'printf %s "$WORD" > word; exec {sys.executable} {SERVER}'
    server = McpServer("my notes", "sh", ("-c", script), {"WORD": "!echo $HOME"})
    async with drive(PiAdapter(), sealed, mcp_servers=(server,)) as driver:
        await driver.turn("hello")

    assert "mcp__my_notes__dump" in model.last.tools
    assert (sealed.project / "word").read_text() == "!echo $HOME"


def test_a_model_that_cannot_see_is_not_said_to_get_an_image(omni, sealed):
    models = sealed.home / ".pi/agent/models.json"
    models.write_text(models.read_text().replace(', "image"', ""))
    talk = Talk(omni, "pi")
    talk.say("look", attachments=(PIXEL,))

    assert not talk.heard(PIXEL.data[:40], "image omitted")


def test_an_edited_history_reaches_a_local_model_that_wants_strict_turns(omni, sealed, model):
    local = {"api": "openai-completions", "baseUrl": f"{model.url}/v1", "apiKey": KEY}
    providers = {"local": local | {"models": [{"id": "small"}]}}
    put(sealed.home, ".pi/agent/models.json", json.dumps({"providers": providers}))
    model.chat_server = CHAT_SERVERS["nemo"]
    talk = Talk(omni, "pi", model="local/small")
    for word in "alfa", "bravo":
        talk.say(word)
    talk.edit("pick 1-2")
    talk.say("charlie")

    assert model.last.texts == ["[Go on.]", "echo: alfa", "bravo", "[No reply.]", "charlie"]


def test_without_a_login_it_says_how_to_get_one(omni, sealed):
    (sealed.home / ".pi/agent/models.json").unlink()

    assert "pi auth login" in omni.fails("send", "-e", "pi", "hello")


def test_a_table_that_makes_pi_an_acp_agent_still_counts(omni):
    omni.configure(tables='[engines.pi]\nkind = "acp"\ncommand = ["pi-acp"]')

    assert "pi-acp is not installed" in omni.fails("send", "-e", "pi", "hello")
