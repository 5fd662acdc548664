"""Messages for a running turn of the real Codex."""

import pytest

from omni_daemon.engines.events import CutIn, Delta, Said, Steered
from tests.support.codex import (
    CODEX,
    IMAGE,
    PLAIN_TOOLS,
    assert_model_got_context,
    user,
)
from tests.support.driver import drive, of_type

WAIT = "RUN until [ -e go ]; do sleep 0.02; done; rm go"


async def test_the_next_request_has_each_steer_that_was_not_taken_back(model, sealed):
    async with drive(CODEX, sealed, model=PLAIN_TOOLS, permissions="all") as driver:
        for kept in ([user("blue", IMAGE, steer=True)], []):
            dropped, asked = user("red", steer=True), len(model.requests)
            await driver.send(WAIT)
            await driver.until(Said)
            for steer in (dropped, *kept):
                assert await driver.engine.steer(steer)
            assert await driver.engine.take_back(dropped.id)
            (sealed.project / "go").touch()
            events = await driver.until()
            assert [each.id for each in of_type(Steered, events)] == [each.id for each in kept]
            assert len(model.requests) == asked + 2 and not events[-1].diverged
            assert "red" not in model.last.texts
            assert_model_got_context(model, driver)


async def test_a_steer_cuts_into_a_reply_even_if_it_is_taken_back(model, sealed):
    async with drive(CODEX, sealed) as driver:
        await driver.send("HANG")
        await driver.until(Delta)
        assert await driver.engine.steer(first := user("HANG", steer=True))
        assert of_type(CutIn, await driver.until(Steered))
        assert not await driver.engine.take_back(first.id)
        await driver.until(Delta)
        assert model.last.texts == ["HANG", "HANG"]

        dropped = user("red", steer=True)
        assert await driver.engine.steer(dropped)
        is_taken_back = await driver.engine.take_back(dropped.id)
        await driver.until(CutIn)
        await model.arrival(2)
        model.release()
        ended = (await driver.until())[-1]
        assert not (ended.problem or ended.diverged)
        assert ("red" in model.last.texts) != is_taken_back
        assert_model_got_context(model, driver)


@pytest.mark.slow
async def test_a_steer_that_waits_for_a_command_goes_with_an_interrupt(model, sealed):
    async with drive(CODEX, sealed, model=PLAIN_TOOLS, permissions="all") as driver:
        await driver.send(WAIT)
        await driver.until(Said)
        assert await driver.engine.steer(user("late", steer=True))
        assert not of_type(Steered, await driver.interrupt())
        assert await driver.engine.reload(tuple(driver.context))
        await driver.turn("next")
        assert_model_got_context(model, driver)
