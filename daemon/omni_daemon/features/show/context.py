"""`omni context`: showing exactly what the model will get in the next turn."""

from omni_daemon.engines.common.hook_notes import hook_notes
from omni_daemon.features.caller import Caller
from omni_daemon.features.lookup import find_revision
from omni_daemon.features.registry import operation
from omni_daemon.features.show.context_sizes import turn_sizes
from omni_daemon.history.visible import in_plain_words
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.runtime.spec import spec_for
from omni_daemon.store import chain, transcripts
from omni_daemon.store.database import Db
from omni_protocol.messages import Message
from omni_protocol.requests.context import GetContext
from omni_protocol.views import ShownContext, ShownNote


@operation
async def context(daemon: Daemon, caller: Caller, request: GetContext) -> ShownContext:
    named = find_revision(daemon, caller, request.session)
    record = named.record
    spec = spec_for(daemon.config.get(), record.session, record.system, {})
    live = daemon.live_sessions.get(record.session.id) if named.revision is None else None
    of_hooks = hook_notes(live.engine.hook_texts() if live else ())

    def derive(db: Db) -> ShownContext:
        links = chain.entries_since_clear(db, record.head)
        derived = spec.context(links)
        scale = derived.recipient.scale
        index_of = {k.entry.id: k.count - 1 for k in links if isinstance(k.entry, Message)}
        messages = list(map(in_plain_words, derived.messages))
        shown = [
            transcripts.shown_message(m, index_of.get(m.id), request.brief, scale) for m in messages
        ]
        sized = zip(messages, (message.tokens for message in shown), strict=True)
        notes = [ShownNote(note.kind, note.text, None) for note in derived.notes]
        notes += (ShownNote("engine", text, None) for text in of_hooks)
        if (system := spec.launch.system) and spec.adapter.takes_system_prompt:
            notes.insert(0, ShownNote("system", f"System instructions: {system}", None))
        notes[:0] = transcripts.revision_notes(db, record.session.id, named.revision)
        return ShownContext(
            record.session,
            shown,
            notes,
            tokens=sum(message.tokens for message in shown),
            window=derived.window,
            is_window_known=spec.is_window_known,
            turns=turn_sizes(db, record.head, links, sized),
        )

    return await daemon.database.read(derive)
