"""Background commands, sub-agents and timers on the real CLI."""

import pytest
import trio
from msgspec.structs import replace

from omni_daemon.engines.claude.jobs import JobList
from omni_daemon.engines.events import Delta, Ended, Jobs
from tests.support.claude import CLAUDE, exact_turn, reload, tool, wire
from tests.support.driver import drive, of_type

WAIT = "echo waiting; until [ -e go ]; do sleep 0.05; done; touch done"
COMMAND = tool("Bash", command=WAIT, description="waiter", run_in_background=True)
AGENT = tool("Agent", description="chore", prompt="RUN tail -f /dev/null", run_in_background=True)
TIMER = tool("CronCreate", cron="0 0 29 2 *", prompt="tick")


def jobs_of(driver):
    return {job.kind: job for job in of_type(Jobs, driver.events)[-1].running}


async def hang(driver, calls):
    await driver.send(f"{calls} THEN HANG")
    while (await driver.until(Delta))[-1].text != "w2 ":
        pass


async def test_jobs_live_through_an_interrupt_and_each_can_be_stopped(model, sealed):
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await hang(driver, f"{COMMAND} ;; {AGENT} ;; {TIMER}")
        assert (await driver.interrupt())[-1] == Ended(sound=True)
        assert await reload(driver, driver.context)
        await driver.turn("next")
        jobs = jobs_of(driver)
        descriptions = {kind: job.description for kind, job in jobs.items()}
        assert descriptions == {"command": "waiter", "agent": "chore", "timer": "0 0 29 2 *: tick"}
        assert await driver.engine.job_output(jobs["command"].id) == "waiting\n"
        assert await driver.engine.job_output(jobs["timer"].id) is None

        for kind in ("timer", "command"):
            assert await driver.engine.stop_job(jobs[kind].id)
            await driver.until(Jobs)
            assert kind not in jobs_of(driver)
        await driver.turn("more")
        told = f"The user stopped scheduled task {jobs['timer'].id}".encode()
        assert any(told in request.raw for request in model.requests)


async def test_the_model_hears_of_a_job_that_ended_just_before_an_interrupt(model, sealed):
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await hang(driver, COMMAND)
        job = jobs_of(driver)["command"]
        (sealed.project / "go").touch()
        await driver.until(Jobs)
        await driver.interrupt()
        assert await reload(driver, driver.context)
        await exact_turn(driver, model, "next")
    assert f"Background task {job.id} has ended (completed)".encode() in model.last.raw


async def test_a_job_that_ends_before_the_reload_starts_no_unheard_turn(model, sealed):
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await hang(driver, COMMAND)
        job = jobs_of(driver)["command"]
        await driver.interrupt()
        (sealed.project / "go").touch()
        await driver.until(Jobs)
        await trio.sleep(0.3)
        assert await reload(driver, driver.context)
        await exact_turn(driver, model, "next")
    assert len(model.requests) == 3
    assert f"<task-id>{job.id}".encode() in model.last.raw


async def test_a_retired_engine_keeps_its_commands_and_never_calls_the_model(model, sealed):
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await driver.turn(f"{COMMAND} ;; {TIMER}")
        assert len(jobs_of(driver)) == 2
        assert await driver.engine.retire()
        while list(jobs_of(driver)) != ["command"]:
            await driver.until(Jobs)
        requests = len(model.everything)
        (sealed.project / "go").touch()
        assert await driver.until(Jobs) == [Jobs(())]
        with trio.move_on_after(0.5):
            await driver.until(object)
            raise AssertionError(driver.events[-1])
    assert (sealed.project / "done").exists()
    assert len(model.everything) == requests


def test_a_stopped_timers_prompt_is_refused_unless_another_timer_sends_it_too(tmp_path):
    jobs = JobList(str(tmp_path))
    prompts = {"a": "tick", "b": "tick", "c": "long… [+5 chars]"}
    jobs.take_timers({"id": id, "schedule": "* * * * *", "prompt": prompts[id]} for id in prompts)
    assert jobs.stop_timer("a") and jobs.stop_timer("c") and not jobs.stop_timer("unknown")
    assert [job.id for job in jobs.running] == ["b"]
    assert not jobs.is_stopped("tick") and not jobs.is_stopped("typed")
    assert jobs.is_stopped("longer on") and not jobs.is_stopped("longer on\ntick")


async def test_a_durable_timer_is_a_job_and_stopping_it_removes_it_from_the_project(sealed):
    saved = sealed.project / ".claude/scheduled_tasks.json"
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await driver.turn(tool("CronCreate", cron="0 0 1 1 *", prompt="tick", durable=True))
        timer = jobs_of(driver)["timer"]
        assert timer.id in saved.read_text()
        assert await driver.engine.stop_job(timer.id)
        assert await driver.until(Jobs) == [Jobs(())]
    assert timer.id not in saved.read_text()


@pytest.mark.slow
async def test_a_new_engine_sets_the_timers_that_it_is_given_and_keeps_the_prefix(model, sealed):
    long = tool("CronCreate", cron="0 0 1 1 *", prompt="x" * 1500, recurring=False)
    durable = tool("CronCreate", cron="0 0 2 1 *", prompt="saved", durable=True)
    async with drive(CLAUDE, sealed, permissions="all") as first:
        await first.turn(f"{TIMER} ;; {long} ;; {durable}")
    timers, prefix = of_type(Jobs, first.events)[-1].running, wire(model.last)
    assert sorted(job.timer.prompt for job in timers) == ["saved", "tick", "x" * 1500]
    missed = replace(timers[0].timer, recurring=False, created=1, saved_in=None)
    given = [*timers, replace(timers[0], id="0000aaaa", timer=missed)]

    for context in (first.context, []):
        async with drive(CLAUDE, sealed, None, permissions="all", trusted=True) as driver:
            driver.engine.timers = [replace(job, paused=True) for job in given]
            await driver.load(context)
            assert set((await driver.until(Jobs))[-1].running) == set(timers)
            await exact_turn(driver, model, "next")
        assert not context or wire(model.last)[: len(prefix)] == prefix


async def test_a_timer_is_known_before_its_turn_ends(sealed):
    async with drive(CLAUDE, sealed, permissions="all") as driver:
        await driver.send(f"{TIMER} THEN HANG")
        (job,) = (await driver.until(Jobs))[-1].running
    assert job.timer.schedule == "0 0 29 2 *"
