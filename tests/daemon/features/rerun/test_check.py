"""A race's check, which is the last part of each attempt's turn."""

import os

import pytest

from omni_daemon.engines.events import Ended
from omni_daemon.features.approvals.proposals import propose
from omni_daemon.features.caller import Caller
from omni_protocol.errors import OmniError, Problem
from omni_protocol.requests.race import GetRace, InterruptAll, Race
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.retry import Retry
from omni_protocol.requests.send import Send
from omni_protocol.settings import Settings
from omni_protocol.views import Verdict
from tests.support.in_process import eventually

ATTEMPTS = [Settings(engine="demo", permissions="read-only")] * 2
ENV = {"PATH": os.defpath, "WORD": "mine"}


def race(check, **fields):
    return Race(attempts=ATTEMPTS, send=Send(text="hi", new=True, **fields), check=check)


async def start(run, request):
    """Makes the first attempt the current session, and returns both engines once prompted."""
    run.id = (await run.call(request, ENV))[0].session.id
    return await prompted(run, "hi")


async def prompted(run, text):
    def both():
        engines = [e for e in run.engines if e.is_open and e.prompts[-1:] == [text]]
        return engines if len(engines) == 2 else None

    return await eventually(both)


async def answer(engines):
    for engine in engines:
        await engine.reply("done")


async def outcomes(run):
    await eventually(lambda: not run.daemon.turns)
    return [each.outcome for each in await run.call(GetRace(sessions=[run.id], rivals=True))]


async def test_it_runs_in_the_senders_environment_and_gives_all_that_it_printed(run):
    await answer(await start(run, race("echo $WORD; echo bad >&2; exit 1")))
    assert [each.check for each in await outcomes(run)] == [
        Verdict(passed=False, output="mine\nbad\n")
    ] * 2


async def test_an_interrupt_of_the_race_ends_it_and_leaves_the_turns_finished(run, tmp_path):
    await answer(await start(run, race("echo begun; touch $$.pid; exec sleep 600")))
    await eventually(lambda: len([*tmp_path.glob("*.pid")]) == 2)
    await run.call(InterruptAll(sessions=[run.id], rivals=True))
    assert {
        (each.status, each.check.passed, each.check.finished) for each in await outcomes(run)
    } == {("idle", False, False)}
    assert not any(os.path.exists(f"/proc/{file.stem}") for file in tmp_path.glob("*.pid"))


async def test_it_is_not_run_for_a_failed_turn_but_after_its_retry(run):
    for engine in await start(run, race("true")):
        await engine.emit(Ended(Problem("provider", "It broke.")))
        engine.prompts.clear()
    assert [each.check.finished for each in await outcomes(run)] == [False, False]
    await run.call(Retry(session=run.id), ENV)
    await (await run.prompted("hi")).reply("done")
    assert [each.check.passed for each in await outcomes(run)] == [True, False]


async def test_it_runs_once_after_the_last_turn_of_a_replay(run, tmp_path):
    await run.turn("one")
    await run.turn("two")
    run.engines[0].prompts.clear()
    rerun = Rerun(session=run.id, message="0", text="hi", replay=True)
    await answer(await start(run, Race(attempts=ATTEMPTS, rerun=rerun, check="echo x >> runs")))
    engines = await prompted(run, "two")
    assert not (tmp_path / "runs").exists()
    await answer(engines)
    assert all(each.check.passed for each in await outcomes(run))
    assert (tmp_path / "runs").read_text() == "x\nx\n"


async def test_a_later_turn_is_not_checked_and_has_no_verdict(run, tmp_path):
    await answer(await start(run, race("echo x >> runs")))
    await outcomes(run)
    await run.turn("more")
    assert (await outcomes(run))[0] is None
    assert (tmp_path / "runs").read_text() == "x\nx\n"


@pytest.mark.parametrize("check", ["", " ", "a\0b", "x" * 200_000], ids=len)
async def test_what_no_shell_can_run_is_refused(run, check):
    with pytest.raises(OmniError, match="not a command"):
        await run.call(race(check))


async def test_an_approval_shows_it_and_keeps_it(run, tmp_path):
    caller = Caller("agent", cwd=str(tmp_path), env={})
    proposal = propose(run.daemon, caller, race("make test\nrm -r build"))
    assert "  | make test\n  | rm -r build" in proposal.detail
    assert proposal.request.check == "make test\nrm -r build"


async def test_a_race_that_is_not_named_is_the_newest_here(run):
    with pytest.raises(OmniError, match="No race was started"):
        await run.call(GetRace(rivals=True))
    await answer(await start(run, race("true")))
    newest = [each.session.id for each in await run.call(race("true"), ENV)]
    await run.begin("something else", new=True)
    assert [each.id for each in await run.call(InterruptAll(sessions=[], rivals=True))] == newest
    assert run.session.status == "running"
