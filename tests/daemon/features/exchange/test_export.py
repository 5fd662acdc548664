import pytest

from omni_daemon.features.caller import Caller
from omni_daemon.servers.dispatch import dispatch
from omni_protocol.errors import OmniError
from omni_protocol.requests.export import Export, ReadExport


async def test_only_the_caller_that_made_an_export_can_read_it(run):
    await run.turn("a question")
    caller = Caller("test")
    with caller.on_disconnect:
        made = await dispatch(run.daemon, caller, Export(session=run.id, format="markdown"))
        with pytest.raises(OmniError, match="has no export"):
            await run.call(ReadExport(handle=made.handle))
        assert b"a question" in await dispatch(run.daemon, caller, ReadExport(handle=made.handle))
