"""The slims that a turn makes before its prompt. They are in its revision, so one undo will do."""

import time

from omni_daemon.runtime.resources import Resources
from omni_daemon.runtime.slims import due_slim
from omni_daemon.runtime.spec import EngineSpec
from omni_daemon.store import chain
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db
from omni_daemon.system.errors import contained
from omni_protocol.messages import Message, Note


async def automatic_slim(
    resources: Resources, spec: EngineSpec, history: Head, prompt: Message
) -> Note | None:
    # An engine's own command may never reach the model, and /compact should see everything.
    if prompt.own_text.startswith("/") and not prompt.literal:
        return None

    def decide(db: Db) -> Note | None:
        links = chain.entries_since_clear(db, history)
        return due_slim(links, spec.adapter.kind, spec.launch.model, time.time(), spec.window)

    with contained("Choosing a slim"):
        return await resources.database.read(decide)
    return None
