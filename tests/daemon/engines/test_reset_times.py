import time

import pytest

from omni_daemon.engines.common.reset_times import reset_time


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Please retry in 3600.5s.", 3600.5),
        ("Your quota will reset after 1h2m3s.", 3723),
        ("Try again in ~42 min.", 2520),
        ("Try again in 2 days 3 hours", 183_600),
        ("Please try again in 20ms.", None),
        ("Try again in 1 month.", None),
        ("Please try again later.", None),
    ],
)
def test_a_wait_in_a_providers_words_becomes_a_time(monkeypatch, words, seconds):
    monkeypatch.setattr(time, "time", lambda: 1000)

    assert reset_time(words) == (seconds and 1000 + seconds)
