import json

from omni_daemon.runtime.hub import Hub
from omni_protocol.events import Activity, SessionRemoved


class Ear:
    def __init__(self):
        self.heard = []

    def deliver(self, cursor, published):
        self.heard.append(json.loads(published)["event"].get("text"))


def test_a_listener_hears_only_its_session():
    hub, ear = Hub(), Ear()
    hub.subscribe(ear, "a")
    hub.publish([Activity("a", "one"), Activity("b", "two")])
    assert ear.heard == ["one"]


def test_two_subscriptions_do_not_repeat_an_event():
    hub, ear = Hub(), Ear()
    hub.subscribe(ear, "a")
    hub.subscribe(ear, None)
    hub.publish([Activity("a", "one")])
    assert ear.heard == ["one"]


def test_a_cursor_resumes_after_its_event():
    hub, ear = Hub(), Ear()
    hub.publish([Activity("a", "one")])
    cursor = hub.cursor
    hub.publish([Activity("a", "two")])
    assert hub.replay(ear, "a", cursor)
    assert ear.heard == ["two"]


def test_another_daemons_cursor_does_not_resume():
    assert not Hub().replay(Ear(), "a", Hub().cursor)


def test_nothing_from_before_a_removal_is_replayed():
    hub = Hub()
    cursor = hub.cursor
    hub.publish([Activity("a", "private"), SessionRemoved("a")])
    assert not hub.replay(Ear(), None, cursor)
