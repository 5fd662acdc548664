"""Sessions in the order of a tree, in which forks hang from their sources."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from omni_protocol.views import Session


def in_tree_order(sessions: Sequence[Session]) -> Iterator[tuple[str, Session]]:
    """Yields each session with the branch to draw before it. The roots keep their order."""
    listed = {session.id for session in sessions}
    children: defaultdict[str | None, list[Session]] = defaultdict(list)
    for session in sessions:
        parent = session.parent and session.parent.session
        children[parent if parent in listed else None].append(session)
    pending = [("", "", root) for root in reversed(children[None])]
    while pending:
        branch, indent, session = pending.pop()
        yield branch, session
        forks = sorted(children[session.id], key=lambda fork: fork.created, reverse=True)
        for number, fork in enumerate(forks):
            drawn, below = ("├─", "│ ") if number else ("└─", "  ")
            pending.append((indent + drawn, indent + below, fork))
