"""Each vendor's own program, driven through its headless interface with no help from omni."""

import json
import subprocess
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from uuid import uuid4

import psutil

from tests.support.omni import PATIENCE, eventually


class Program:
    """A process that speaks JSON lines. `answer` may return a reply to each line that it prints."""

    def __init__(self, command, cwd, env, answer):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, cwd=cwd, env=env, **pipes)
        self.lines = []
        self._answer = answer
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as output:
            for line in map(json.loads, output):
                if reply := self._answer(line):
                    self.write(**reply)
                self.lines.append(line)

    def write(self, **fields):
        self.process.stdin.write(json.dumps(fields).encode() + b"\n")
        self.process.stdin.flush()

    def require_running(self):
        assert self.process.poll() is None, self.lines[-3:]

    def until(self, condition):
        def found():
            self.require_running()
            return next(filter(condition, self.lines), None)

        return eventually(found, "the engine")

    def call(self, method, **params):
        self.write(jsonrpc="2.0", id=(own_id := str(uuid4())), method=method, params=params)
        response = self.until(lambda line: line.get("id") == own_id)
        assert "error" not in response, response
        return response["result"]

    def close(self):
        """Ends it and all that it started, as closing its terminal would."""
        if self.process.poll() is not None:
            return
        children = psutil.Process(self.process.pid).children(recursive=True)
        self.process.terminate()
        self.process.stdin.close()
        self.process.wait(PATIENCE)
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()


class Native(ABC):
    def __init__(self, sealed, settings):
        self.sealed, self.settings = sealed, settings
        self.env = dict(sealed.env)
        self.asked = 0
        """How often it has asked for permission, which is always given."""
        self.turns = 0
        self.session = None
        self._programs = []

    @abstractmethod
    def start(self, fork=False):
        """Starts a process, which resumes or forks the session if there is one."""

    @abstractmethod
    def send(self, text): ...

    @abstractmethod
    def interrupt(self): ...

    @abstractmethod
    def has_streamed(self, text): ...

    @abstractmethod
    def _answer(self, line): ...

    def resume(self):
        self.program.close()
        self.start()

    def fork(self):
        self.start(fork=True)

    def listen(self):
        """A thread does the listening, so this only checks that the program still runs."""
        self.program.require_running()

    def close(self):
        for program in self._programs:
            program.close()

    def _spawn(self, *command):
        self.program = Program(command, self.sealed.project, self.env, self._answer)
        self._programs.append(self.program)


class Claude(Native):
    def start(self, fork=False):
        flags = ["--input-format=stream-json", "--output-format=stream-json", "--verbose"]
        flags += ["--include-partial-messages", "--permission-prompt-tool=stdio"]
        if self.session:
            flags.append(f"--resume={self.session}")
        elif self.settings.permissions == "edits":
            flags.append("--permission-mode=acceptEdits")
        if fork:
            flags.append("--fork-session")
        self._spawn("claude", "--print", *flags)
        self._control("initialize", askWhenAutoModeCannotCheck=True)  # As if a person answered.

    def send(self, text):
        self.program.write(type="user", message={"role": "user", "content": text})

    def interrupt(self):
        self._control("interrupt")

    def set_thinking(self, level):
        self._control("apply_flag_settings", settings={"effortLevel": level})

    def has_streamed(self, text):
        events = (line.get("event", {}) for line in self.program.lines)
        return any(event.get("delta", {}).get("text") == text for event in events)

    def _control(self, subtype, **fields):
        own_id, request = str(uuid4()), {"subtype": subtype, **fields}
        self.program.write(type="control_request", request_id=own_id, request=request)
        self.program.until(lambda line: line.get("response", {}).get("request_id") == own_id)

    def _answer(self, line):
        # A resume that finds a lost job prints a result without calling the model.
        if line["type"] == "result" and line["num_turns"]:
            self.session = line["session_id"]
            self.turns += 1
        if line["type"] != "control_request":
            return None
        self.asked += 1
        allowed = {"behavior": "allow", "updatedInput": line["request"]["input"]}
        response = {"subtype": "success", "request_id": line["request_id"], "response": allowed}
        return {"type": "control_response", "response": response}


class Codex(Native):
    _effort = None

    def start(self, fork=False):
        self._spawn("codex", "app-server")
        # Codex repeats the client's name in its requests.
        self.program.call("initialize", clientInfo={"name": "omni", "version": "0"})
        self.program.write(method="initialized")
        if self.session:
            method = "thread/fork" if fork else "thread/resume"
            started = self.program.call(method, threadId=self.session, model=self.settings.model)
        else:
            started = self.program.call("thread/start", model=self.settings.model)
        self.session = started["thread"]["id"]

    def send(self, text):
        turn = {"threadId": self.session, "input": [{"type": "text", "text": text}]}
        self._turn = self.program.call("turn/start", **turn, effort=self._effort)["turn"]["id"]

    def interrupt(self):
        self.program.call("turn/interrupt", threadId=self.session, turnId=self._turn)

    def set_thinking(self, level):
        self._effort = level

    def has_streamed(self, text):
        return any(line.get("params", {}).get("delta") == text for line in self.program.lines)

    def _answer(self, line):
        if line.get("method") == "turn/completed" and line["params"]["threadId"] == self.session:
            self.turns += 1
        if not ("method" in line and "id" in line):
            return None
        self.asked += 1
        return {"id": line["id"], "result": {"decision": "accept"}}


class Gemini(Native):
    _prompt = None

    def start(self, fork=False):
        """Gemini's ACP mode cannot fork, so a second process loads the same session."""
        self._spawn("gemini", "--acp", "--model", self.settings.model)
        self.program.call("initialize", protocolVersion=1, clientCapabilities={})
        place = {"cwd": str(self.sealed.project), "mcpServers": []}
        if self.session:
            self.program.call("session/load", sessionId=self.session, **place)
        else:
            self.session = self.program.call("session/new", **place)["sessionId"]

    def send(self, text):
        params = {"sessionId": self.session, "prompt": [{"type": "text", "text": text}]}
        self._prompt = str(uuid4())
        self.program.write(jsonrpc="2.0", id=self._prompt, method="session/prompt", params=params)

    def interrupt(self):
        params = {"sessionId": self.session}
        self.program.write(jsonrpc="2.0", method="session/cancel", params=params)

    def has_streamed(self, text):
        updates = (line.get("params", {}).get("update", {}) for line in self.program.lines)
        return any(update.get("content") == {"type": "text", "text": text} for update in updates)

    def _answer(self, line):
        if self._prompt and line.get("id") == self._prompt:
            self.turns += 1
        if line.get("method") != "session/request_permission":
            return None
        self.asked += 1
        outcome = {"outcome": "selected", "optionId": "proceed_once"}
        return {"jsonrpc": "2.0", "id": line["id"], "result": {"outcome": outcome}}


NATIVE = {"claude": Claude, "codex": Codex, "gemini": Gemini}
