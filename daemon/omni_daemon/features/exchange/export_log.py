"""Converting a session's log of revisions to and from the form that it has in an export."""

from collections.abc import Sequence

from msgspec.structs import replace

from omni_daemon.formats.omni import Log, Revision, Shared
from omni_daemon.history.outline import Row
from omni_daemon.store import chain, revisions
from omni_daemon.store.chain import Head
from omni_daemon.store.database import Db
from omni_daemon.store.sessions import StoredSession
from omni_daemon.store.writer import Writer


def dump(db: Db, record: StoredSession) -> tuple[Log, list[int]]:
    """Returns the log, and the keys of the entries that it refers to."""
    log = Log([], record.position, record.undone)
    indexes: dict[int, int] = {}
    first_seen: dict[Head, Shared | None] = {None: None}
    for logged in reversed(revisions.newest_first(db, record.session.id)):
        nodes, at = [], logged.head
        while at and at not in first_seen:
            nodes.append(node := chain.get_node(db, at))
            first_seen[at], at = Shared(logged.number, node.depth), node.parent
        adds = [
            (indexes.setdefault(n.entry, len(indexes)), bool(n.intact)) for n in reversed(nodes)
        ]
        log.revisions.append(
            Revision(
                kind=logged.kind,
                summary=logged.summary,
                actor=logged.actor,
                time=logged.time,
                undo_to=logged.base,
                prompt=logged.prompt,
                shares=first_seen[at],
                adds=adds,
            )
        )
    return log, list(indexes)


def restore(writer: Writer, log: Log, rows: Sequence[Row]) -> None:
    """Gives a session that was just created the revisions of `log`."""
    db, record = writer.db, writer.record
    db.execute("DELETE FROM revisions WHERE session = ?", (writer.id,))
    heads: list[Head] = []
    for number, revision in enumerate(log.revisions):
        shares = revision.shares
        base = chain.at_depth(db, heads[shares.revision], shares.length) if shares else None
        added = (replace(rows[index], intact=intact) for index, intact in revision.adds)
        heads.append(chain.extend(db, base.id if base else None, added, record.family))
        logged = revisions.StoredRevision(
            session=writer.id,
            number=number,
            kind=revision.kind,
            summary=revision.summary,
            actor=revision.actor,
            time=revision.time,
            head=heads[-1],
            base=revision.undo_to,
            prompt=revision.prompt,
        )
        revisions.add(db, logged)
    record.latest, record.position, record.undone = len(heads) - 1, log.current, log.undone
    writer.set_head(heads[log.current])
