"""A steer joins the running turn, or else stays in the queue. It is never lost or sent twice."""

import pytest

from omni_daemon.engines.events import Delta, Jobs, Said, Steered
from omni_daemon.store import turns
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Text
from omni_protocol.requests.draft import GetDraft
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.queue import ChangeQueue, GetQueue
from omni_protocol.requests.undo import Undo
from tests.support.in_process import JOB, eventually


@pytest.fixture
def run(run):
    run.controls.update(("interrupt", "reload", "steer"))
    return run


async def queue_of(run):
    return [(q.text, q.steer, q.held) for q in await run.call(GetQueue(session=run.id))]


async def steered(run, text="left", **fields):
    """Begins a turn with a running tool, and returns its engine and the id of a steer."""
    engine = await run.begin("go")
    await engine.call_tool()
    steer = (await run.send(text, steer=True, **fields)).message
    if "steer" in run.controls:
        await eventually(lambda: engine.steers)
    else:
        await eventually(lambda: run.live.turn._steering.needs_a_pause)
    return engine, steer


async def test_a_steer_is_pending_ahead_of_the_queue(run):
    await run.begin("go")
    await run.send("later")
    await run.send("left", steer=True)
    assert await queue_of(run) == [("left", True, False), ("later", False, False)]


async def test_a_steer_is_stored_where_the_model_got_it(run):
    engine, steer = await steered(run)
    await engine.end_tool()
    await engine.emit(Steered(steer))
    await engine.reply("done")
    await run.rest()
    assert await run.texts() == ["go", "", "output", "left", "done"]
    assert (engine.prompts, await queue_of(run)) == (["go"], [])


async def test_a_steer_sent_while_the_engine_starts_reaches_it(run):
    await run.send("go")
    await run.send("left", steer=True)
    engine = await run.prompted("go")
    assert [*(await eventually(lambda: engine.steers)).values()] == ["left"]


async def test_a_steer_that_was_not_taken_starts_the_next_turn(run):
    engine, _ = await steered(run)
    await engine.end_tool()
    await engine.reply("done")
    assert await run.prompted("left") is engine


async def test_an_interrupt_holds_a_pending_steer(run):
    await steered(run)
    await run.call(Interrupt(session=run.id))
    assert await queue_of(run) == [("left", False, True)]


async def test_taking_back_a_turn_puts_its_steers_in_the_draft(run):
    engine, steer = await steered(run)
    await engine.end_tool()
    await engine.emit(Steered(steer))
    await run.call(Interrupt(session=run.id, retract=True))
    assert await run.call(GetDraft(session=run.id)) == "go\n\nleft"


async def test_recovery_from_a_crash_holds_a_pending_steer(run):
    await steered(run)
    await run.daemon.update(run.id, turns.recover)
    assert await queue_of(run) == [("left", False, True)]


async def test_a_steer_can_be_taken_back(run):
    engine, steer = await steered(run)
    await run.call(ChangeQueue(session=run.id, drop=(steer,)))
    assert (engine.steers, await queue_of(run)) == ({}, [])


async def test_an_edited_steer_reaches_the_engine_with_its_new_text(run):
    engine, steer = await steered(run)
    await run.call(ChangeQueue(session=run.id, texts={steer: "right"}))
    assert await eventually(lambda: engine.steers) == {steer: "right"}


async def test_a_steer_that_the_engine_has_used_cannot_be_taken_back(run):
    engine, steer = await steered(run)
    engine.steers.clear()
    with pytest.raises(OmniError, match="has taken that message"):
        await run.call(ChangeQueue(session=run.id, drop=(steer,)))


async def test_a_steer_whose_time_is_up_is_taken_back_and_held(run):
    engine, _ = await steered(run, timeout=0.05)
    await eventually(lambda: run.session.held)
    assert (engine.steers, run.session.status) == ({}, "running")


async def test_a_command_waits_for_the_end_of_the_turn(run):
    await run.begin("go")
    await run.send("/compact", steer=True)
    assert await queue_of(run) == [("/compact", False, False)]


async def test_an_engine_that_cannot_steer_is_paused_after_the_result(run):
    run.controls.remove("steer")
    engine, _ = await steered(run)
    turn = run.session.turn
    await engine.end_tool()
    await engine.emit(Delta("text", "The next rep"))
    assert await run.prompted("left") is engine
    assert (engine.memory, run.session.turn) == (["go", "", "output", "left"], turn)


async def test_a_pause_leaves_no_mark_in_the_history(run):
    run.controls.remove("steer")
    engine, _ = await steered(run)
    interrupt = engine.interrupt

    async def with_a_mark():
        await engine.emit(Said(Message("user", (Text("[interrupted]"),), synthetic=True)))
        await interrupt()

    engine.interrupt = with_a_mark
    await engine.end_tool()
    await (await run.prompted("left")).reply("done")
    await run.rest()
    assert await run.texts() == ["go", "", "output", "left", "done"]


async def test_undo_takes_back_a_paused_turn_whole(run):
    run.controls.remove("steer")
    engine, _ = await steered(run)
    await engine.end_tool()
    await (await run.prompted("left")).reply("done")
    await run.rest()
    await run.call(Undo(session=run.id))
    assert await run.texts() == []


async def test_an_engine_is_not_paused_at_the_cost_of_its_jobs(run):
    run.configure("[engines.demo]\nlive_controls = false")
    run.controls.remove("steer")
    engine, _ = await steered(run)
    await engine.emit(Jobs((JOB,)))
    await engine.end_tool()
    await engine.reply("done")
    assert await run.prompted("left") is engine
