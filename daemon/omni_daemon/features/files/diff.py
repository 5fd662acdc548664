"""`omni diff`: comparing the conversations and the files of two sessions or revisions."""

from omni_daemon.engines.base import Environment
from omni_daemon.features.caller import Caller
from omni_daemon.features.files import timeline
from omni_daemon.features.files.restore import checkout_of, git_env
from omni_daemon.features.lookup import SessionAt, find_revision
from omni_daemon.features.registry import operation
from omni_daemon.history.outline import messages_in
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import chain, differences, file_effects, revisions, transcripts
from omni_daemon.store.database import Db
from omni_daemon.store.revisions import StoredRevision
from omni_daemon.store.sessions import StoredSession
from omni_daemon.workspace.workspaces import checkout_at
from omni_protocol.errors import OmniError
from omni_protocol.requests.diff import Compare, Comparison, Side

_WITHOUT_A_TURN = ("edit", "clear", "restore", "undo", "redo", "redact")


@operation
async def diff(daemon: Daemon, caller: Caller, request: Compare) -> Comparison:
    a, b = _sides(daemon, caller, request)
    comparison = await daemon.database.read(lambda db: _conversations(db, a, b, request))
    workspaces, env = daemon.snapshots.workspaces, git_env(daemon, caller, b.record.session.id)
    by_revision = a.revision is not None or b.revision is not None
    try:
        turns = [_last_turn(daemon, side) if by_revision else None for side in (a, b)]
        if turns[0] and turns[0] == turns[1]:
            comparison.files = []  # This needs no snapshot, which an import does not have.
            return comparison
        old, new = [
            _left_by(daemon, side.record, turn)
            if turn
            else await _files_of(daemon, side.record, env)
            for side, turn in zip((a, b), turns, strict=True)
        ]
        comparison.files = await workspaces.changes(old, new)
        if request.patch and comparison.files:
            comparison.patch = await workspaces.patch(old, new)
    except OmniError as error:
        comparison.notices.append(f"The files cannot be compared. {error.problem.message}")
    return comparison


def _sides(daemon: Daemon, caller: Caller, request: Compare) -> tuple[SessionAt, SessionAt]:
    b = find_revision(daemon, caller, request.b)
    session = b.record.session
    if request.a:
        return find_revision(daemon, caller, request.a), b
    if b.revision is not None:
        return b, find_revision(daemon, caller, session.id)
    if session.parent is None:
        message = f"Session {session.id} is no fork, so it has no source to compare with."
        hint = f"Name two: `omni diff A B`. Or name a revision: `omni diff {session.id}@REV`."
        raise OmniError("usage", message, hint)
    return find_revision(daemon, caller, session.parent.session), b


def _conversations(db: Db, a: SessionAt, b: SessionAt, request: Compare) -> Comparison:
    heads = a.record.head, b.record.head
    keys = [[row.key for row in messages_in(chain.outline(db, head))] for head in heads]
    differing = (at for at, (x, y) in enumerate(zip(*keys, strict=False)) if x != y)
    shared = next(differing, min(map(len, keys)))

    meet_again = not set(keys[0][shared:]).isdisjoint(keys[1][shared:])
    is_paired = request.words or meet_again or a.revision is not None or b.revision is not None

    def side(named: SessionAt, own: list[int]) -> Side:
        listed = [] if is_paired and request.only_differences else own[shared:]
        messages = enumerate((chain.get_message(db, key) for key in listed), shared)
        shown = [transcripts.shown_message(m, at, brief=True) for at, m in messages]
        return Side(named.record.session, shown, named.revision)

    comparison = Comparison(shared=shared, a=side(a, keys[0]), b=side(b, keys[1]), files=None)
    if is_paired:
        comparison.differences = differences.between(db, *heads, full=request.full)
    return comparison


def _last_turn(daemon: Daemon, named: SessionAt) -> StoredRevision | None:
    """Returns the last revision up to this one in which files can have changed.

    It is None if the session's files are those on the disk now.
    """
    db, record = daemon.database.reader, named.record
    is_live = record.in_turn or daemon.snapshots.workspaces.worktree(record.session.cwd)
    if named.revision is None and is_live:
        return None
    revision = revisions.get(db, record.session.id, record.position)
    while revision.base is not None and revision.kind in _WITHOUT_A_TURN:
        if file_effects.of_revision(db, record, revision.number):
            break
        revision = revisions.get(db, record.session.id, revision.base)
    return revision


def _left_by(daemon: Daemon, record: StoredSession, revision: StoredRevision) -> str:
    """Returns the id of the snapshot that a revision ended with."""
    db = daemon.database.reader
    if (effect := file_effects.of_revision(db, record, revision.number)) and effect.end:
        return effect.end
    if count := chain.message_count(db, revision.head):
        return timeline.point_at(db, revision.head, count - 1).snapshot
    # An empty history has the files that its first turn found.
    if (effect := file_effects.of_revision(db, record, revision.number + 1)) and effect.start:
        return effect.start
    raise OmniError("not_found", f"There is no snapshot of revision {revision.number}.")


async def _files_of(daemon: Daemon, record: StoredSession, env: Environment) -> str:
    """Returns the id of a snapshot of the session's files."""
    workspaces, session = daemon.snapshots.workspaces, record.session
    if worktree := workspaces.worktree(session.cwd):
        return (await workspaces.snapshot(checkout_at(worktree.root, env))).id
    checkout = checkout_of(session.cwd, env)
    if record.in_turn or not session.message_count:
        return (await workspaces.snapshot(checkout)).id
    last = session.message_count - 1
    return timeline.point_at(daemon.database.reader, record.head, last).snapshot
