from functools import partial

import pytest
import trio
from msgspec.structs import replace

from omni_daemon.engines.events import Jobs, Renewed
from omni_daemon.store import turns
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.jobs import ListJobs, StopJob
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Undo
from omni_protocol.views import Job, Timer
from tests.support.claude import CLAUDE, write_files
from tests.support.in_process import JOB, FakeAdapter, eventually

TIMER = Job(
    id="t1",
    kind="timer",
    description="hourly: tick",
    timer=Timer(engine="demo", schedule="0 * * * *", prompt="tick", recurring=True, created=1),
)
PAUSED = replace(TIMER, paused=True)


@pytest.fixture
async def host(run):
    """An engine that has had a turn, and has a job."""
    engine = await run.turn("one")
    await engine.emit(Jobs((JOB,)))
    return engine


async def notes(run):
    return [note.text for note in (await run.call(Show(session=run.id))).notes]


async def test_a_job_is_listed_and_counted(run, host):
    assert (await run.call(ListJobs(session=run.id)), run.session.jobs) == ([JOB], 1)


async def test_its_end_is_noted(run, host):
    await run.call(StopJob(session=run.id, id=JOB.id))
    assert await notes(run) == ["Background command j1 (sleep 600) has ended."]


async def test_another_login_of_the_same_user_keeps_the_engine(run, host):
    assert await run.begin("two", env={"SSH_AUTH_SOCK": "/other"}) is host


async def test_a_job_outlives_the_replacement_of_its_engine(run, host):
    run.controls.add("retire")
    successor = await run.begin("two", env={"KEY": "other"})
    assert successor is not host
    assert (host.is_open, run.live.jobs) == (True, [JOB])


async def test_a_retired_engine_takes_no_place_in_the_pool(run, host):
    run.configure("max_engines = 1")
    run.controls.add("retire")
    await run.turn("two", env={"KEY": "other"})
    assert host.is_open


async def test_a_retired_engine_ends_with_its_last_job(run, host):
    run.controls.add("retire")
    await run.turn("two", env={"KEY": "other"})
    await host.emit(Jobs(()))
    await eventually(lambda: not host.is_open)
    assert run.session.jobs == 0


async def test_a_stop_succeeds_if_the_retired_engine_ends_before_it_answers(run, host):
    async def stop_job(job_id):
        await host.emit(Jobs(()))
        await trio.sleep_forever()

    run.controls.add("retire")
    await run.turn("two", env={"KEY": "other"})
    host.stop_job = stop_job
    await run.call(StopJob(session=run.id, id=JOB.id))
    assert run.session.jobs == 0


async def test_the_model_is_told_once_of_a_job_that_was_lost(run, host):
    await run.call(Undo(session=run.id))
    await eventually(lambda: run.session.jobs == 0)
    await run.turn("two")
    memory = (await run.turn("three")).memory
    assert [text for text in memory if "sleep 600" in text] == memory[:1]


async def test_it_is_told_in_the_turn_that_loses_the_job(run, host):
    memory = (await run.begin("two", env={"KEY": "other"})).memory
    assert any("sleep 600" in text for text in memory)


async def test_interrupt_can_end_the_jobs(run, host):
    await run.call(Interrupt(session=run.id, jobs=True))
    assert (host.is_open, run.session.jobs) == (False, 0)


async def test_rm_ends_a_retired_engine(run, host):
    run.controls.add("retire")
    await run.turn("two", env={"KEY": "other"})
    await run.call(Remove(session=run.id))
    assert not host.is_open


async def test_a_new_daemon_tells_of_the_jobs_that_the_last_one_had(run, host):
    await run.daemon.update(run.id, turns.recover)
    assert "daemon stopped" in (await notes(run))[-1]


async def test_a_fork_is_told_that_a_job_stays_with_its_source(run, host):
    await run.turn(f"I started {JOB.id}")
    await run.call(Rerun(session=run.id, message="-1", text="go on"))
    assert "not this fork" in (await run.prompted("go on")).memory[-2]


async def test_a_fork_from_before_the_job_is_told_nothing(run, host):
    await run.call(Rerun(session=run.id, message="-1", text="go on"))
    assert (await run.prompted("go on")).memory == ["one", "re: one", "go on"]


async def test_a_job_that_is_out_of_reach_is_told_once(run, host):
    run.controls.add("reload")
    for text in ("two", "three"):
        await host.emit(Renewed(out_of_reach=(JOB,)))
        await run.turn(text)
    assert len([text for text in host.memory if "sleep 600" in text]) == 1


@pytest.fixture
async def paused(run):
    """A session whose timer has lost its engine."""
    await (await run.turn("one")).emit(Jobs((TIMER,)))
    await run.live.engine.stop()
    await eventually(lambda: run.live.paused_timers)


async def test_a_timer_is_paused_when_its_engine_dies(run, paused):
    assert (await run.call(ListJobs(session=run.id)), run.session.jobs) == ([PAUSED], 1)


async def test_the_user_is_told_of_a_pause_once_and_the_model_never(run, paused):
    await run.daemon.update(run.id, turns.recover)
    assert ["is paused" in text for text in await notes(run)] == [True]
    assert (await run.begin("two")).memory == ["one", "re: one", "two"]


async def test_the_next_engine_sets_a_paused_timer(run, paused):
    engine = await run.begin("two")
    await engine.emit(Jobs((TIMER,)))
    assert (engine.timers, await run.call(ListJobs(session=run.id))) == ((PAUSED,), [TIMER])


async def test_a_timer_that_the_next_engine_did_not_set_is_told_as_lost(run, paused):
    await (await run.begin("two")).emit(Jobs(()))
    assert "will not run" in (await notes(run))[-1]
    assert run.session.jobs == 0


async def test_a_fork_gets_no_paused_timer(run, paused):
    await run.call(Rerun(session=run.id, message="-1", text="go on"))
    assert not (await run.prompted("go on")).timers


@pytest.mark.parametrize("stop", [partial(StopJob, id=TIMER.id), partial(Interrupt, jobs=True)])
async def test_a_paused_timer_that_is_stopped_does_not_come_back(run, paused, stop):
    await run.call(stop(session=run.id))
    engine = await run.begin("two")
    assert not engine.timers and "stopped by the user" in engine.memory[-2]


async def test_a_running_timer_that_is_stopped_does_not_come_back(run):
    await (await run.turn("one")).emit(Jobs((TIMER,)))
    await run.call(Interrupt(session=run.id, jobs=True))
    assert not (await run.begin("two")).timers


async def test_a_timer_is_stopped_even_if_the_interrupt_itself_ends_its_engine(run):
    await (await run.begin("one")).emit(Jobs((TIMER,)))
    await run.call(Interrupt(session=run.id, jobs=True))
    assert not (await run.begin("two")).timers


async def test_a_timer_goes_on_at_once_when_a_change_replaces_its_engine(run):
    await (await run.turn("one")).emit(Jobs((TIMER,)))
    await run.call(Undo(session=run.id))
    await eventually(lambda: [e for e in run.engines if e.is_open and e.timers == (PAUSED,)])


async def test_a_timer_ends_when_the_session_moves_to_another_kind_of_engine(run):
    foreign = replace(TIMER, timer=replace(TIMER.timer, engine="claude"))
    await (await run.turn("one")).emit(Jobs((foreign,)))
    engine = await run.begin("two", env={"KEY": "other"})
    assert not engine.timers and "moved to another engine" in engine.memory[-2]


async def test_interrupt_removes_a_saved_timer_from_its_project(run, tmp_path, monkeypatch):
    monkeypatch.setattr(FakeAdapter, "delete_timer", CLAUDE.delete_timer)
    write_files(tmp_path, {".claude/scheduled_tasks.json": {"tasks": [{"id": TIMER.id}]}})
    saved = replace(TIMER, timer=replace(TIMER.timer, saved_in=str(tmp_path)))
    await (await run.turn("one")).emit(Jobs((saved,)))
    await run.call(Interrupt(session=run.id, jobs=True))
    assert TIMER.id not in (tmp_path / ".claude/scheduled_tasks.json").read_text()
