import signal

import pytest
from hypothesis import settings

from omni_daemon.mock_model.network import has_only_loopback, leave_network
from tests.support.engines import SLOW_TO_START, seal
from tests.support.model import ControlledModel

pytest_plugins = ["tests.support.omni", "tests.support.terminal"]

leave_network()

# Under nohup or `&` these are ignored, and the commands that tests signal would inherit that.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("omni", derandomize=True, database=None, deadline=None)
settings.load_profile("omni")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A whole-product test is slow on an engine that takes seconds to start."""
    for item in items:
        values = item.callspec.params.values() if hasattr(item, "callspec") else ()
        is_repeat = any(value in SLOW_TO_START for value in values if isinstance(value, str))
        is_whole = item.path.parent.name == "end_to_end"
        if is_repeat and is_whole and not item.get_closest_marker("every_engine"):
            item.add_marker("slow")


def pytest_report_header():
    return "network: " + ("loopback only" if has_only_loopback() else "open (no namespace granted)")


@pytest.fixture
def model():
    """The scripted model. omni_daemon/mock_model/script.py lists what it can be told to do."""
    with ControlledModel() as server:
        yield server


@pytest.fixture
def sealed(model):
    """A home, a project and an environment in which the pinned engines talk to `model`."""
    with seal(model.url) as place:
        yield place
