import pytest

from omni_daemon.engines import registry
from omni_daemon.runtime.settings import resolve
from omni_daemon.store.sessions import StoredSession
from omni_daemon.system.config import Config
from omni_protocol.errors import OmniError
from omni_protocol.settings import Settings
from omni_protocol.views import Session
from tests.support.in_process import FakeAdapter


class Limited(FakeAdapter):
    thinking_levels = ("low", "medium")
    permission_modes = ("read-only", "ask", "all")


@pytest.fixture(autouse=True)
def limited_engine(monkeypatch):
    monkeypatch.setattr(registry, "adapter_for", lambda kind: Limited())


def resolved(asked=None, **inherited):
    fields = {"model": None, "thinking": None, "permissions": "ask"} | inherited
    session = Session(id="old", engine="demo", cwd="/", **fields)
    base = StoredSession(session=session, family=0, system="Be brief.")
    return resolve(Config(), {}, asked or Settings(), base, "/")


def test_what_is_not_asked_for_is_inherited():
    result = resolved(Settings(permissions="all"), thinking="low")
    assert (result.session.thinking, result.system, result.notices) == ("low", "Be brief.", [])


def test_a_name_is_not_inherited():
    assert resolved(name="taken").session.name is None


def test_an_empty_system_prompt_removes_the_inherited_one():
    assert resolved(Settings(system="")).system is None


@pytest.mark.parametrize("asked", [Settings(thinking="high"), Settings(permissions="edits")])
def test_a_setting_that_was_asked_for_is_refused_if_the_engine_lacks_it(asked):
    with pytest.raises(OmniError, match="cannot honour"):
        resolved(asked)


def test_an_inherited_thinking_level_falls_back_to_the_nearest():
    assert resolved(thinking="high").notices == ["demo has no thinking level high; it uses medium."]


def test_an_inherited_permission_mode_falls_back_to_a_stricter_one():
    assert resolved(permissions="edits").session.permissions == "ask"


@pytest.mark.parametrize("name", [".", "last-user", "-x", "12", "a\nb", "x" * 81])
def test_a_name_that_could_be_mistaken_for_something_else_is_refused(name):
    with pytest.raises(OmniError, match="cannot be a name"):
        resolved(Settings(name=name))
