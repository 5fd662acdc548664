import pytest

from omni_protocol import events
from tests.support.control import hang
from tests.support.omni import until


@pytest.fixture
def bystander(omni):
    """Another session, in mid-reply throughout the test, which must then finish unharmed."""
    daemon, _ = hang(omni)
    yield
    omni.model.release()
    outcome = until(daemon, events.TurnEnded).outcome
    assert (outcome.status, outcome.reply) == ("idle", "w0 w1 w2 released")
