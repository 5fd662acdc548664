"""An editor's end of `omni acp`, which validates each message against the official schema."""

import json
import queue
import subprocess
import threading
from contextlib import suppress
from functools import cache
from itertools import count

from jsonschema import Draft202012Validator

from tests.support.engines import NODE_MODULES
from tests.support.omni import PATIENCE


@cache
def _definitions():
    path = NODE_MODULES / "@agentclientprotocol/sdk/schema/v1/schema.json"
    return json.loads(path.read_text())["$defs"]


@cache
def _validator(method, is_answer):
    """Uses the method's own definition, since the schema's root accepts nonsense."""
    (name,) = (
        (
            name
            for name, definition in _definitions().items()
            if definition.get("x-method") == method and name.endswith("Response") == is_answer
        )
        if method
        else ["Error"]
    )
    return Draft202012Validator({"$defs": _definitions(), "$ref": f"#/$defs/{name}"})


def validate(message, answered_method=None):
    assert message["jsonrpc"] == "2.0"
    if "method" in message:
        _validator(message["method"], False).validate(message["params"])
    elif "error" in message:
        _validator(None, True).validate(message["error"])
    else:
        _validator(answered_method, True).validate(message["result"])


def text_in(updates, kind="agent_message_chunk"):
    return "".join(u["content"].get("text", "") for u in updates if u["sessionUpdate"] == kind)


class Editor:
    def __init__(self, omni, *options, check=True, capabilities=None):
        self._check = check
        self.process = omni.start("acp", *options, stdin=subprocess.PIPE, encoding="utf-8")
        self.cwd = str(omni.project)
        self.updates = []
        """These are the updates since the last `prompt` or `load`."""
        self._ids, self._methods, self._answers = count(1), {}, {}
        self._requests, self._lines = [], queue.SimpleQueue()
        threading.Thread(target=self._pump, daemon=True).start()
        self.introduction = self.call(
            "initialize", protocolVersion=1, clientCapabilities=capabilities or {}
        )

    def _pump(self):
        # The test's end closes the pipe, and may do so between two reads.
        with suppress(ValueError):
            for line in self.process.stdout:
                self._lines.put(line)
        self._lines.put("")

    def write(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def send(self, **fields):
        self.write(json.dumps({"jsonrpc": "2.0", **fields}))

    def request(self, method, **params):
        self._methods[request_id := next(self._ids)] = method
        self.send(id=request_id, method=method, params=params)
        return request_id

    def until(self, condition):
        while not (value := condition()):
            line = self._lines.get(timeout=PATIENCE)
            assert line, self.process.stderr.read()
            message = json.loads(line)
            if self._check:
                validate(message, self._methods.get(message.get("id")))
            if message.get("method") == "session/update":
                self.updates.append(message["params"]["update"])
            elif "method" in message:
                self._requests.append(message)
            else:
                assert message["id"] not in self._answers, "a second answer"
                self._answers[message["id"]] = message
        return value

    def answer_to(self, request_id):
        return self.until(lambda: self._answers.get(request_id))

    def call(self, method, **params):
        answer = self.answer_to(self.request(method, **params))
        assert "result" in answer, answer
        return answer["result"]

    def refusal(self, method, **params):
        return self.answer_to(self.request(method, **params))["error"]

    def asked(self, method="session/request_permission"):
        """Returns the agent's next request or notification, other than an update."""
        self.until(lambda: self._requests)
        assert self._requests[0]["method"] == method
        return self._requests.pop(0)

    def choose(self, asked, option):
        self.send(id=asked["id"], result={"outcome": {"outcome": "selected", "optionId": option}})

    def new(self, servers=()):
        self.opened = self.call("session/new", cwd=self.cwd, mcpServers=servers)
        self.session = self.opened["sessionId"]
        return self.session

    def load(self, session):
        self.updates, self.session = [], session
        self.opened = self.call("session/load", sessionId=session, cwd=self.cwd, mcpServers=[])

    def start(self, *blocks):
        self.updates = []
        prompt = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        return self.request("session/prompt", sessionId=self.session, prompt=prompt)

    def stop_reason(self, request_id):
        answer = self.answer_to(request_id)
        assert "result" in answer, answer
        return answer["result"]["stopReason"]

    def prompt(self, *blocks):
        """Returns what the agent said in the turn."""
        assert self.stop_reason(self.start(*blocks)) == "end_turn"
        return self.text()

    def failure(self, *blocks):
        return self.answer_to(self.start(*blocks))["error"]

    def cancel(self):
        self.send(method="session/cancel", params={"sessionId": self.session})

    def text(self, kind="agent_message_chunk"):
        return text_in(self.updates, kind)

    def sees(self, words):
        self.until(lambda: words in self.text())

    def of_kind(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]
