"""The line and JSON-RPC codec."""

import pytest

from omni_protocol.decoding import decode_json
from omni_protocol.errors import OmniError
from omni_protocol.framing import ForeignFrame, PendingCalls
from omni_protocol.lines import LineBuffer


@pytest.mark.parametrize("size", [1, 2, 5, 100])
def test_lines_do_not_depend_on_where_the_chunks_end(size):
    data, buffer, lines = "one\n\nt\u2028wo\r\nrest".encode(), LineBuffer(), []
    for start in range(0, len(data), size):
        buffer.feed(data[start : start + size])
        lines += iter(buffer.next_line, None)
    assert (lines, buffer.unfinished) == ([b"one", b"", "t\u2028wo\r".encode()], b"rest")


def test_an_endless_line_is_refused():
    buffer = LineBuffer(limit=4)
    buffer.feed(b"12345")
    with pytest.raises(OmniError, match="A line is over"):
        buffer.next_line()


def test_a_foreign_frame_needs_no_version():
    assert decode_json(b'{"id": 1, "result": 2}', ForeignFrame) == ForeignFrame(id=1, result=2)


def test_a_call_is_answered_once():
    calls = PendingCalls()
    calls.add("first")
    second = calls.add("second")
    assert [calls.pop(second), calls.pop(second)] == ["second", None]
