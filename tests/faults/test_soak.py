"""A short slice of `make soak`."""

import pytest

from tests.soak.crowd import stream_to_a_crowd
from tests.soak.kills import Killer


@pytest.mark.slow
def test_kills_lose_and_double_nothing(omni):
    killer = Killer(omni, seed=1, claude_every=4)
    killer.run(8)
    assert killer.figures["turns paid for"] > killer.figures["kills"] == 8
    assert killer.figures["jobs that a kill ended"] == 1


@pytest.mark.slow
def test_fifty_sessions_stream_to_two_hundred_clients(omni):
    assert stream_to_a_crowd(omni, sessions=50, clients=200, waves=2, words=5)["turns"] == 100
