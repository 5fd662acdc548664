"""A store of each released format, beside all that its release read from it."""

from pathlib import Path

import msgspec

from omni_protocol.requests.context import GetContext
from omni_protocol.requests.draft import GetDraft
from omni_protocol.requests.inbox import ListInbox
from omni_protocol.requests.log import Log
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.queue import GetQueue
from omni_protocol.requests.show import Show

FOLDER = Path(__file__).parent


def contents(daemon):
    def of(session):
        return {
            "transcript": daemon.call(Show(session=session, last=None)),
            "context": daemon.call(GetContext(session=session)).messages,
            "log": daemon.call(Log(session=session)),
            "queue": daemon.call(GetQueue(session=session)),
            "draft": daemon.call(GetDraft(session=session)),
        }

    sessions = {
        each.name: of(each.id) for each in daemon.call(ListSessions(archived=True)).sessions
    }
    everything = {"sessions": sessions, "inbox": daemon.call(ListInbox())}
    return msgspec.json.decode(msgspec.json.encode(everything))
