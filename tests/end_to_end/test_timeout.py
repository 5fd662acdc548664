"""A turn with `--timeout` stops in time, whether or not a client waits for it."""

import pytest

from tests.support.control import hang
from tests.support.omni import eventually
from tests.support.repository import Repository


def test_a_time_limit_holds_without_waiting(omni):
    session = omni("send", "--no-wait", "--timeout", "0.3", "HANG")
    assert omni.json("wait", session, status=130)["status"] == "stopped"


@pytest.mark.parametrize("words", [("rerun", ".", "0", "HANG"), ("send", "--new", "HANG")])
def test_it_holds_for_each_attempt(omni, words):
    Repository(omni.project, omni.sealed.home).init()
    omni("send", "hello")
    for session in omni(*words, "-n", "2", "--no-wait", "--timeout", "0.3").split():
        assert omni.json("wait", session, status=130)["status"] == "stopped"


def test_a_message_whose_time_passes_in_the_queue_is_held(omni):
    _, session = hang(omni)
    omni("send", session, "--no-wait", "--timeout", "0.1", "late")
    eventually(lambda: omni.json("queue", session)[0]["held"])
    assert omni.status(session) == "running"


def test_a_retry_does_not_inherit_the_limit(omni):
    omni("send", "--no-wait", "--timeout", "2", "FAIL 500")
    omni.fails("wait")
    assert omni("send", "SLOW 22").endswith("w21 ")
