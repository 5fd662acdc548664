import os
import signal

import pytest

from tests.support.omni import eventually


@pytest.fixture
def suspend(omni):
    omni("daemon", "start")
    pid = omni.pid
    yield lambda: os.kill(pid, signal.SIGSTOP)
    os.kill(pid, signal.SIGCONT)


def test_a_command_says_that_the_daemon_is_suspended(omni, suspend):
    suspend()
    assert f"`kill -CONT {omni.pid}`" in omni.fails("ls")


def test_so_does_one_that_was_following_a_turn(omni, model, suspend):
    sender = omni.start("send", "HANG")
    eventually(lambda: model.requests)
    suspend()
    assert "is suspended" in sender.communicate(timeout=60)[1]
