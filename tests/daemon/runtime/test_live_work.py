"""To-dos, sub-agents, output, limits and menus are there for a client that comes late."""

import time

import pytest

from omni_daemon.engines.events import AgentChanged, AgentSaid, Ended, Limits, Printed, Todos
from omni_daemon.runtime import live_work
from omni_protocol.errors import Problem
from omni_protocol.messages import Message, Text
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.jobs import GetAgentSteps, ListAgents
from omni_protocol.requests.redact import Redact
from omni_protocol.requests.set import GetMenu
from omni_protocol.settings import Settings
from omni_protocol.views import SubAgent, Todo, UsageLimit
from tests.support.in_process import MENU, eventually

SECRET = "hunter2-hunter2-hunter2"


@pytest.fixture
async def delegated(run):
    engine = await run.begin("go")
    await engine.emit(AgentChanged(SubAgent(id="a1", description="Search", call="c1")))
    await engine.emit(AgentSaid("a1", Message("assistant", (Text(f"It is {SECRET}."),))))
    await engine.emit(Todos((Todo(f"Rotate {SECRET}"),)))
    await run.call(Interrupt(session=run.id))
    await run.rest()
    return run


async def steps(run, key):
    return [step.text for step in await run.call(GetAgentSteps(session=run.id, id=key))]


async def test_the_tail_of_a_command_lasts_until_its_result(run):
    engine = await run.begin("go")
    await engine.call_tool()
    await engine.emit(Printed("c1", "x" * 5000))
    await engine.emit(Printed("c1", "end"))
    assert run.daemon.work_of(run.id).output == {"c1": "x" * 1997 + "end"}
    await engine.end_tool()
    await engine.emit(Printed("c1", "late"))
    assert run.daemon.work_of(run.id).output == {}


@pytest.mark.parametrize("key", ["a1", "c1"])
async def test_the_steps_of_a_sub_agent_are_kept_outside_the_history(delegated, key):
    assert await steps(delegated, key) == [f"It is {SECRET}."]
    assert await delegated.texts() == ["go"]


async def test_a_sub_agent_does_not_seem_to_outlive_its_turn(delegated):
    assert [a.status for a in await delegated.call(ListAgents(session=delegated.id))] == ["stopped"]


async def test_redact_reaches_steps_and_to_dos(delegated):
    await delegated.call(Redact(secret=SECRET, erase=True))
    assert SECRET not in str((await steps(delegated, "a1"), delegated.daemon.work_of(delegated.id)))


async def test_a_rate_limit_says_when_the_exhausted_limit_resets(run):
    engine, soon = await run.begin("go"), time.time() + 60
    used_up = UsageLimit(name="5-hour", used=1, resets_at=soon)
    await engine.emit(Limits((used_up, UsageLimit(name="weekly", used=0.5, resets_at=soon + 9))))
    await engine.emit(Ended(Problem("rate_limit", "Later.")))
    await run.rest()
    assert run.session.problem.resets_at == soon


async def test_a_menu_needs_no_session_and_is_asked_for_once(run):
    request = GetMenu(new=True, settings=Settings(engine="demo"))
    menus = [await run.call(request), await run.call(request)]
    assert [(menu.commands, menu.models) for menu in menus] == [(MENU.commands, MENU.models)] * 2
    [engine] = run.engines
    await eventually(lambda: not engine.is_open)


async def test_a_running_engine_gives_the_menu_itself(run):
    engine = await run.begin("go")
    assert (await run.call(GetMenu(session=run.id))).commands == MENU.commands
    assert run.engines == [engine]


async def test_the_end_of_a_sub_agent_is_told_although_a_turn_follows_at_once(run, monkeypatch):
    monkeypatch.setattr(live_work, "_PUBLISH_SECONDS", 3600)
    engine = await run.begin("go")
    await engine.emit(Todos((Todo("This is told at once."),)))
    await engine.emit(AgentChanged(SubAgent(id="a1", description="Search", status="completed")))
    told = []
    monkeypatch.setattr(run.daemon.hub, "publish", told.extend)
    run.live.work.begin_turn()
    assert [agent.status for event in told for agent in event.work.agents] == ["completed"]
