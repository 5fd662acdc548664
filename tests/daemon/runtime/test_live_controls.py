"""An engine is left alone, changed live, or replaced: the first of those that is exact."""

import pytest
import trio

from omni_daemon.engines.events import Ended
from omni_protocol.errors import Problem
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.set import Set
from omni_protocol.requests.undo import Undo
from omni_protocol.settings import Settings
from tests.support.in_process import eventually


@pytest.fixture
def run(run):
    run.controls.update(("interrupt", "configure", "reload"))
    return run


async def test_an_interrupt_keeps_a_sound_engine(run):
    engine = await run.begin("one")
    await run.call(Interrupt(session=run.id))
    assert await run.begin("two") is engine
    assert engine.memory == ["one", "two"]


async def test_an_engine_that_is_not_sound_is_replaced(run):
    run.controls.remove("interrupt")
    engine = await run.begin("one")
    await run.call(Interrupt(session=run.id))
    assert not engine.is_open


async def test_a_retry_after_a_failure_sends_the_prompt_once(run):
    engine = await run.begin("one")
    await engine.emit(Ended(Problem("rate_limit", "Later."), sound=True))
    await run.rest()
    await run.call(Retry(session=run.id))
    await eventually(lambda: engine.prompts == ["one", "one"])
    assert engine.memory == ["one"]


async def test_a_new_login_after_a_failure_gets_a_new_engine(run, tmp_path):
    engine = await run.begin("one")
    await engine.emit(Ended(Problem("rate_limit", "Later."), sound=True))
    await run.rest()
    (tmp_path / "login").touch()
    assert await run.begin("two") is not engine


async def test_an_undo_rewinds_the_engine_before_the_next_send(run):
    engine = await run.turn("one")
    await run.turn("two")
    await run.call(Undo(session=run.id))
    await eventually(lambda: engine.memory == ["one", "re: one"])
    assert await run.begin("three") is engine


async def test_an_engine_that_cannot_rewind_is_replaced(run):
    run.controls.remove("reload")
    engine = await run.turn("one")
    await run.call(Undo(session=run.id))
    assert (await run.begin("two")).memory == ["two"]
    assert not engine.is_open


async def test_an_engine_is_closed_only_once_its_control_has_stopped(run):
    engine, was_open = await run.turn("one"), []

    async def reload(context):
        was_open.append(engine.is_open)
        try:
            await trio.sleep_forever()
        finally:
            was_open.append(engine.is_open)

    engine.reload = reload
    await run.call(Undo(session=run.id))
    await eventually(lambda: was_open)
    await run.daemon.shut_down()
    await eventually(lambda: len(was_open) == 2)
    assert was_open == [True, True]


async def test_a_new_mode_is_set_on_the_running_engine(run):
    engine = await run.turn("one")
    await run.call(Set(session=run.id, settings=Settings(permissions="edits")))
    assert await run.begin("two") is engine
    assert engine.launch.permissions == "edits"


async def test_a_new_system_prompt_needs_a_new_engine(run):
    engine = await run.turn("one")
    await run.call(Set(session=run.id, settings=Settings(system="Be brief.")))
    assert await run.begin("two") is not engine


async def test_the_controls_can_be_switched_off(run):
    run.configure("[engines.demo]\nlive_controls = false")
    engine = await run.turn("one")
    await run.call(Undo(session=run.id))
    assert await run.begin("two") is not engine
