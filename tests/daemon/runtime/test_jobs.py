import pytest
import trio

from omni_daemon.engines.events import Jobs, Renewed
from omni_daemon.store import turns
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.jobs import ListJobs, StopJob
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.rm import Remove
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Undo
from tests.support.in_process import JOB, eventually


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
