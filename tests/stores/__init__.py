"""A store of each released format, beside all that its release read from it."""

from pathlib import Path

import msgspec

from omni_protocol.requests.inbox import ListInbox
from omni_protocol.requests.reading import GetContext, Show
from omni_protocol.requests.revisions import Log
from omni_protocol.requests.sessions import ListSessions
from omni_protocol.requests.unsent import GetDraft, GetQueue

FOLDER = Path(__file__).parent


def contents(daemon):
    def of(session):
        return {
            "transcript": daemon.call(Show(session, last=None)),
            "context": daemon.call(GetContext(session)).messages,
            "log": daemon.call(Log(session)),
            "queue": daemon.call(GetQueue(session)),
            "draft": daemon.call(GetDraft(session)),
        }

    sessions = {each.name: of(each.id) for each in daemon.call(ListSessions(True)).sessions}
    everything = {"sessions": sessions, "inbox": daemon.call(ListInbox())}
    return msgspec.json.decode(msgspec.json.encode(everything))
