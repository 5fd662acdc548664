"""The client's own framing."""

import os
import random
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from omni_client.sdk.connection import Connection
from omni_protocol import events, framing
from omni_protocol.errors import OmniError
from omni_protocol.requests.draft import GetDraft
from tests.support.mangling import mangled

ALWAYS_READABLE = os.open(os.devnull, os.O_RDONLY)


class Wire:
    """A socket that gives its data in pieces, and then closes."""

    def __init__(self, data, size):
        self._pieces = (data[at : at + size] for at in range(0, len(data), size))

    def fileno(self):
        return ALWAYS_READABLE

    def gettimeout(self):
        return None

    def sendall(self, line):
        pass

    def recv(self, most):
        return next(self._pieces, b"")


def lines_for(texts, answer):
    published = (events.Published("0-1", events.Delta("id", "text", text)) for text in texts)
    notifications = [framing.notification_line("event", each) for each in published]
    return [*notifications, framing.result_line(1, answer)]


TEXT = st.text('a\n\r\u2028"\\😀\0')


@given(st.lists(TEXT, max_size=4), TEXT, st.integers(1, 200))
def test_events_and_the_answer_arrive_whole_however_they_are_split(texts, answer, size):
    daemon, heard = Connection(Wire(b"".join(lines_for(texts, answer)), size)), []
    assert daemon.call(GetDraft(), heard.append) == answer
    assert [event.text for event in heard] == texts


def test_a_damaged_line_is_passed_over_or_is_a_clear_error():
    dice, answers = random.Random(1), set()
    for _ in range(2000):
        lines = lines_for(["é"], "draft")
        at = dice.randrange(len(lines))
        lines[at] = mangled(lines[at], dice)
        with suppress(OmniError):
            answers.add(
                Connection(Wire(b"".join(lines), 4096)).call(GetDraft(), lambda event: None)
            )
    assert "draft" in answers and all(isinstance(answer, str) for answer in answers)
