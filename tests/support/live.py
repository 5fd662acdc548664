"""Steps that the tests of steering, modes and live work share."""

import json

from omni_protocol import events
from omni_protocol.requests.inbox import Decide
from omni_protocol.requests.send import Send
from omni_protocol.requests.set import GetMenu, Set
from omni_protocol.settings import Answer, Settings
from tests.support.omni import until

WAIT = "RUN touch started; until [ -e go ]; do echo waiting; sleep 0.05; done; rm go started"
ALWAYS = Answer(allow=True, for_session=True)


def tool(name, **arguments):
    return f"TOOL {name} {json.dumps(arguments)}"


def work(talk, condition):
    return until(talk.daemon, events.WorkChanged, lambda event: condition(event.work)).work


def outcome(talk, text, **fields):
    """Runs a turn whose last request is not the conversation's."""
    talk.begin(text, **fields)
    return until(talk.daemon, events.TurnEnded).outcome


def steer(talk, text):
    return talk.daemon.call(Send(text=text, session=talk.id, steer=True)).message


def set_mode(talk, mode):
    return talk.daemon.call(Set(session=talk.id, settings=Settings(permissions=mode)))


def asked(talk):
    event = until(talk.daemon, events.InboxAdded | events.TurnEnded)
    assert isinstance(event, events.InboxAdded), event
    return event.item


def decide(talk, item, **answer):
    talk.daemon.call(Decide(id=item.id, answer=Answer(**answer)))


def menu(talk):
    return talk.daemon.call(GetMenu(session=talk.id))


def commands(talk):
    return {each.name: (each.kind, each.description) for each in menu(talk).commands}


def files(talk):
    return {path.name for path in talk.omni.project.iterdir()}


def put(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


def put_skill(folder):
    put(folder, "skills/deploy/SKILL.md", "---\nname: deploy\ndescription: Ship it\n---\nSteps.")
