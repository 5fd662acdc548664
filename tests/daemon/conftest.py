import pytest

from omni_daemon.engines import registry
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store.database import Database
from omni_daemon.system.config import ConfigFile
from tests.support.in_process import FakeAdapter, InProcess


@pytest.fixture
async def run(tmp_path, monkeypatch, nursery):
    """A daemon in this process, whose engines do just what a test tells them to."""
    adapter = FakeAdapter()
    monkeypatch.setenv("OMNI_HOME", str(tmp_path))
    monkeypatch.setattr(registry, "adapter_for", lambda kind: adapter)
    database = Database(str(tmp_path / "omni.db"))
    daemon = Daemon(nursery, ConfigFile(str(tmp_path / "config.toml")), database)
    yield InProcess(daemon, adapter, tmp_path)
    await daemon.shut_down()
