"""One comparison. A run of the vendor's program may be the oracle for several."""

from functools import cache

import pytest

from tests.differential import compare, declared, run
from tests.differential.disturbances import DISTURBANCES
from tests.differential.scenarios import SESSIONS


@cache
def native_text(session, disturb):
    return compare.text_of(run.natively(SESSIONS[session], disturb))


def assert_differs_as_declared(session, disturbance):
    steps, way = SESSIONS[session], DISTURBANCES[disturbance]
    native = native_text(session, way.oracle(steps))
    omni = compare.text_of(run.through_omni(steps, way.in_omni))
    native, omni, gone = declared.set_aside(session, disturbance, native, omni)
    complaints = [f"Declared, but gone: {name}" for name in gone]
    complaints += compare.differences(native, omni)
    if complaints:
        pytest.fail("\n\n".join(complaints), pytrace=False)
