"""Modes, forms, commands and live work of a plain ACP agent, on the protocol's wire forms."""

import json
import sys

import pytest

from omni_protocol import events
from omni_protocol.views import Todo
from tests.support import live, replaying_agent
from tests.support.omni import until
from tests.support.samples import PIXEL
from tests.support.talk import Talk

OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
PLANNING = {"sessionUpdate": "current_mode_update", "currentModeId": "plan"}


def request(kind, **given):
    call = {"toolCallId": f"{kind}{len(str(given))}", "kind": kind, "rawInput": given}
    params = {"sessionId": "only", "toolCall": call, "options": OPTIONS}
    return {"method": "session/request_permission", "params": params}


def reply(talk):
    return until(talk.daemon, events.TurnEnded).outcome.reply


@pytest.fixture
def talk(omni):
    command = json.dumps([sys.executable, "-IS", replaying_agent.__file__])
    omni.configure(tables=f'[engines.replay]\nkind = "acp"\ncommand = {command}')
    return Talk(omni, "replay", permissions="edits")


def test_its_commands_work_forms_and_own_planning_reach_the_user(talk):
    assert live.commands(talk) == {"/tidy": ("command", "Tidies up")}
    assert live.menu(talk).permissions == ("ask", "edits", "all")

    todos = {"sessionUpdate": "plan", "entries": [{"content": "Paint", "status": "in_progress"}]}
    call = {"sessionUpdate": "tool_call", "toolCallId": "c", "kind": "execute"}
    call |= {"status": "in_progress", "_meta": {"terminal_output": {"data": "so far"}}}
    schema = {"type": "object", "properties": {"coats": {"type": "integer"}}}
    params = {"message": "How many?", "requestedSchema": schema}
    talk.begin(json.dumps([todos, call, {"method": "elicitation/create", "params": params}]))
    form = live.asked(talk)
    work = live.work(talk, lambda work: work.output)
    assert (work.todos, work.output) == ((Todo("Paint", "in_progress"),), {"c": "so far"})
    live.decide(talk, form, allow=True, replies=("2",))
    assert json.loads(reply(talk)) == [{"action": "accept", "content": {"coats": 2}}]

    talk.begin(json.dumps([request("execute", command="a"), request("execute", command="bb")]))
    first = live.asked(talk)
    assert not live.set_mode(talk, "all").notices
    live.decide(talk, first, allow=False)
    assert [each["outcome"]["optionId"] for each in json.loads(reply(talk))] == [
        "reject_once",
        "allow_once",
    ]

    talk.begin(json.dumps([PLANNING, request("edit", path="a")]))
    assert "until the user has approved a plan" in reply(talk)
    assert talk.shown().session.permissions == "plan"
    live.set_mode(talk, "ask")
    assert '"modeId": "work"' in live.outcome(talk, "next").reply

    talk.begin(json.dumps([PLANNING, request("switch_mode", plan="# Paint it")]))
    plan = live.asked(talk)
    assert (plan.kind, plan.detail) == ("plan", "# Paint it")
    live.decide(talk, plan, allow=True, plan="# In teal")
    heard = reply(talk)
    assert '"modeId": "work"' in heard and "In teal" in heard
    assert talk.shown().session.permissions == "ask"


@pytest.mark.parametrize("is_in_history", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_agent_that_takes_no_images_gets_none_and_the_context_says_so(omni, talk, is_in_history):
    if is_in_history:
        talk = Talk(omni, "chat")
        talk.say("look", attachments=(PIXEL,))
        omni("set", talk.id, "-e", "replay")
    outcome = live.outcome(talk, "see", attachments=() if is_in_history else (PIXEL,))

    assert outcome.status == "idle" and PIXEL.data not in outcome.reply
    assert "no images" in omni("context", talk.id)
    assert PIXEL not in [part for message in talk.context() for part in message.parts]
