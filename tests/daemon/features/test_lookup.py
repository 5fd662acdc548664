import pytest

from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_session, find_session_to_read
from omni_daemon.servers.dispatch import dispatch
from omni_protocol.errors import OmniError
from omni_protocol.requests.use import Use


@pytest.fixture
def caller(tmp_path):
    return Caller("test", cwd=str(tmp_path), terminal="another")


async def test_a_read_falls_back_to_the_newest_session_here(run, caller):
    await run.turn("one")
    assert find_session_to_read(run.daemon, caller, None).session.id == run.id


async def test_a_change_never_goes_to_another_terminals_session(run, caller):
    await run.turn("one")
    with pytest.raises(OmniError, match="no current session"):
        find_session(run.daemon, caller, None)


@pytest.mark.parametrize("find", [find_session, find_session_to_read])
async def test_the_current_session_comes_before_a_newer_one(run, caller, find):
    await run.turn("one")
    current = await dispatch(run.daemon, caller, Use(session=run.id))
    await run.turn("two", new=True)
    assert find(run.daemon, caller, ".").session.id == current.id
