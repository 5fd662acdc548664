import json
import socket
import stat
import subprocess
import sys
from contextlib import closing, suppress

import psutil
import pytest

from omni_protocol import limits
from omni_protocol.requests.daemon import GetStatus
from omni_protocol.requests.draft import SetDraft
from omni_protocol.requests.inbox import ListInbox
from tests.support.control import GATE_OFF, Http, converse, serve_http
from tests.support.omni import PATIENCE


def ports_of(omni):
    sockets = psutil.Process(omni.pid).net_connections("inet")
    return [tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN]


def events_in(response):
    """Each event's id and data."""
    fields = {}
    for line in response:
        name, _, value = line.removesuffix(b"\n").partition(b": ")
        if name:
            fields[name] = value.decode()
        elif line == b"\n" and fields:
            yield fields.pop(b"id"), json.loads(fields.pop(b"data"))


def up_to(stream, kind):
    heard = [next(stream)]
    while heard[-1][1]["type"] != kind:
        heard.append(next(stream))
    return heard


def test_no_port_is_open_by_default(omni):
    started = omni.run("daemon", "start", "--json")
    assert json.loads(started.stdout)["http"] is None
    assert ports_of(omni) == []


def test_a_busy_port_stops_nothing_else_and_is_taken_once_it_is_free(omni):
    omni("daemon", "start")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        omni.configure(tables=f"[control]\nhttp_port = {port}")
        assert (
            f"cannot have port {port}: Address already in use"
            in omni.run("daemon", "status").stderr
        )
        assert omni("send", "hello") == "echo: hello"
    assert omni.log().count("cannot have port") == 1

    http = Http(omni)
    assert ports_of(omni) == [("127.0.0.1", port)]
    assert stat.S_IMODE(http.token_file.stat().st_mode) == 0o600
    assert len(http("GET", "/sessions").body) == 1


def test_the_server_stops_when_it_is_configured_off(omni):
    serve_http(omni)
    omni.configure()
    assert omni.connect().call(GetStatus()).http is None


def test_a_token_that_others_could_read_is_replaced(omni):
    http = serve_http(omni)
    omni.configure()
    omni.connect().call(GetStatus())
    http.token_file.chmod(0o644)
    assert serve_http(omni).token != http.token
    assert len(ports_of(omni)) == 1
    assert http.token not in omni.log()


def test_its_libraries_are_not_loaded_until_it_is_on():
    code = "import sys, omni_daemon.__main__; print({'starlette', 'hypercorn'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], env={}) == b"set()\n"


def test_it_outlasts_what_is_not_http_and_clients_that_leave(omni):
    http = serve_http(omni)
    session = converse(omni, "one")
    head = f"HTTP/1.1\r\nHost: 127.0.0.1:{http.port}\r\nAuthorization: Bearer {http.token}\r\n"
    for sent in (
        "\x16\x03\x01 not http\r\n\r\n",
        "GET /sessions HTTP/1.0\r\n\r\n",
        f"GET /{'x' * 100_000} {head}\r\n",
        f"GET /sessions {head}Connection: Upgrade\r\nUpgrade: websocket\r\n"
        "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
        f"GET /sessions {head}Connection: Upgrade\r\nUpgrade: h2c\r\nHTTP2-Settings: \r\n\r\n",
        f"HEAD /session/{session}/events {head}\r\n",
        f"POST /session/{session}/rerun-from-message {head}Content-Length: 99\r\n\r\n"
        '{"messageId": 0, "editedText": "cut short"}',
    ):
        with (
            socket.create_connection(("127.0.0.1", http.port), PATIENCE) as client,
            suppress(ConnectionError),
        ):
            client.sendall(sent.encode())
            client.shutdown(socket.SHUT_WR)
            client.recv(1)
    assert http("GET", "/sessions").status == 200
    assert omni.connect().call(ListInbox()) == []


def test_what_is_not_allowed_in_is_refused_and_starts_nothing(omni, model):
    http = serve_http(omni, GATE_OFF)
    session = converse(omni, "one")
    path = f"/session/{session}/rerun-from-message"

    for status, word, headers in [
        (401, "missing", {"Authorization": None}),
        (401, "missing", {"Authorization": "Bearer "}),
        (401, "wrong", {"Authorization": f"Bearer {http.token[:-1]}"}),
        (401, "wrong", {"Authorization": "Bearer \xe9"}),
        (401, "wrong", {"Authorization": f"Basic {http.token}"}),
        (403, "Host", {"Host": f"foreign.example:{http.port}"}),
        (403, "Host", {"Host": f"localhost.foreign.example:{http.port}"}),
        (403, "Origin", {"Origin": "https://foreign.example"}),
        (403, "Origin", {"Origin": f"http://localhost:{http.port + 1}"}),
        (403, "Origin", {"Origin": "null"}),
    ]:
        for reply in http.rerun(session, headers=headers), http("GET", "/x", headers=headers):
            assert reply.status == status, headers
            assert word in reply.complaint, headers
    assert http("GET", "/x", headers={"Authorization": None}).headers["WWW-Authenticate"]

    chunked = (b" " * limits.MIB for _ in range(8))
    for reply in http.rerun(session, text="x" * 8 * limits.MIB), http("POST", path, chunked):
        assert (reply.status, reply.complaint) == (413, "The body is over 1 MiB.")

    for body, word in [
        (b"", "truncated"),
        (b"[" * 100_000, "Expected `object`"),
        (b'{"messageId": 0, "editedText": "\xff"}', "utf-8"),
        (b'{"messageId": 0, "editedText": "\\ud83d"}', "not valid"),
        ({"messageId": 0}, "editedText"),
        ({"messageId": 0, "editedText": " "}, "empty"),
        ({"messageId": 0, "editedText": "x", "permissions": "all"}, "permissions"),
    ]:
        reply = http("POST", path, body)
        assert reply.status == 400, reply
        assert word in reply.complaint, reply

    for reply in (
        http.rerun("absent"),
        http.rerun(session, 7),
        http("GET", "/session/%00%ff"),
        http("GET", "/session/absent/events"),
        http("GET", "/approval/absent"),
        http("GET", "/"),
    ):
        assert (reply.status, reply.body["error"]["kind"]) == (404, "not_found")
    assert http("GET", path).status == 405

    assert len(model.requests) == len(http("GET", "/sessions").body) == 1
    assert omni.connect().call(ListInbox()) == []


def test_sessions_read_as_they_do_on_the_command_line(omni):
    http = serve_http(omni)
    session = converse(omni, "one", "two")
    local = {"Host": f"localhost:{http.port}", "Origin": f"http://localhost:{http.port}"}
    assert http("GET", "/sessions", headers=local).body == omni.json("ls")
    assert http("GET", f"/session/{session[:4]}").body == omni.json("show", session)


def test_events_stream_and_resume_without_gaps_or_repeats(omni):
    http = serve_http(omni)
    session = converse(omni, "one")
    path = f"/session/{session}/events"
    with closing(http.open("GET", path)) as response:
        assert response.headers["Content-Type"] == "text/event-stream"
        stream = events_in(response)
        _, snapshot = next(stream)
        assert [m["text"] for m in snapshot["transcript"]["messages"]] == ["one", "echo: one"]
        converse(omni, "a\u2028b\r\n\ndata: c", session=session)
        heard = up_to(stream, "turn_ended")
    added = [event["message"]["text"] for _, event in heard if event["type"] == "message_added"]
    assert added == ["a\u2028b\r\n\ndata: c", "echo: data: c"]

    with closing(http.open("GET", path, headers={"Last-Event-ID": heard[1][0]})) as response:
        assert up_to(events_in(response), "turn_ended") == heard[2:]
    with closing(http.open("GET", path, headers={"Last-Event-ID": "forgotten-1"})) as response:
        assert next(events_in(response))[1]["type"] == "snapshot"


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="needs Linux")
@pytest.mark.slow
def test_a_listener_that_reads_nothing_does_not_keep_the_daemon_from_stopping(omni):
    http = serve_http(omni)
    session, daemon = converse(omni, "one"), omni.connect()
    with closing(http.open("GET", f"/session/{session}/events")):
        daemon.call(SetDraft(session=session, text="x" * 15 * limits.MIB))
        omni("daemon", "stop")
    assert omni.log().endswith("stopped\n")


def test_with_the_gate_off_a_rerun_starts_at_once_or_waits_for_an_environment(omni, model):
    http = serve_http(omni, GATE_OFF)
    session = converse(omni, "one", "two")
    body = b"\xef\xbb\xbf" + json.dumps({"messageId": "2", "editedText": "/clear"}).encode()
    request = ("POST", f"/session/{session}/rerun-from-message", body, {"Idempotency-Key": "k"})
    reply = http(*request)
    assert (reply.status, reply.body["held"]) == (201, False)
    assert http(*request).body["sessionId"] == reply.body["sessionId"]
    omni("wait", reply.body["sessionId"])
    assert model.last.texts == ["one", "echo: one", "/clear"]

    omni("daemon", "stop")
    after_restart = Http(omni)
    assert after_restart.token == http.token
    held = after_restart.rerun(session).body
    assert held["held"]
    assert "--release" in held["notices"][0]
    assert len(model.requests) == 3
    omni("queue", held["sessionId"], "--release")
    assert omni("wait", held["sessionId"]) == "echo: edited"
