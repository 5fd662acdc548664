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
_IS_SPOKEN = "e.kind IN ('user', 'assistant') AND NOT e.synthetic"
_CLEARS = "entries e CROSS JOIN nodes n ON n.entry = e.id WHERE e.kind = 'clear'"


def last_clear(db: Db, family: int, head: Head) -> Node | None:
    query = f"SELECT n.id FROM {_CLEARS} AND n.family = ? ORDER BY n.depth DESC"
    found: list[Any] = db.execute(query, (family,)).fetchall()
    nodes = (chain.get_node(db, node_id) for (node_id,) in found)
    return next((node for node in nodes if chain.contains(db, head, node)), None)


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
    query = f"SELECT n.family, n.id FROM {_CLEARS} ORDER BY e.id DESC"
    found: list[Any] = db.execute(query).fetchall()
    by_family: dict[int, list[int]] = {}
    for family, node_id in found:
        by_family.setdefault(family, []).append(node_id)
    for family, node_ids in by_family.items():
        nodes = (chain.get_node(db, node_id) for node_id in node_ids)
        yield from _cleared_in(db, family, sorted(nodes, key=lambda node: node.depth))


def _cleared_in(db: Db, family: int, clears: list[Node]) -> Iterator[Cleared]:
    """A stretch that forks share belongs to the oldest of them."""
    seen: set[int] = set()
    for record in sorted(sessions.in_family(db, family), key=lambda each: each.session.created):
        own = [] if record.archived else [n for n in clears if chain.contains(db, record.head, n)]
        for before, clear in reversed([*zip([None, *own], own, strict=False)]):
            if clear.entry in seen or not (title := title_after(db, before, clear.id)):
                continue
            seen.add(clear.entry)
            end = chain.at_index(db, clear.id, clear.count - 1)
            assert end
            last = chain.get_message(db, end.entry)
            said = chain.last_where(db, clear.id, _IS_SPOKEN)
            yield Cleared(
                session=record.session.id,
                message=last.id,
                title=title,
                last_line=chain.last_preview(db, said.id if said else None),
                updated=last.time,
            )
