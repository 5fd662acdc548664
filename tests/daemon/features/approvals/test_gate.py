import pytest

from omni_daemon.features.caller import Caller
from omni_daemon.servers.dispatch import dispatch
from omni_protocol.errors import OmniError
from omni_protocol.requests.inbox import Decide, ListInbox
from omni_protocol.requests.ls import ListSessions
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.send import Send
from omni_protocol.requests.undo import Undo
from omni_protocol.settings import Answer, Settings

GATE_OFF = "[control]\nrequire_approval_for_rerun = false"


async def over_http(run, request):
    return await dispatch(run.daemon, Caller("http", is_http=True), request)


async def problem_over_http(run, request):
    with pytest.raises(OmniError) as caught:
        await over_http(run, request)
    return caught.value.problem


async def test_reading_needs_no_approval(run):
    await run.turn("one")
    assert [each.id for each in (await over_http(run, ListSessions())).sessions] == [run.id]


async def test_a_change_that_starts_no_turn_is_refused(run):
    await run.turn("one")
    assert (await problem_over_http(run, Undo(session=run.id))).kind == "forbidden"


async def test_a_rerun_runs_once_it_is_approved(run):
    await run.turn("one")
    parked = await problem_over_http(run, Rerun(session=run.id, message="0", text="two"))
    assert len((await run.call(ListSessions())).sessions) == 1
    await run.call(Decide(id=parked.approval, answer=Answer(allow=True)))
    assert (await run.prompted("two")).memory == ["two"]


async def test_a_repeat_with_the_same_key_is_parked_once(run):
    await run.turn("one")
    for _ in range(2):
        await problem_over_http(run, Rerun(session=run.id, message="0", key="once"))
    assert len(await run.call(ListInbox())) == 1


async def test_what_would_fail_for_want_of_a_repository_is_not_parked(run):
    await run.turn("one")
    problem = await problem_over_http(run, Rerun(session=run.id, message="0", worktree=True))
    assert (problem.kind, await run.call(ListInbox())) == ("not_found", [])


async def test_a_fork_of_a_session_whose_directory_is_gone_is_not_parked(run, tmp_path):
    (folder := tmp_path / "gone").mkdir()
    sent = await run.call(Send(text="one", settings=Settings(engine="demo", cwd=str(folder))))
    folder.rmdir()
    problem = await problem_over_http(run, Rerun(session=sent.session.id, message="0"))
    assert problem.kind == "directory_gone"


async def test_with_the_gate_off_a_plain_rerun_needs_no_approval(run):
    run.configure(GATE_OFF)
    await run.turn("one")
    accepted = await over_http(run, Rerun(session=run.id, message="0"))
    assert accepted.session.parent.session == run.id


async def test_with_the_gate_off_a_send_still_needs_approval(run):
    run.configure(GATE_OFF)
    await run.turn("one")
    assert (await problem_over_http(run, Send(session=run.id, text="x"))).kind == "needs_approval"
