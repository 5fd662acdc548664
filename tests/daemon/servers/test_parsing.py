import json

import pytest
from msgspec import UNSET

from omni_daemon.servers.parsing import parse
from omni_protocol import framing
from omni_protocol.requests.daemon import Stop
from omni_protocol.requests.ls import ListSessions
from omni_protocol.version import PROTOCOL


def line(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}, separators=(",", ":")).encode()


@pytest.mark.parametrize("params", [{}, [], None])
def test_empty_params_may_be_written_in_three_ways(params):
    parsed = parse(line(id=1, method="session.list", params=params), PROTOCOL)
    assert parsed == (1, ListSessions())


def test_a_notification_wants_no_answer():
    assert parse(line(method="session.list"), PROTOCOL)[0] is UNSET


@pytest.mark.parametrize(
    ("data", "request_id", "code"),
    [
        (b"{", None, framing.PARSE_ERROR),
        (line(id=1), 1, framing.INVALID_REQUEST),
        (line(id=1, method="session.list", jsonrpc="1.0"), 1, framing.INVALID_REQUEST),
        (line(id=1, method="nothing"), 1, framing.UNKNOWN_METHOD),
        (line(id=1, method="session.list", params={"colour": 1}), 1, framing.INVALID_PARAMS),
        (line(id=1, method="session.list", params={"limit": -1}), 1, framing.INVALID_PARAMS),
    ],
)
def test_a_bad_line_is_refused_with_its_id_and_the_standard_code(data, request_id, code):
    found_id, refusal = parse(data, PROTOCOL)
    assert (found_id, refusal.code) == (request_id, code)


def test_a_misspelt_method_gets_a_suggestion():
    _, refusal = parse(line(id=1, method="session.lists"), PROTOCOL)
    assert refusal.problem.hint == "Did you mean session.list?"


def test_hello_must_come_first():
    _, refusal = parse(line(id=1, method="session.list"), None)
    assert refusal.problem.message == "The first request must be hello."


def test_a_client_of_another_protocol_is_refused():
    assert parse(line(id=1, method="session.list"), PROTOCOL + 1)[1].problem.kind == "version"


def test_a_client_of_another_protocol_may_stop_the_daemon():
    assert parse(line(id=1, method="daemon.stop"), PROTOCOL + 1) == (1, Stop())
