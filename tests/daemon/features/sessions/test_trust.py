import pytest

from omni_daemon.features.caller import Caller
from omni_daemon.features.sessions.trust import grant_if_offered
from omni_daemon.runtime import trusted_folders
from omni_daemon.servers.dispatch import dispatch
from omni_protocol.requests.trust import Trust
from tests.support.in_process import FakeAdapter


@pytest.fixture
def folders(tmp_path):
    made = [tmp_path / "first", tmp_path / "second"]
    for folder in made:
        folder.mkdir()
    return [str(folder) for folder in made]


def trusted(folders):
    return [each for each in folders if trusted_folders.is_trusted(FakeAdapter(), {}, each)]


async def test_trust_without_a_folder_covers_only_the_next_one(run, folders):
    await dispatch(run.daemon, caller := Caller("test"), Trust())
    for folder in folders:
        grant_if_offered(caller, folder)
    assert trusted(folders) == folders[:1]


async def test_one_callers_trust_does_not_cover_anothers_folder(run, folders):
    await dispatch(run.daemon, Caller("test"), Trust())
    grant_if_offered(Caller("other"), folders[0])
    assert trusted(folders) == []


async def test_a_named_folder_is_relative_to_the_caller(run, folders):
    await run.call(Trust(folder="second"))
    assert trusted(folders) == folders[1:]
