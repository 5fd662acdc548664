"""`omni export`: the worker writes a session to a file, which the client then reads in pieces."""

from omni_daemon.engines.scratch import new_scratch
from omni_daemon.features.caller import Caller
from omni_daemon.features.exchange.worker.jobs import Write
from omni_daemon.features.exchange.worker.process import open_worker
from omni_daemon.features.lookup import find_revision
from omni_daemon.features.registry import operation
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.sizes import scale_of
from omni_protocol import limits
from omni_protocol.errors import OmniError
from omni_protocol.requests.export import Export, Exported, ReadExport

_PIECE_BYTES = limits.MIB // 2


@operation
async def export(daemon: Daemon, caller: Caller, request: Export) -> Exported:
    if request.revisions and request.format != "omni":
        message = f"The {request.format} format has no place for old revisions."
        raise OmniError("usage", message, "Leave out --revisions, or use --format omni.")
    named = find_revision(daemon, caller, request.session)
    if request.revisions and named.revision is not None:
        message = f"{named.name} is one revision, and --revisions exports them all."
        raise OmniError("usage", message, "Leave out one of the two.")
    record = named.record
    config = daemon.config.last_good()
    scale = await daemon.database.read(lambda db: scale_of(db, config, record))
    handle = next(caller.export_handles)
    with caller.while_connected(), new_scratch(daemon.scratch_root) as scratch:
        path = scratch.folder / "export"
        async with open_worker(daemon.database.path) as worker:
            job = Write(
                session=record.session.id,
                revision=named.revision,
                format=request.format,
                revisions=request.revisions,
                path=bytes(path),
                scale=scale,
            )
            notices = await worker.write(job)
        # The file is deleted with its folder while it is open, so a crash leaves nothing behind.
        caller.exports[handle] = path.open("rb")
        caller.on_disconnect.callback(_close, caller, handle)
    return Exported(handle, notices)


@operation
async def read_export(daemon: Daemon, caller: Caller, request: ReadExport) -> bytes:
    if (file := caller.exports.get(request.handle)) is None:
        raise OmniError("not_found", f"This connection has no export {request.handle} to read.")
    if not (piece := file.read(_PIECE_BYTES)):
        _close(caller, request.handle)
    return piece


def _close(caller: Caller, handle: int) -> None:
    if file := caller.exports.pop(handle, None):
        file.close()
