"""`omni undo --to-message`: going back to a message, with the conversation, the files or both."""

from omni_daemon.features.caller import Caller
from omni_daemon.features.files import timeline
from omni_daemon.features.files.restore import Restore, Restored, checkout_of, git_env
from omni_daemon.features.lookup import find_session
from omni_daemon.features.registry import operation
from omni_daemon.features.rerun.fork import Anchor, find_anchor
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import chain, drafts, replays
from omni_daemon.store.effects import EngineOutOfSync
from omni_daemon.store.writer import Writer
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message, Text
from omni_protocol.requests.rewind import PreviewRewind, Rewind, RewindPreview, Rewound
from omni_protocol.views import listed


@operation
async def preview_rewind(daemon: Daemon, caller: Caller, request: PreviewRewind) -> RewindPreview:
    anchor = _anchor(daemon, caller, request)
    restore = _restore(daemon, caller, anchor)
    files, patch = await restore.preview(), ""
    if request.patch and files.changes:
        patch = await daemon.snapshots.workspaces.preview_patch(restore.checkout, restore.steps)
    return RewindPreview(
        session=anchor.source.session.id,
        message=anchor.message.id,
        latest=anchor.source.latest,
        files=files,
        patch=patch,
    )


@operation
async def rewind(daemon: Daemon, caller: Caller, request: Rewind) -> Rewound:
    anchor = _anchor(daemon, caller, request)
    anchor.source.require_no_turn()
    if request.latest not in (None, anchor.source.latest):
        raise _outdated(anchor)
    if request.what == "conversation":
        return await _store(daemon, caller, anchor, request, None)
    async with _restore(daemon, caller, anchor).carried_out() as restored:
        return await _store(daemon, caller, anchor, request, restored)


def _anchor(daemon: Daemon, caller: Caller, request: Rewind | PreviewRewind) -> Anchor:
    # An old revision cannot be changed, and `find_anchor` alone would take one.
    session = find_session(daemon, caller, request.session).session
    return find_anchor(daemon, caller, session.id, request.message)


def _outdated(anchor: Anchor) -> OmniError:
    message = f"Session {anchor.source.session.id} has changed in the meantime."
    return OmniError("conflict", message, "Nothing was changed. Try again.")


def _restore(daemon: Daemon, caller: Caller, anchor: Anchor) -> Restore:
    source, db = anchor.source, daemon.database.reader
    checkout = checkout_of(source.session.cwd, git_env(daemon, caller, source.session.id))
    return Restore(
        daemon=daemon,
        checkout=checkout,
        steps=timeline.back_to(db, source, source.head, anchor.index, checkout.root),
        cwd=source.session.cwd,
        on_conflict="Set those edits aside first, or take back only the conversation.",
        session_id=source.session.id,
    )


async def _store(
    daemon: Daemon, caller: Caller, anchor: Anchor, request: Rewind, restored: Restored | None
) -> Rewound:
    """Makes one revision, so that one undo reverses the whole of it."""
    is_prompt = anchor.message.role == "user"
    place = f"{'before' if is_prompt else 'after'} message {anchor.index}"
    changed = [change.path for change in restored.report.changes] if restored else []

    def store(writer: Writer) -> Rewound:
        record = writer.record
        record.require_no_turn()
        if record.latest != anchor.source.latest:
            raise _outdated(anchor)
        then, now = (chain.context_key(writer.db, head) for head in (anchor.fork_head, record.head))
        moves = request.what != "files" and then != now
        parts = [name for name, does in (("conversation", moves), ("files", changed)) if does]
        if not parts:
            raise OmniError("conflict", f"There is nothing to take back to {place}.")
        summary = f"{' and '.join(parts)} back to {place}"
        writer.begin_revision("restore", summary, caller.client)
        if moves:
            writer.rewrite(anchor.fork_head, (), summary)
            if slim := anchor.slim(writer.db):
                writer.append(slim)
            summary = replays.giving_up(writer, summary)
        else:
            # The history still shows the model making changes that are gone.
            told = f"The user took these files back to an earlier state: {listed(changed)}"
            writer.append(Message("user", (Text(told),), synthetic=True))
            writer.effects.append(EngineOutOfSync())
        if restored:
            restored.record(writer, revision=record.position)
        if request.to_draft and moves and is_prompt and not anchor.message.synthetic:
            texts = (anchor.message.own_text, drafts.get(writer.db, writer.id))
            writer.set_draft("\n\n".join(filter(None, texts)), by="")
            writer.give_back_attachments([anchor.message])
        return Rewound(
            session=writer.session,
            summary=summary,
            files=restored.report if restored else None,
        )

    return await daemon.update(anchor.source.session.id, store)
