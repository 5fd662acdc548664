"""Every session with every disturbance. `make differential` runs this, and `make test` does not."""

import re

import pytest

from tests.differential.check import assert_differs_as_declared, native_text
from tests.differential.disturbances import DISTURBANCES, carry_on
from tests.differential.scenarios import SESSIONS


@pytest.mark.parametrize("session", SESSIONS)
def test_each_scenario_has_its_effect_in_the_vendors_program(session):
    text = native_text(session, carry_on)
    patterns = [scenario.shows for scenario in SESSIONS[session].scenarios]
    assert [pattern for pattern in patterns if not re.search(pattern, text)] == []


@pytest.mark.parametrize("disturbance", DISTURBANCES)
@pytest.mark.parametrize("session", SESSIONS)
def test_omni_differs_only_as_declared(session, disturbance):
    assert_differs_as_declared(session, disturbance)
