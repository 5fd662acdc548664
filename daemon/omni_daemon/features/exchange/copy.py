"""Writing a session's context as a session of an engine's own interface."""

import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import trio
from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.engines.base import Handover
from omni_daemon.features.exchange import discovery
from omni_daemon.features.exchange.compare import digests_of
from omni_daemon.features.exchange.discovery import Source
from omni_daemon.features.exchange.worker.read import key_of
from omni_daemon.history.context import Context
from omni_daemon.history.conversation import Conversation, stable_id
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.spec import EngineSpec
from omni_daemon.store import chain
from omni_daemon.store.imports import EntryDigest, ImportRecord
from omni_daemon.store.sessions import StoredSession
from omni_daemon.system.processes import directory_gone
from omni_protocol.messages import Message


class Copy(Struct):
    spec: EngineSpec
    context: Context
    handover: Handover
    source: Source
    """The file as it was when it had just been written."""
    origin: ImportRecord
    """What is in the file, so that new turns can be told from it."""

    def command(self, arguments: Sequence[str]) -> list[str]:
        """Returns a command as the user would type it."""
        program = self.spec.launch.config.command or self.spec.adapter.default_command or ()
        return [*program, *arguments, *self.handover.options]

    @property
    def notices(self) -> list[str]:
        cuts = (note for note in self.context.notes if note.kind == "cut")
        return [note.text for note in (*cuts, *self.context.untold)]


@asynccontextmanager
async def written(daemon: Daemon, record: StoredSession, spec: EngineSpec) -> AsyncIterator[Copy]:
    """The body must record the copy in the store. If it fails, the copy is erased."""
    if not os.path.isdir(spec.launch.cwd):
        raise directory_gone(spec.launch.cwd)
    async with daemon.import_lock:  # No import may see the file before it is known as omni's.
        context = await daemon.database.read(
            lambda db: spec.context(chain.entries_since_clear(db, record.head))
        )
        handover, key, digests = await trio.to_thread.run_sync(_write, spec, context.messages)
        [source] = discovery.existing([(handover.file, spec.adapter.kind)])
        context_key = chain.context_key(daemon.database.reader, record.head)
        origin = ImportRecord(key, record.session.id, context_key, digests, is_current=True)
        try:
            yield Copy(spec, context, handover, source, origin)
        except Exception:
            await spec.adapter.erase(handover.file, None)
            raise


def _write(spec: EngineSpec, context: Sequence[Message]) -> tuple[Handover, str, list[EntryDigest]]:
    handover = spec.adapter.hand_over(spec.launch, context)
    found = spec.adapter.read(handover.file) if context else Conversation(entries=[])
    assert found, "an engine reads what it hands over"
    # These messages can never count as grown, so the engine's additions to them are ignored.
    digests = [replace(digest, size=sys.maxsize) for digest in digests_of(found.entries)]
    # An empty conversation has nothing else that would tell it from another.
    return handover, key_of(found) if context else stable_id(handover.file.name), digests
