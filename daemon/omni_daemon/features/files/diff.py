"""`omni diff`: comparing two sessions' conversations and files."""

from omni_daemon.engines.base import Environment
from omni_daemon.features.caller import Caller
from omni_daemon.features.files import timeline
from omni_daemon.features.files.restore import checkout_of, git_env
from omni_daemon.features.lookup import find_session_to_read
from omni_daemon.features.registry import operation
from omni_daemon.history.outline import messages_in
from omni_daemon.runtime.daemon import Daemon
from omni_daemon.store import chain, transcripts
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_daemon.workspace.workspaces import checkout_at
from omni_protocol.errors import OmniError
from omni_protocol.requests.diff import Compare, Comparison, Side


@operation
async def diff(daemon: Daemon, caller: Caller, request: Compare) -> Comparison:
    b = find_session_to_read(daemon, caller, request.b)
    other = request.a or (b.session.parent.session if b.session.parent else None)
    if other is None:
        message = f"Session {b.session.id} is no fork, so it has no source to compare with."
        raise OmniError("usage", message, "Name two: `omni diff A B`.")
    a = find_session_to_read(daemon, caller, other)
    comparison = await daemon.database.read(lambda db: _conversations(db, a, b))
    workspaces, env = daemon.snapshots.workspaces, git_env(daemon, caller, b.session.id)
    try:
        old, new = [await _files_of(daemon, record, env) for record in (a, b)]
        comparison.files = await workspaces.changes(old, new)
        if request.patch and comparison.files:
            comparison.patch = await workspaces.patch(old, new)
    except OmniError as error:
        comparison.notices.append(f"The files cannot be compared. {error.problem.message}")
    return comparison


def _conversations(db: Db, a: StoredSession, b: StoredSession) -> Comparison:
    keys = [[row.key for row in messages_in(chain.outline(db, each.head))] for each in (a, b)]
    differing = (at for at, (x, y) in enumerate(zip(*keys, strict=False)) if x != y)
    shared = next(differing, min(map(len, keys)))

    def side(record: StoredSession, own: list[int]) -> Side:
        messages = enumerate((chain.get_message(db, key) for key in own[shared:]), shared)
        return Side(
            record.session, [transcripts.shown_message(m, at, brief=True) for at, m in messages]
        )

    return Comparison(shared=shared, a=side(a, keys[0]), b=side(b, keys[1]), files=None)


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
