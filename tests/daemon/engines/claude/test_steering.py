"""Messages that are sent during a turn, on the real CLI."""

from omni_daemon.engines.events import Asked, Delta, Ended, Steered
from omni_daemon.mock_model import flatten
from tests.support.claude import CLAUDE, PIXEL, exact_turn, reload, user, wire, write_files
from tests.support.driver import drive, launch_for, of_type


async def steered_turn(driver, *steers, take_back=()):
    """Steers while a command waits for permission. Returns the events from then on."""
    await driver.send("RUN touch made")
    asked = (await driver.until(Asked))[-1]
    for steer in steers:
        assert await driver.engine.steer(steer)
    for steer in take_back:
        assert await driver.engine.take_back(steer.id)
    await driver.answer(asked, True)
    return await driver.until(Ended)


async def test_steers_are_sent_as_the_same_bytes_after_a_restart_and_a_rewind(model, sealed):
    first, gone, second = (user(*parts, steer=True) for parts in (["a"], ["b"], [PIXEL, "c"]))
    async with drive(CLAUDE, sealed) as driver:
        await exact_turn(driver, model, "hello")
        events = await steered_turn(driver, first, gone, second, take_back=[gone])
        assert [each.id for each in of_type(Steered, events)] == [first.id, second.id]
        assert model.last.texts == ["hello", "echo: hello", "RUN touch made", "a", "c"]
        context, prefix = driver.context[:], wire(model.last)
        assert await reload(driver, context[:2])
        await exact_turn(driver, model, "without them")
    handed = CLAUDE.read(CLAUDE.hand_over(launch_for(CLAUDE, sealed), context).file)
    assert [each.id for each in handed.entries if each.steer] == [first.id, second.id]
    async with drive(CLAUDE, sealed, context) as driver:
        await driver.turn("again")
        assert wire(model.last)[: len(prefix)] == prefix
        assert await reload(driver, context)
        assert await reload(driver, context[:2])
        await exact_turn(driver, model, "without them")


async def test_a_steer_that_the_turn_did_not_take_is_gone_from_the_engine(model, sealed):
    guard = {"type": "command", "command": "! grep -q secret || exit 2"}
    stop = {"type": "command", "command": "[ ! -e stop ] || echo '{\"continue\": false}'"}
    hooks = {"UserPromptSubmit": [{"hooks": [guard]}], "PostToolBatch": [{"hooks": [stop]}]}
    write_files(sealed.home, {".claude/settings.json": {"hooks": hooks}})
    async with drive(CLAUDE, sealed) as driver:
        await driver.send("HANG")
        await driver.until(Delta)
        await driver.engine.steer(user("missed: the reply was the last", steer=True))
        model.release()
        await driver.until(Ended)

        await steered_turn(driver, user("missed: a hook keeps this secret", steer=True))

        await driver.send("RUN touch other")
        await driver.until(Asked)
        await driver.engine.steer(user("missed: an interrupt", steer=True))
        await driver.interrupt()
        assert await reload(driver, driver.context[:-3])

        (sealed.project / "stop").touch()
        await steered_turn(driver, user("missed: a hook ended the turn", steer=True))
        await driver.turn("last")
    assert model.last.items == flatten(driver.context[:-1])
    assert not of_type(Steered, driver.events)
    assert not any(b"missed: " in request.raw for request in model.everything)
