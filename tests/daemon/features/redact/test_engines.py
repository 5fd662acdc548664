"""An engine outlives an undo and its own replacement, so redact must look past the context."""

import pytest

from omni_daemon.engines.events import Jobs
from omni_protocol.requests.draft import SetDraft
from omni_protocol.requests.redact import Redact
from omni_protocol.requests.show import Show
from omni_protocol.requests.undo import Undo
from omni_protocol.views import Job
from tests.support.in_process import JOB, eventually

SECRET = "hunter2-xylophone"


@pytest.fixture
def run(run):
    run.controls.update({"reload", "retire"})
    return run


async def redact(run):
    return await run.call(Redact(secret=SECRET, erase=True))


async def with_job(run, prompt, job=JOB, **fields):
    engine = await run.turn(prompt, **fields)
    await engine.emit(Jobs((job,)))
    return engine


async def test_an_engine_that_was_rewound_past_the_secret_is_stopped(run):
    engine = await run.turn(SECRET)
    await run.call(Undo(session=run.id))
    await eventually(lambda: engine.memory == [])
    await redact(run)
    assert not engine.is_open


async def test_a_retired_engine_that_was_given_the_secret_is_stopped(run):
    retired = await with_job(run, SECRET)
    await run.call(Undo(session=run.id))
    await run.turn("two", env={"KEY": "other"})
    assert retired.is_open
    assert ((await redact(run)).stopped, retired.is_open) == ([run.id], False)


async def test_an_engine_whose_job_printed_the_secret_is_stopped(run):
    async def job_output(job_id):
        return f"token={SECRET}"

    engine = await with_job(run, "one")
    engine.job_output = job_output
    await redact(run)
    assert not engine.is_open


async def test_an_engine_that_saved_the_secret_in_a_file_is_stopped(run, tmp_path):
    engine = await run.turn("one")
    (tmp_path / "output.txt").write_text(SECRET)
    run.live.engine.scratch_folders[0].leave(tmp_path, "output.txt")
    await redact(run)
    assert not engine.is_open


async def test_the_notes_on_stopped_jobs_do_not_bring_the_secret_back(run):
    for name in ("first", "second"):
        job = Job(id=name, kind="command", description=f"serve --key {SECRET}")
        await with_job(run, name, job, env={"KEY": name})
    await redact(run)
    await eventually(lambda: run.session.jobs == 0)
    notes = [note.text for note in (await run.call(Show(session=run.id))).notes]
    assert sum("was ended" in text for text in notes) == 2
    assert SECRET not in "".join(notes)


async def test_a_secret_that_is_only_in_the_draft_costs_no_job(run):
    engine = await with_job(run, "one")
    await run.call(SetDraft(session=run.id, text=SECRET))
    assert ((await redact(run)).stopped, engine.is_open) == ([], True)
