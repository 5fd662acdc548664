"""The stretches into which /clear divides a history. Each is a conversation of its own topic."""

from collections.abc import Iterator
from typing import Any

from omni_daemon.store import chain, sessions
from omni_daemon.store.chain import Head, Node
from omni_daemon.store.database import Db
from omni_protocol.messages import first_line
from omni_protocol.requests.ls import Cleared

TITLE_WIDTH = 60
_SEARCHED_MESSAGES = 20
_CLEARS = "entries e CROSS JOIN nodes n ON n.entry = e.id WHERE e.kind = 'clear'"


def _clears_of(db: Db, family: int) -> list[Node]:
    query = f"SELECT n.id FROM {_CLEARS} AND n.family = ? ORDER BY n.depth"
    found: list[Any] = db.execute(query, (family,)).fetchall()
    return [chain.get_node(db, node_id) for (node_id,) in found]


def last_clear(db: Db, family: int, head: Head) -> Node | None:
    return next((n for n in reversed(_clears_of(db, family)) if chain.contains(db, head, n)), None)


def title_after(db: Db, clear: Node | None, head: Head) -> str:
    """Returns the first typed prompt from there on. A slash command counts only if it is alone."""
    start, title = clear.count if clear else 0, ""
    for index in range(start, start + _SEARCHED_MESSAGES):
        if not (node := chain.at_index(db, head, index)):
            break
        if chain.kind_of(db, node) == "user":
            prompt = chain.get_message(db, node.entry)
            title = title if prompt.synthetic else first_line(prompt.own_text, TITLE_WIDTH)
            if title and not title.startswith("/"):
                break
    return title


def cleared(db: Db) -> Iterator[Cleared]:
    """Yields the stretches that were cleared away, family by family, the latest cleared first."""
    query = f"SELECT n.family FROM {_CLEARS} GROUP BY n.family ORDER BY max(e.id) DESC"
    families: list[Any] = db.execute(query).fetchall()
    for (family,) in families:
        yield from _cleared_in(db, family)


def _cleared_in(db: Db, family: int) -> Iterator[Cleared]:
    """A stretch that forks share belongs to the oldest of them."""
    clears, seen = _clears_of(db, family), set[int]()
    for record in sorted(sessions.in_family(db, family), key=lambda each: each.session.created):
        own = [] if record.archived else [n for n in clears if chain.contains(db, record.head, n)]
        for before, clear in reversed([*zip([None, *own], own, strict=False)]):
            if clear.entry in seen or not (title := title_after(db, before, clear.id)):
                continue
            seen.add(clear.entry)
            end = chain.at_index(db, clear.id, clear.count - 1)
            assert end
            last = chain.get_message(db, end.entry)
            yield Cleared(
                session=record.session.id,
                message=last.id,
                title=title,
                last_line=chain.last_preview(db, clear.id),
                updated=last.time,
            )
