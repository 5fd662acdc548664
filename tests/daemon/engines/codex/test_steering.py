"""Messages for a running turn of the real Codex."""

from omni_daemon.engines.events import Delta, Said, Steered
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


async def test_a_steer_lets_a_reply_finish_and_goes_with_an_interrupt(model, sealed):
    async with drive(CODEX, sealed) as driver:
        await driver.send("HANG")
        await driver.until(Delta)
        assert await driver.engine.steer(first := user("HANG", steer=True))
        model.release()
        await driver.until(Steered)
        assert not await driver.engine.take_back(first.id)
        await driver.until(Delta)
        assert model.last.texts == ["HANG", "w0 w1 w2 released", "HANG"]

        assert await driver.engine.steer(user("late", steer=True))
        assert not of_type(Steered, await driver.interrupt())
        assert await driver.engine.reload(tuple(driver.context))
        await driver.turn("next")
        assert_model_got_context(model, driver)
