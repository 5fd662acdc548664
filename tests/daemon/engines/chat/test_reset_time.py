"""When a chat server says that its limit ends."""

import json
import time

import pytest

from omni_daemon.engines.base import Launch
from omni_daemon.engines.chat.errors import refusal
from omni_daemon.system.config import EngineConfig

NOW = 1_800_000_000


@pytest.mark.parametrize(
    ("headers", "words", "seconds"),
    [
        ({"retry-after": "90"}, "Try again in 5s.", 90),
        ({"retry-after": "Fri, 15 Jan 2027 09:00:00 GMT"}, "", 3600),
        ({"x-ratelimit-reset": f"{NOW + 7}000"}, "", 7),
        ({}, "Please try again in 6m0s.", 360),
        ({"retry-after": "inf"}, "", None),
        ({"retry-after": "9" * 400}, "", None),
        ({}, "You exceeded your current quota.", None),
    ],
)
def test_the_reset_time(monkeypatch, headers, words, seconds):
    monkeypatch.setattr(time, "time", lambda: NOW)
    launch = Launch(name="local", config=EngineConfig(kind="chat"), cwd="/", env={})
    body = json.dumps({"error": {"message": words}}).encode()
    assert refusal(launch, 429, body, headers).problem.resets_at == (seconds and NOW + seconds)
