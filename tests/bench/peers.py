"""Each engine on its own, by its command line and by its server.

A session here is whatever the engine names one by.
"""

import json
import socket
import subprocess
import time
from contextlib import closing
from functools import cached_property
from http.client import HTTPConnection
from itertools import count
from uuid import uuid4

from omni_daemon.engines.claude.adapter import ClaudeAdapter
from omni_daemon.engines.codex.adapter import CodexAdapter
from omni_daemon.engines.gemini.adapter import GeminiAdapter
from omni_protocol.settings import Settings
from tests.bench.seeding import bytes_in_use
from tests.support.driver import launch_for

PROMPT = "ping"


class Lines:
    """A program that speaks JSON lines, with no checks that would add to its time."""

    def __init__(self, place, *command):
        self.process = subprocess.Popen(
            command,
            env=place.env,
            cwd=place.project,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._ids = count(1)

    def write(self, **fields):
        self.process.stdin.write(json.dumps(fields).encode() + b"\n")
        self.process.stdin.flush()

    def until(self, condition):
        return next(filter(condition, map(json.loads, self.process.stdout)))

    def call(self, method, **params):
        own_id = next(self._ids)
        self.write(jsonrpc="2.0", id=own_id, method=method, params=params)
        answer = self.until(lambda line: line.get("id") == own_id and "method" not in line)
        assert "error" not in answer, answer
        return answer["result"]

    def new_acp_session(self, cwd):
        self.call("initialize", protocolVersion=1, clientCapabilities={})
        return self.call("session/new", cwd=str(cwd), mcpServers=[])["sessionId"]

    def acp_prompt(self, session):
        self.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": PROMPT}])

    def close(self):
        self.process.communicate()


class Peer:
    name: str
    settings: Settings
    """With which omni runs the same engine on the same model."""

    def __init__(self, place):
        self.place = place

    def close(self):
        """Ends its server, which starts again when it is next used."""
        if server := self.__dict__.pop("server", None):
            server.close()


class Claude(Peer):
    name, settings = "Claude Code", Settings(engine="claude")
    labels = "`claude -p`", "`claude -p --resume`", "`claude -p --resume --fork-session`"

    def seed(self, messages):
        adapter = ClaudeAdapter()
        return adapter.hand_over(launch_for(adapter, self.place.sealed), messages).file.stem

    def start(self, *flags):
        self.place.execute("claude", "-p", PROMPT, *flags)

    def resume(self, session):
        self.start("--resume", session)

    def rerun(self, session):
        self.start("--resume", session, "--fork-session")

    @cached_property
    def server(self):
        formats = "--input-format=stream-json", "--output-format=stream-json"
        return Lines(self.place, "claude", "-p", "--verbose", *formats)

    def open(self):
        return None

    def turn(self, session):
        self.server.write(type="user", message={"role": "user", "content": PROMPT})
        self.server.until(lambda line: line["type"] == "result")


class Codex(Peer):
    name, settings = "Codex", Settings(engine="codex")
    labels = "`codex exec`", "`codex exec resume`", "`codex exec fork`"

    def seed(self, messages):
        adapter = CodexAdapter()
        return adapter.hand_over(launch_for(adapter, self.place.sealed), messages).command[2]

    def start(self, *words):
        self.place.execute("codex", "exec", "--skip-git-repo-check", *words, PROMPT)

    def resume(self, session):
        self.start("resume", session)

    def rerun(self, session):
        self.start("fork", session)

    @cached_property
    def server(self):
        server = Lines(self.place, "codex", "app-server")
        server.call("initialize", clientInfo={"name": "bench", "version": "0"})
        server.write(method="initialized")
        return server

    def open(self):
        return self.server.call("thread/start")["thread"]["id"]

    def turn(self, session):
        self.server.call("turn/start", threadId=session, input=[{"type": "text", "text": PROMPT}])
        self.server.until(lambda line: line.get("method") == "turn/completed")

    def load(self, session):
        """This also builds its index of the session."""
        self.server.call("thread/resume", threadId=session, excludeTurns=True)

    def fork(self, session):
        return self.server.call("thread/fork", threadId=session, excludeTurns=True)["thread"]["id"]

    def list_50(self, from_index=True):
        return self.server.call("thread/list", limit=50, useStateDbOnly=from_index)["data"]

    def last_50(self, session):
        page = {"threadId": session, "limit": 50, "sortDirection": "desc"}
        return self.server.call("thread/items/list", **page)["data"]

    def stored_bytes(self):
        home = self.place.sealed.home / ".codex"
        indexes = (path for path in home.glob("*.sqlite") if not path.name.startswith("logs"))
        files = home.glob("sessions/**/*.jsonl")
        return bytes_in_use(indexes) + sum(path.stat().st_size for path in files)


class Gemini(Peer):
    # With no model named, it first asks one which to use.
    name, settings = "Gemini CLI", Settings(engine="gemini", model="gemini-3.8-flash")
    labels = "`gemini -p`", "`gemini -p --resume`", "`gemini -p --session-file`"

    def seed(self, messages):
        adapter = GeminiAdapter()
        return adapter.hand_over(launch_for(adapter, self.place.sealed), messages)

    def start(self, *flags):
        self.place.execute("gemini", "--model", self.settings.model, "-p", PROMPT, *flags)

    def resume(self, session):
        self.start("--resume", session.command[-1])

    def rerun(self, session):
        self.start("--session-file", session.file)

    @cached_property
    def server(self):
        return Lines(self.place, "gemini", "--model", self.settings.model, "--acp")

    def open(self):
        return self.server.new_acp_session(self.place.project)

    def turn(self, session):
        self.server.acp_prompt(session)


class _OpencodeServer:
    def __init__(self, place):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.process = Lines(place, "opencode", "serve", "--port", str(self.port)).process
        next(line for line in self.process.stdout if b"listening" in line)

    def call(self, path, body=None):
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
            connection.request(method, path, data, {"Content-Type": "application/json"})
            response = connection.getresponse()
            assert response.status == 200, response.read()
            return json.load(response)

    def close(self):
        self.process.terminate()
        self.process.communicate()


class Opencode(Peer):
    name, settings = "opencode", Settings(engine="acp")

    @cached_property
    def server(self):
        return _OpencodeServer(self.place)

    def seed(self, messages):
        began = int(time.time() * 1000) - len(messages) - 1000

        def new_id(prefix, index):
            """They sort by time."""
            return f"{prefix}_{(began + index) * 4096 % 2**48:012x}{uuid4().hex[:14]}"

        session = self.server.call("/session", {"title": "Seeded"}) | {"id": new_id("ses", 0)}
        model, entries = {"providerID": "rehearsal", "modelID": "scripted"}, []
        for index, message in enumerate(messages):
            info = {"id": new_id("msg", index), "sessionID": session["id"], "role": message.role}
            info |= {"agent": "build", "time": {"created": began + index}}
            if message.role == "user":
                info["model"] = model
            else:
                unused = {"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}}
                info |= model | {"parentID": entries[-1]["info"]["id"], "mode": "build"}
                info |= {"path": {"cwd": str(self.place.project), "root": "/"}, "finish": "stop"}
                info |= {"cost": 0, "tokens": unused}
            part = {"id": new_id("prt", index), "sessionID": session["id"], "messageID": info["id"]}
            entries.append({"info": info, "parts": [part | {"type": "text", "text": message.text}]})
        export = self.place.sealed.root / "opencode.json"
        export.write_text(json.dumps({"info": session, "messages": entries}))
        self.place.execute("opencode", "import", export)
        return session["id"]

    def open(self):
        return self.server.call("/session", {"title": "Named, to spare a request"})["id"]

    def turn(self, session):
        self.server.call(
            f"/session/{session}/message", {"parts": [{"type": "text", "text": PROMPT}]}
        )

    def attach(self, session):
        url = f"http://127.0.0.1:{self.server.port}"
        self.place.execute("opencode", "run", "--attach", url, "--session", session, PROMPT)

    def fork(self, session):
        return self.server.call(f"/session/{session}/fork", {})["id"]

    def list_50(self):
        return self.server.call("/session?limit=50")

    def last_50(self, session):
        return self.server.call(f"/session/{session}/message?limit=50")

    def stored_bytes(self):
        return bytes_in_use(self.place.sealed.home.glob(".local/share/opencode/*.db"))
