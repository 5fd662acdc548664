import pytest
import trio

from omni_daemon.features.rerun.attempts import attempt_keys
from omni_protocol.errors import OmniError
from omni_protocol.hints import Suggestion
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.race import Race
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Send
from omni_protocol.settings import Settings
from tests.support.repository import Repository

READ_ONLY = Settings(engine="demo", permissions="read-only")


def test_each_attempt_has_an_idempotency_key_of_its_own():
    assert attempt_keys("k", 3) == ["k", "k#1", "k#2"]


def test_attempts_without_a_key_get_none():
    assert attempt_keys(None, 2) == [None, None]


async def test_a_fork_may_not_write_where_its_source_is_running(run):
    await run.begin("one")
    with pytest.raises(OmniError, match="still running") as caught:
        await run.call(Rerun(session=run.id, message="0"))
    assert caught.value.problem.suggestions == (Suggestion("interrupt", run.id),)


@pytest.mark.parametrize("fields", [{"share": True}, {"settings": READ_ONLY}])
async def test_a_fork_may_join_its_running_source_if_told_to_or_if_it_only_reads(run, fields):
    await run.begin("one")
    fork = (await run.call(Rerun(session=run.id, message="0", **fields))).session
    assert (fork.parent.session, fork.cwd) == (run.id, run.session.cwd)


async def test_read_only_attempts_race_outside_a_repository_as_rivals(run):
    race = Race(attempts=[READ_ONLY] * 2, send=Send(text="hi", new=True))
    first, second = (accepted.session for accepted in await run.call(race))
    assert (first.rivals, second.rivals) == ([second.id], [first.id])


async def test_no_attempt_starts_outside_a_repository_if_one_can_write(run):
    race = Race(attempts=[READ_ONLY, Settings(engine="demo")], send=Send(text="hi", new=True))
    with pytest.raises(OmniError, match="cannot have worktrees"):
        await run.call(race)
    assert (await run.call(ListSessions())).sessions == []


async def test_a_repeat_that_arrives_while_worktrees_are_made_leaves_none_behind(run, tmp_path):
    project = Repository(tmp_path / "project", tmp_path).init({"a.txt": "a"})
    settings = Settings(engine="demo", cwd=str(project.root))
    race = Race(attempts=[settings], send=Send(text="hi", new=True, key="once"))
    started = []

    async def ask():
        started.extend([each.session.id for each in await run.call(race, project.env)])

    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask)
        nursery.start_soon(ask)
    [worktree] = run.daemon.snapshots.workspaces.worktrees()
    assert started == [worktree.owner] * 2
