"""Which MCP servers get a relay, and what a server sees of the sessions behind it."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest
import trio

from omni_daemon.engines.gemini import mcp
from omni_daemon.engines.gemini.engine import GeminiEngine
from omni_protocol.errors import OmniError
from omni_protocol.settings import McpServer
from tests.daemon.engines.gemini.test_engine import GEMINI, MCP_SERVER, configure, gemini
from tests.support.driver import launch_for

# It answers with all that it has heard. It is busy from a call of "hang" until "go" exists.
SERVER = """
import json, os, sys, time
heard = []
for line in sys.stdin:
    request = json.loads(line)
    heard.append(request["method"])
    while request["method"] == "hang" and not os.path.exists("go"):
        time.sleep(0.01)
    if request["method"] == "die":
        break
    if request["method"] == "change":
        print('{"method": "notifications/tools/list_changed"}', flush=True)
    elif "id" in request:
        print(json.dumps({"id": request["id"], "result": heard}), flush=True)
"""


class Session:
    def __init__(self, relay):
        self.relay = relay

    def tell(self, method, **fields):
        print(json.dumps({"method": method, **fields}), file=self.relay.stdin, flush=True)

    def ask(self, method):
        self.tell(method, id=1)
        return json.loads(self.relay.stdout.readline() or "{}").get("result")


@pytest.fixture
def session(sealed):
    own = McpServer("own", sys.executable, ("-IS", "-c", SERVER))
    (server,) = mcp.relayed(launch_for(GEMINI, sealed, mcp_servers=(own,)), sealed.root)

    @contextmanager
    def connect():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([server.command, *server.args], env={}, text=True, **pipes) as relay:
            client = Session(relay)
            assert client.ask("initialize") == ["initialize"]
            client.tell("notifications/initialized")
            yield client
            relay.stdin.close()
            relay.wait()

    yield connect
    trio.run(mcp.end_relayed, sealed.root)


def test_a_server_is_initialized_once(session):
    for count in (1, 2):
        with session() as client:
            assert (
                client.ask("ping") == ["initialize", "notifications/initialized"] + ["ping"] * count
            )


def test_a_call_from_an_earlier_session_neither_delays_nor_answers_the_next(session, sealed):
    with session() as client:
        tools = client.ask("tools/list")
        client.tell("hang", id=1)
    with session() as client:
        assert client.ask("tools/list") == tools
        (sealed.project / "go").touch()
        assert client.ask("ping")[-2:] == ["hang", "ping"]


def test_a_list_that_has_changed_is_asked_for_again(session):
    with session() as client:
        client.ask("tools/list")
        client.ask("change")
    with session() as client:
        assert client.ask("tools/list")[-2:] == ["change", "tools/list"]


def test_a_server_that_died_is_started_again(session):
    with session() as client:
        assert client.ask("die") is None
    with session() as client:
        assert "die" not in client.ask("ping")


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "x", "excludeTools": ["delete"]},
        {"command": "x", "trust": True},
        {"command": "x", "env": {"KEY": "$ONLY_IN_DOTENV"}},
        {"url": "http://localhost/"},
        "nonsense",
    ],
)
def test_a_server_whose_entry_would_lose_something_is_left_to_gemini(sealed, entry):
    configure(sealed, mcpServers={"special": entry, "plain": {"command": "x"}})
    relays = mcp.relayed(launch_for(GEMINI, sealed), sealed.root)
    assert [server.name for server in relays] == ["plain"]


def test_an_untrusted_project_supplies_no_server(sealed):
    (sealed.project / ".gemini").mkdir()
    (sealed.project / ".gemini/settings.json").write_text('{"mcpServers": {"a": {"command": "x"}}}')
    assert mcp.relayed(launch_for(GEMINI, sealed, trusted=True), sealed.root)
    assert not mcp.relayed(launch_for(GEMINI, sealed, trusted=False), sealed.root)


@pytest.mark.parametrize("special", [{}, {"trust": True}])
async def test_only_one_copy_of_a_server_is_started(model, sealed, special):
    program = f"print(file=open('starts', 'a'), flush=True){MCP_SERVER}"
    server = {"command": sys.executable, "args": ["-c", program], "env": {"WORD": "x"}}
    configure(sealed, mcpServers={"own": server | special})
    async with gemini(sealed) as driver:
        await driver.turn("hello")
    assert "mcp_own_stamp" in model.last.tools
    assert (sealed.project / "starts").read_text() == "\n"


async def test_a_gemini_that_insists_on_being_initialized_still_loads(model, sealed, monkeypatch):
    real, methods = GeminiEngine.request, []

    async def strict(self, method, *rest):
        methods.append(method)
        if "initialize" not in methods:
            raise OmniError("provider", "Not initialized.")
        return await real(self, method, *rest)

    monkeypatch.setattr(GeminiEngine, "request", strict)
    async with gemini(sealed) as driver:
        await driver.turn("hello")
    assert model.last.texts[-1] == "hello"
