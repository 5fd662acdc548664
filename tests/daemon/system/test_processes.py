import pytest

from omni_daemon.system.processes import open_child
from omni_protocol.errors import OmniError


async def test_writing_to_a_child_that_is_being_ended_is_no_bug(tmp_path):
    """A turn learns of the end only once it is complete, and may interrupt or answer meanwhile."""
    async with open_child(["/bin/cat"], str(tmp_path), {}) as child:
        await child.write("in time")
    with pytest.raises(OmniError) as caught:
        await child.write("too late")
    assert caught.value.problem.kind == "engine_died"
