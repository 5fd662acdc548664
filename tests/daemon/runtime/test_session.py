import pytest

from omni_daemon.engines.events import Began, Ended, Jobs
from omni_daemon.runtime.pool.process import EngineState
from omni_daemon.store import turns
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message, Text
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.undo import Undo
from tests.support.in_process import JOB, eventually


async def test_the_engine_works_during_a_turn(run):
    await run.begin("one")
    assert run.live.engine.state is EngineState.WORKING


async def test_it_is_idle_afterwards(run):
    await run.turn("one")
    assert run.live.engine.state is EngineState.IDLE


async def test_the_next_turn_keeps_it(run):
    assert await run.turn("one") is await run.turn("two")


async def test_an_idle_engine_is_released_when_its_time_is_up(run):
    run.configure("idle_seconds = 0.01")
    await run.turn("one")
    await eventually(lambda: run.live.engine.state is EngineState.GONE)
    assert (await run.begin("two")).memory == ["one", "re: one", "two"]


async def test_background_work_keeps_it_until_the_work_ends(run):
    engine = await run.turn("one")
    await engine.emit(Jobs((JOB,)))
    assert run.live.engine.state is EngineState.BACKGROUND
    await engine.emit(Jobs(()))
    assert run.live.engine.state is EngineState.IDLE


async def test_an_engine_can_begin_a_turn_by_itself(run):
    engine = await run.turn("one")
    await engine.emit(Began())
    assert (run.session.status, run.live.engine.state) == ("running", EngineState.WORKING)
    await engine.reply("the job is done")
    await run.rest()
    assert run.session.last_line == "the job is done"


async def test_after_an_undo_the_engine_remembers_only_what_is_left(run):
    await run.turn("one")
    await run.turn("two")
    await run.call(Undo(session=run.id))
    assert (await run.begin("three")).memory == ["one", "re: one", "three"]


async def test_another_environment_gets_another_engine(run):
    first = await run.turn("one", env={"KEY": "a"})
    second = await run.turn("two", env={"KEY": "b"})
    assert (first.is_open, second.launch.env) == (False, {"KEY": "b"})


async def test_a_queued_message_runs_in_its_own_senders_environment(run):
    engine = await run.begin("one", env={"KEY": "a"})
    await run.send("two", env={"KEY": "b"})
    await engine.reply("done")
    assert (await run.prompted("two")).launch.env == {"KEY": "b"}


async def test_a_failure_holds_the_queue(run):
    engine = await run.begin("one")
    await run.send("two")
    await engine.emit(Ended(Problem("provider", "It broke.")))
    await run.rest()
    assert (run.session.status, run.session.held) == ("failed", 1)


async def test_a_transaction_that_fails_starts_no_turn(run):
    engine = await run.turn("one")

    def submit_and_fail(writer):
        turns.submit(writer, Message("user", (Text("two"),)), "test", {})
        raise OmniError("conflict", "No.")

    with pytest.raises(OmniError):
        await run.daemon.update(run.id, submit_and_fail)
    assert (run.live.turn, run.session.status, engine.prompts) == (None, "idle", ["one"])


async def test_a_session_names_its_turn_only_while_it_runs(run):
    accepted = await run.send("one")
    assert accepted.session.turn == run.live.turn.id
    await (await run.prompted("one")).reply("done")
    await run.rest()
    assert run.session.turn is None


async def test_an_interrupt_stops_the_turn_that_it_names(run):
    await run.begin("one")
    await run.call(Interrupt(session=run.id, turn=run.session.turn))
    assert run.session.status == "stopped"


async def test_a_late_interrupt_leaves_the_next_turn_running(run):
    engine = await run.begin("one")
    first = run.session.turn
    await run.send("two")
    await engine.reply("done")
    await run.prompted("two")
    interrupted = await run.call(Interrupt(session=run.id, turn=first))
    assert (interrupted.was_running, run.session.status) == (False, "running")


async def test_a_retry_is_a_new_turn_of_the_same_prompt(run):
    first = await run.send("one")
    await run.call(Interrupt(session=run.id))
    again = await run.call(Retry(session=run.id))
    assert again.message == first.message
    assert again.session.turn != first.session.turn


async def test_refused_reasoning_is_retried_within_the_turn(run):
    engine = await run.begin("one")
    turn = run.session.turn
    await engine.emit(Ended(Problem("reasoning_refused", "No.")))
    await eventually(lambda: not engine.is_open)
    await run.prompted("one")
    assert run.session.turn == turn
