"""`omni jobs`, and what does and does not end a job, on each real engine."""

import pytest

from omni_protocol import events
from omni_protocol.requests.archive import Archive
from omni_protocol.requests.interrupt import Interrupt
from omni_protocol.requests.jobs import GetJobOutput, ListJobs
from omni_protocol.requests.open import Lend
from omni_protocol.requests.set import Set
from omni_protocol.requests.undo import Undo
from omni_protocol.settings import Settings
from tests.support.claude import tool
from tests.support.editor import Editor
from tests.support.jobs import LASTING, lasting_process
from tests.support.omni import eventually, is_alive, until
from tests.support.talk import AGENTS, Talk
from tests.support.terminal import ENTER


def start_job(talk):
    """Returns the job and its process."""
    talk.say(f"JOB {LASTING}")
    (job,) = talk.daemon.call(ListJobs(session=talk.id))
    return job, lasting_process(talk.omni)


def job_notes(talk):
    return [note.text for note in talk.shown().notes if note.kind == "job"]


@pytest.mark.parametrize("engine", AGENTS)
def test_a_job_outlives_all_that_disturbs_its_engine_until_it_is_stopped(omni, engine):
    """The steps share one conversation, because some engines take seconds to start."""
    talk = Talk(omni, engine, permissions="all")
    job, pid = start_job(talk)
    assert f"{job.id}  command" in omni("jobs", talk.id)
    assert "+1 job" in omni("ls")
    eventually(lambda: "serving-42" in omni("jobs", talk.id, "--output", job.id), "its output")

    def assert_lives(after):
        talk.say("onward")
        assert is_alive(pid), after
        assert talk.daemon.call(ListJobs(session=talk.id)) == [job], after

    talk.begin("HANG")
    until(talk.daemon, events.Delta, lambda event: "w2" in event.text)
    talk.daemon.call(Interrupt(session=talk.id))
    assert_lives("an interrupt")
    talk.daemon.call(Undo(session=talk.id))
    assert_lives("an undo")
    talk.say("FAIL 429", status="failed")
    assert_lives("a failure")
    talk.daemon.call(Set(session=talk.id, settings=Settings(permissions="edits")))
    assert_lives("a change of mode")
    talk.daemon.call(Archive(session=talk.id))
    assert_lives("archiving")
    talk.daemon = omni.connect(env=omni.env | {"SSH_AUTH_SOCK": "/elsewhere"})
    assert_lives("another login")
    talk.daemon = omni.connect(env=omni.env | {"PROJECT_KEY": "another"})
    assert_lives("another environment")
    assert "serving-42" in talk.daemon.call(GetJobOutput(session=talk.id, id=job.id))

    assert omni.json("jobs", talk.id, "--stop", job.id) == []
    eventually(lambda: not is_alive(pid), "the job to end")
    talk.say("onward")
    assert sum("ended" in text for text in job_notes(talk)) == 1


@pytest.mark.parametrize("engine", AGENTS)
@pytest.mark.slow
def test_a_job_ends_with_interrupt_jobs_the_daemon_and_rm(omni, engine):
    talk = Talk(omni, engine, permissions="all")
    _, pid = start_job(talk)
    omni("interrupt", talk.id, "--jobs")
    assert not is_alive(pid)

    _, pid = start_job(talk)
    omni.kill_daemon()
    eventually(lambda: not is_alive(pid), "the job to end")
    talk.daemon = omni.connect()
    stopped, lost = job_notes(talk)
    assert "stopped by the user" in stopped and "daemon stopped" in lost

    _, pid = start_job(talk)
    told = "\n".join(talk.model.last.texts)
    assert (told.count(stopped), told.count(lost)) == (1, 1)
    assert "This ends it." in omni.run("rm", talk.id, "--yes").stderr
    assert not is_alive(pid)


@pytest.mark.slow
def test_claudes_timer_outlives_its_engine_and_the_daemon_until_it_is_stopped(omni):
    talk = Talk(omni, "claude", permissions="all")
    talk.say(tool("CronCreate", cron="0 0 29 2 *", prompt="tick"))
    (job,) = talk.daemon.call(ListJobs(session=talk.id))

    talk.daemon.call(Set(session=talk.id, settings=Settings(system="Be brief.")))
    assert job.id in talk.say(tool("CronList")).reply
    omni.kill_daemon()
    assert f"{job.id}  timer (paused)" in omni("jobs", talk.id)
    talk.daemon = omni.connect()
    assert job.id in talk.say(tool("CronList")).reply
    assert talk.daemon.call(ListJobs(session=talk.id)) == [job]

    omni("interrupt", talk.id, "--jobs")
    assert "No scheduled jobs" in talk.say(tool("CronList")).reply


@pytest.mark.slow
def test_a_new_claude_does_not_say_that_a_job_from_before_a_compaction_has_stopped(omni):
    talk = Talk(omni, "claude", permissions="all")
    talk.say(f"JOB {LASTING} THEN ok")
    job = lasting_process(omni)
    talk.say("USAGE 990000")
    talk.say("compacted")
    omni("set", talk.id, "--system", "This needs a new engine.")
    talk.say("go on")
    assert is_alive(job) and not talk.heard("previous session ended")


@pytest.mark.slow
def test_a_job_goes_on_while_the_session_is_open_in_its_engines_interface(omni):
    talk = Talk(omni, "codex", permissions="all")
    job, pid = start_job(talk)
    assert "goes on" in talk.daemon.call(Lend(session=talk.id)).notices[0]
    assert is_alive(pid) and talk.daemon.call(ListJobs(session=talk.id)) == [job]


@pytest.mark.slow
def test_the_chat_counts_lists_and_stops_a_job_and_an_editor_hears_of_its_end(omni, terminal):
    talk = Talk(omni, "codex", permissions="all")
    job, pid = start_job(talk)
    editor, chat = Editor(omni), terminal("attach", talk.id, columns=120)
    editor.load(talk.id)
    chat.see("· 1 job ·")
    chat.type(":jobs", ENTER)
    chat.see(f"{job.id}  command")
    chat.type(f":jobs stop {job.id}", ENTER)
    chat.see("has ended.")
    chat.see_no("· 1 job ·")
    editor.sees("has ended.")
    eventually(lambda: not is_alive(pid), "the job to end")
