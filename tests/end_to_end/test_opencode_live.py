"""Steering, modes, commands and live work on the real opencode, through the daemon."""

import time

import pytest

from omni_protocol import events
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.jobs import GetAgentSteps, ListAgents
from omni_protocol.requests.queue import ChangeQueue, GetQueue
from omni_protocol.requests.set import ListGrants
from omni_protocol.settings import Answer
from omni_protocol.views import Todo
from tests.support import live
from tests.support.live import WAIT, tool
from tests.support.omni import eventually, until
from tests.support.opencode import configure
from tests.support.talk import Talk


def subagent(prompt):
    return tool("task", description="Count", subagent_type="general", prompt=prompt)


@pytest.mark.slow
def test_a_turn_takes_a_steer_and_a_mode_and_planning_writes_nothing(omni, model, sealed):
    configure(sealed, permission={"bash": {"touch *": "allow"}})
    talk = Talk(omni, "opencode", permissions="all")
    accepted = talk.begin(WAIT)
    live.work(talk, lambda work: "waiting" in str(work.output))
    dropped, kept = (live.steer(talk, text) for text in ("red", "RUN mkdir a"))
    talk.daemon.call(ChangeQueue(session=talk.id, drop=(dropped,)))
    assert not live.set_mode(talk, "ask").notices
    (omni.project / "go").touch()
    talk.end(accepted, live.ALWAYS)
    assert [request.texts for request in model.requests[:2]] == [[WAIT], [WAIT, "RUN mkdir a"]]
    assert talk.context()[3].id == kept
    talk.say("RUN mkdir b")
    assert [item.grant for item in talk.asked] == ["bash(mkdir *)"]
    assert talk.daemon.call(ListGrants(session=talk.id)) == ["bash(mkdir *)"]

    live.set_mode(talk, "all")
    live.set_mode(talk, "plan")
    accepted = talk.begin("RUN touch early ;; WRITE early text THEN # Paint it")
    plan = live.asked(talk)
    assert (plan.kind, plan.detail) == ("plan", "echo: # Paint it")
    live.decide(talk, plan, allow=False, reason="Use blue")
    talk.end(accepted, Answer(allow=True, plan="RUN mkdir late"))
    assert talk.heard("Use blue") and talk.shown().session.permissions == "all"
    assert live.files(talk) == {"a", "b", "late"}


@pytest.mark.slow
def test_commands_files_questions_todos_subagents_and_limits(omni, model, sealed):
    configure(sealed, command={"greet": {"template": "Greet $ARGUMENTS", "description": "Greets"}})
    live.put_skill(sealed.home / ".config/opencode")
    live.put(omni.project, "notes.txt", "zebra")
    talk = Talk(omni, "opencode", permissions="all")
    commands = live.commands(talk)
    assert (commands["/greet"], commands["/deploy"]) == (
        ("command", "Greets"),
        ("skill", "Ship it"),
    )
    assert "rehearsal/other" in [each.name for each in live.menu(talk).models]

    talk.say("Mail me@notes.txt, not @nothing")
    talk.say("Piped @notes.txt", literal=True)
    assert not talk.heard("zebra")
    talk.say("Read @notes.txt.")
    assert talk.heard("zebra")
    live.put(omni.project, "src/herd.txt", "okapi\nquagga\ntapir\n")
    talk.say("List @src")
    assert talk.heard("herd.txt", "quagga") == ["herd.txt"]
    talk.say("Give @src/herd.txt#2-2 to @general")
    assert talk.heard("okapi", "quagga", "subagent: general") == ["quagga", "subagent: general"]

    options = [{"label": name, "description": f"The {name}"} for name in ("A", "B", "C")]
    question = {"question": "Which?", "header": "Pick", "options": options, "multiple": True}
    talk.say(tool("question", questions=[question]), Answer(allow=True, replies=("1,3",)))
    assert talk.asked[0].questions[0].descriptions == ("The A", "The B", "The C")
    assert "A, C" in model.last.items[-1].content

    todo = {"content": "Paint", "status": "in_progress", "priority": "high"}
    accepted = talk.begin(f"{tool('todowrite', todos=[todo])} THEN {subagent('RUN echo 3')}")
    assert live.work(talk, lambda work: work.agents).todos == (Todo("Paint", "in_progress"),)
    talk.end(accepted)
    (agent,) = talk.daemon.call(ListAgents(session=talk.id))
    assert (agent.description, agent.status, agent.tool_calls) == ("Count", "completed", 1)
    steps = talk.daemon.call(GetAgentSteps(session=talk.id, id=agent.call))
    assert [each.text for each in steps] == ["RUN echo 3", "", "3\n", "result: 3"]

    model.limit_next(resets_at := int(time.time()) + 3600)
    assert live.outcome(talk, "more").problem.resets_at == pytest.approx(resets_at, abs=60)


@pytest.mark.slow
def test_steers_during_a_reply_and_an_interrupt_and_planning_that_begins_in_a_turn(omni, model):
    talk = Talk(omni, "opencode", permissions="all")
    talk.begin("HANG")
    until(talk.daemon, events.Delta)
    live.steer(talk, "blue")
    model.release()
    until(talk.daemon, events.TurnEnded, lambda event: event.outcome.reply.endswith("echo: blue"))
    talk.assert_model_got_context()

    talk.begin(WAIT)
    live.work(talk, lambda work: work.output)
    live.steer(talk, "red")
    talk.daemon.call(Interrupt(session=talk.id))
    until(talk.daemon, events.TurnEnded)
    (held,) = talk.daemon.call(GetQueue(session=talk.id))
    talk.daemon.call(ChangeQueue(session=talk.id, drop=(held.id,)))

    accepted = talk.begin(f"{WAIT} THEN RUN touch early")
    live.work(talk, lambda work: work.output)
    eventually(lambda: talk.context()[-1].role != "user")
    assert "red" not in model.last.texts
    live.set_mode(talk, "plan")
    (omni.project / "go").touch()
    talk.end(accepted, Answer(allow=False))
    talk.say(subagent("RUN touch early ;; WRITE early text"), Answer(allow=False))
    assert not live.files(talk)
