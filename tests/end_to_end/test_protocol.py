"""The socket as another program meets it: lines of JSON, with none of omni's client."""

import json
import random
import select
import socket
from contextlib import suppress
from itertools import count, product

import psutil
import pytest
from jsonschema import Draft202012Validator

from omni_daemon.servers import dispatch
from omni_protocol import limits
from omni_protocol.version import PROTOCOL
from tests.generate.protocol_schema import schema
from tests.support.omni import PATIENCE, eventually

METHODS = {method["properties"]["method"]["const"]: method for method in schema()["oneOf"]}


def validate(value, definition):
    Draft202012Validator({"$defs": schema()["$defs"], **definition}).validate(value)


def line(method, request_id=1, **params):
    frame = {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
    return json.dumps(frame).encode() + b"\n"


class Script:
    """A raw client, which validates every answer and event against the published schema."""

    def __init__(self, omni, greet=True):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(omni.home / "omni.sock"))
        self.socket.settimeout(PATIENCE)
        self.lines = self.socket.makefile("rb")
        self.events, self._ids = [], count(100)
        if greet:
            self.call("hello", protocol=PROTOCOL, cwd=str(omni.project), env=omni.env)

    def read(self):
        frame = json.loads(self.lines.readline())
        if "error" in frame:
            validate(frame["error"], {"$ref": "#/$defs/Fault"})
        elif "method" in frame:
            validate(frame["params"], {"$ref": "#/$defs/Published"})
            self.events.append(frame["params"])
        return frame

    def exchange(self, data):
        self.socket.sendall(data)
        while "method" in (frame := self.read()):
            pass
        return frame

    def call(self, method, **params):
        request = line(method, request_id := next(self._ids), **params)
        validate(json.loads(request), schema())
        answer = self.exchange(request)
        assert answer["id"] == request_id, answer
        assert "result" in answer, answer
        validate(answer["result"], METHODS[method]["x-result"])
        return answer["result"]

    def until(self, kind):
        while (event := self.read()["params"]["event"])["type"] != kind:
            pass
        return event

    def turn(self, text, **params):
        accepted = self.call("send", text=text, follow=True, **params)
        self.until("turn_ended")
        return accepted

    def close(self):
        self.lines.close()
        self.socket.close()


@pytest.fixture
def connect(omni):
    omni.connect()
    scripts = []

    def opened(**options):
        scripts.append(Script(omni, **options))
        return scripts[-1]

    yield opened
    for script in scripts:
        script.close()


def new_session(script):
    return script.call("session.new")["session"]["id"]


def streamed(published):
    return "".join(each["event"]["text"] for each in published if each["event"]["type"] == "delta")


def test_the_schema_has_every_method_of_the_daemon_and_can_refuse():
    assert METHODS.keys() == dispatch.OPERATIONS.keys()
    Draft202012Validator.check_schema(schema())
    for wrong in (line("send", text=3), line("send", text="x", colour=1), line("nonsense")):
        assert not Draft202012Validator(schema()).is_valid(json.loads(wrong))


def test_a_subscription_resumes_mid_reply_with_no_gap_or_repeat(connect):
    witness = connect()
    session, other = new_session(witness), new_session(witness)
    start = cursor = witness.call("subscribe", session=session)["cursor"]
    witness.call("send", session=other, text="SLOW 8")
    witness.call("send", session=session, text="SLOW 8")
    heard = []
    while not heard or heard[-1]["event"]["type"] != "turn_ended":
        flaky = connect()
        assert flaky.call("subscribe", session=session, cursor=cursor)["resumed"]
        heard.append(flaky.read()["params"])
        cursor = heard[-1]["cursor"]
        flaky.close()
    assert witness.until("turn_ended")["outcome"]["reply"] == streamed(heard)
    assert heard == witness.events
    everything = connect()
    assert everything.call("subscribe", all=True, cursor=start)["resumed"]
    assert {everything.until("turn_ended")["session"] for _ in range(2)} == {session, other}


def test_a_snapshot_and_the_events_after_it_make_the_whole_reply(connect):
    script = connect()
    session = new_session(script)
    script.call("send", session=session, text="FAST 1500 ;; HANG", follow=True)
    script.until("delta")
    snapshots = []
    for _ in range(20):
        snapshot = script.call("subscribe", session=session)["snapshot"]
        snapshots.append((snapshot["text"], len(script.events)))
    script.socket.sendall(line("interrupt", session=session))
    while not any(each["event"]["type"] == "turn_ended" for each in script.events[-1:]):
        script.read()
    for text, seen in snapshots:
        assert text + streamed(script.events[seen:]) == streamed(script.events)


def test_a_cursor_that_is_too_old_or_another_daemons_gets_a_snapshot(omni, connect):
    script = connect()
    session = script.turn("hello")["session"]["id"]

    def starts_afresh(cursor):
        answer = connect().call("subscribe", session=session, cursor=cursor)
        messages = answer["snapshot"] and answer["snapshot"]["transcript"]["messages"]
        return not answer["resumed"] and [m["text"] for m in messages] == ["hello", "echo: hello"]

    old = script.events[-1]["cursor"]
    assert not starts_afresh(old)
    script.call("draft.set", session=session, text="x" * 3 * limits.MIB)
    script.call("draft.set", session=session, text="")
    assert starts_afresh(old)
    assert all(map(starts_afresh, ["", "nonsense", f"{old}999", f"{old}{'9' * 5000}"]))
    recent = script.call("subscribe", session=session)["cursor"]
    script.call("session.remove", session=new_session(script))
    assert starts_afresh(recent), "what was erased must not be replayed"
    omni.kill_daemon()
    omni.connect()
    for _ in script.events:
        connect().call("draft.set", session=session, text="")
    assert starts_afresh(old)


def test_a_retried_key_sends_once_even_across_a_restart(omni, connect, model):
    rivals = [connect() for _ in range(3)]
    for rival in rivals:
        rival.socket.sendall(line("send", text="once", new=True, key="a"))
    (first,) = {(a["session"]["id"], a["message"]) for a in (r.read()["result"] for r in rivals)}
    script = connect()
    eventually(lambda: script.call("session.get", session=first[0])["status"] == "idle")
    rerun = {"session": first[0], "message": "1", "text": "fork", "key": "b"}
    forked = script.call("rerun", follow=True, **rerun)
    script.until("turn_ended")
    script.call("undo", session=first[0])
    omni.kill_daemon()
    omni.connect()
    script = connect()
    omni.configure(default="gone")
    assert script.call("send", text="once", new=True, key="a")["message"] == first[1]
    assert script.call("rerun", **rerun)["message"] == forked["message"]
    assert len(script.call("session.list")["sessions"]) == 2
    assert [request.texts[-1] for request in model.requests] == ["once", "fork"]


def test_nothing_works_before_a_hello_in_this_protocol(connect):
    script = connect(greet=False)
    assert "must be hello" in script.exchange(line("session.list"))["error"]["message"]
    assert "error" in script.exchange(line("hello", protocol=PROTOCOL, env={"A=": ""}))
    assert "must be hello" in script.exchange(line("session.list"))["error"]["message"]
    assert script.call("hello", protocol=PROTOCOL + 1, future=True)["protocol"] == PROTOCOL
    assert script.exchange(line("send", words=["x"]))["error"]["data"]["kind"] == "version"
    assert script.call("daemon.status")["turns"] == 0


def test_each_bad_line_gets_its_code_and_the_connection_goes_on(connect):
    script = connect()
    deep = b"[" * 100_000 + b"]" * 100_000
    for data, request_id, code in [
        (b"\n \r\nGET / HTTP/1.1", None, -32700),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "\xff"}', 1, -32700),
        (line("send", text="half \ud83d"), 1, -32700),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "send", "params": %b}' % deep, None, -32700),
        (b"[%b]" % line("session.list").strip(), None, -32600),
        (b'{"id": "a", "method": "session.list"}', "a", -32600),
        (b'{"jsonrpc": "2.0"}', None, -32600),
        (line("sned"), 1, -32601),
        (line("send"), 1, -32602),
        (line("send", text="x", **{"y" * 9000: 1}), 1, -32602),
        (line("session.get", session="nope"), 1, -32000),
    ]:
        answer = script.exchange(data + b"\n")
        assert (answer["id"], answer["error"]["code"]) == (request_id, code), data[:80]
        assert len(answer["error"]["message"]) < 400
    for params in (b"null", b"[]"):
        data = b'{"jsonrpc": "2.0", "id": 1, "method": "inbox.list", "params": %b}\r\n' % params
        assert script.exchange(data)["result"] == []
    script.socket.sendall(b'{"jsonrpc": "2.0", "method": "session.get"}\n')
    assert script.call("session.list")["sessions"] == []


def test_an_oversized_line_is_refused_and_ends_only_its_connection(connect):
    script = connect()
    with suppress(ConnectionError):
        for _ in range(2 * limits.FRAME_BYTES // limits.MIB):
            script.socket.sendall(b"x" * limits.MIB)
    assert script.read()["error"]["data"]["kind"] == "too_large"
    assert connect().call("inbox.list") == []


def test_odd_params_and_damaged_lines_never_reach_a_bug(omni, connect):
    script, chance = connect(), random.Random()
    session = script.turn("hello")["session"]["id"]
    script.call("unsubscribe")
    words = ["", ".", "0", "-1", "9" * 30, "\0", "%", "é\u2028", "x" * 5000, "drop 0", "pick 0-1"]
    odd = {
        "string": words,
        "integer": [0, 1, -1, 2**63 - 1, 2**63, -(2**70)],
        "number": [0, -1, 1e308],
        "boolean": [False, True],
    }

    def value(described):
        match described:
            case {"$ref": name}:
                return value(schema()["$defs"][name.rpartition("/")[2]])
            case {"anyOf": choices}:
                return value(chance.choice(choices))
            case {"enum": choices}:
                return chance.choice(choices)
            case {"type": "array"}:
                return [value(described.get("items", {})) for _ in range(chance.randrange(3))]
            case {"properties": fields}:
                return {
                    name: session if name == "session" and chance.random() < 0.8 else value(field)
                    for name, field in fields.items()
                    if name in described["required"] or name == "session" or chance.random() < 0.3
                }
            case {"additionalProperties": dict(values)}:
                return {chance.choice(words): value(values)}
        return chance.choice(odd.get(described.get("type"), [None]))

    # Slow methods may never answer, and the others would remove what the test needs.
    spared = ("hello", "daemon.stop")
    methods = [name for name, m in METHODS.items() if not m["x-slow"] and name not in spared]
    bugs = {}
    for seed, method in product(range(15), methods):
        chance.seed(f"{method} {seed}")
        data = line(method, **value(METHODS[method]["properties"]["params"]))
        if chance.random() < 0.15:
            # Past the id, since a line that has lost its id is a notification and gets no answer.
            at = chance.randrange(data.index(b'"params"'), len(data) - 1)
            junk = chance.choice([b"", b"\xff", b'"', b"\\u", b"[" * 5000, b'{"a":' * 5000])
            data = data[:at] + junk + data[at + chance.randrange(2) : -1] + b"\n"
        error = script.exchange(data).get("error")
        if error and error["data"]["kind"] == "internal":
            bugs[method, error["message"]] = data[:300]
        script.events.clear()
    assert not bugs
    assert connect().turn("still here", new=True)


def test_a_script_may_close_its_writing_end_or_leave_at_once(omni, connect, model):
    session = new_session(connect())
    script = connect()
    requests = line("ask", 1, session=session, text="SLOW 3") + line("inbox.list", 2).strip()
    script.socket.sendall(requests)
    script.socket.shutdown(socket.SHUT_WR)
    frames = map(json.loads, script.lines)
    assert [(f["id"], f["result"]) for f in frames if "id" in f] == [(2, []), (1, "w0 w1 w2 ")]

    hasty = connect(greet=False)
    hasty.socket.shutdown(socket.SHUT_RD)
    hasty.socket.sendall(line("hello", protocol=PROTOCOL))
    hasty.socket.sendall(line("draft.set", session=session, text="x" * limits.MIB))
    hasty.close()
    watcher = connect()
    eventually(lambda: watcher.call("draft.get", session=session))

    leaver = connect()
    leaver.socket.sendall(line("ask", session=session, text="HANG"))
    leaver.until("aside_delta")
    engines = watcher.call("daemon.status")["engines"]
    leaver.close()
    eventually(lambda: watcher.call("daemon.status")["engines"] < engines, "the aside to end")


@pytest.mark.slow
def test_a_flood_is_paced_and_a_subscriber_that_stops_reading_is_cut_off(omni, connect):
    daemon = psutil.Process(omni.pid)
    script, deaf, flood = connect(), connect(), connect()
    session, text = new_session(script), "x" * limits.MIB
    script.call("draft.set", session=session, text=text)
    before = daemon.memory_info().rss

    flood.socket.sendall(b"".join(line("draft.get", n, session=session) for n in range(150)))
    for _ in range(150):
        script.exchange(line("inbox.list"))
    assert daemon.memory_info().rss - before < 50 * limits.MIB
    for number in range(150):
        assert flood.lines.readline().startswith(b'{"jsonrpc":"2.0","id":%d,"result"' % number)

    for subscriber in (deaf, script):
        subscriber.call("subscribe", session=session)
    for _ in range(2):
        script.call("draft.set", session=session, text="x" * limits.TEXT_BYTES)
        script.until("session_changed")
    script.call("draft.set", session=session, text=text)
    (hang_up := select.poll()).register(deaf.socket, select.POLLHUP)
    eventually(lambda: hang_up.poll(0), "the daemon to hang up")
    assert len(deaf.lines.read()) < limits.TEXT_BYTES
    assert script.turn("still here", session=session)
