from itertools import count
from typing import BinaryIO

from omni_daemon.engines.scratch import new_scratch
from omni_daemon.features.caller import Caller
from omni_daemon.features.exchange.worker.jobs import Write
from omni_daemon.features.exchange.worker.process import open_worker
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.requests.export import Export, Exported, ReadExport

_handles = count(1)
_unread: dict[tuple[int, int], BinaryIO] = {}
"""By caller and handle. The files have no name, so that nothing is left of them after a crash."""


@operation
async def export(daemon: Daemon, caller: Caller, request: Export) -> Exported:
    if request.revisions and request.format != "omni":
        message = f"The {request.format} format has no place for old revisions."
        raise OmniError("usage", message, "Leave out --revisions, or use --format omni.")
    session_id = caller.find(daemon, request.session, "read").session.id
    key = id(caller), next(_handles)
    with caller.while_present(), new_scratch(daemon.scratch_root) as scratch:
        path = scratch.folder / "export"
        async with open_worker(daemon.database.path) as worker:
            job = Write(
                session=session_id,
                format=request.format,
                revisions=request.revisions,
                path=bytes(path),
            )
            notices = await worker.write(job)
        _unread[key] = open(path, "rb")  # noqa: SIM115 (see `_close`)
        caller.on_leaving.callback(_close, key)
    return Exported(key[1], notices)


@operation
async def read_export(daemon: Daemon, caller: Caller, request: ReadExport) -> bytes:
    if (file := _unread.get(key := (id(caller), request.handle))) is None:
        raise OmniError("not_found", f"This connection has no export {request.handle} to read.")
    if not (piece := file.read(limits.MIB // 2)):
        _close(key)
    return piece


def _close(key: tuple[int, int]) -> None:
    if file := _unread.pop(key, None):
        file.close()
