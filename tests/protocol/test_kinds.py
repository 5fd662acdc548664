import msgspec
import pytest

from omni_protocol.views import Revision, ShownNote


@pytest.mark.parametrize(
    ("view", "fields"),
    [
        (ShownNote, {"text": "", "after": None}),
        (
            Revision,
            {
                "number": 0,
                "summary": "",
                "actor": "",
                "time": 0,
                "message_count": 0,
                "current": True,
            },
        ),
    ],
)
def test_a_client_accepts_a_kind_that_a_newer_daemon_adds(view, fields):
    assert msgspec.convert({"kind": "new", **fields}, view).kind == "new"
