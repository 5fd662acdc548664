"""Tracing each line of a file to the step that wrote it.

The file's versions are gone through from the oldest on, and a line keeps its author for as long as
it is unchanged. A line that appears between two steps has none.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache

from msgspec import Struct

from omni_daemon.workspace.archive import SnapshotArchive
from omni_daemon.workspace.file_versions import blobs_of, reading
from omni_daemon.workspace.line_matching import equal_runs
from omni_daemon.workspace.versions import blob_id

EXPIRED = -1
Author = int | None
"""The index of a step, `EXPIRED`, or None for a line that no step wrote."""

# A shorter line is too common to be recognised in another place. Git's limit is the same.
_MOVED_LINE_BYTES = 20
_ABSENT, _NOW = "", "now"


class Step(Struct, kw_only=True):
    """A change to a checkout. A snapshot that is None was never taken."""

    old: str | None
    new: str | None
    root: str
    session: str
    turn: Hashable | None
    """It is None for an undo, redo or apply, which only brings lines from elsewhere."""


class _Version(Struct):
    blob: str
    authors: list[Author]


class _Checkout(Struct):
    version: _Version
    arrived: list[_Version] = []
    """The versions that an undo, redo or apply has merged into it since."""
    has_lost_a_step: bool = False


def split_lines(content: bytes) -> list[bytes]:
    """Splits as git does, only at line feeds. A line whose ending changes is still the same."""
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n")
    return content.removesuffix(b"\n").split(b"\n") if content else []


def authors_of(
    archive: SnapshotArchive,
    steps: Sequence[Step],
    *,
    root: str,
    path: bytes,
    content: bytes,
    latest: str | None,
) -> list[Author]:
    """Returns the author of each line of `content`, which the file has now. `steps` are in order.

    The snapshot `latest` serves only to find a name that the file has been given since.
    """
    named = {latest, *(each for step in steps for each in (step.old, step.new))}
    snapshots = [each for each in archive.snapshots() if each in named]
    if not snapshots:
        return [EXPIRED if steps else None] * len(split_lines(content))
    blobs = dict.fromkeys(snapshots, _ABSENT) | blobs_of(archive, path, snapshots)
    in_order = (blobs.get(each or "") for step in steps for each in (step.old, step.new))
    with reading(archive, filter(None, in_order)) as read:

        @lru_cache(maxsize=8)
        def lines_of(blob: str) -> list[bytes]:
            return split_lines(content if blob == _NOW else read(blob) if blob else b"")

        tracer = _Tracer(lines_of)
        for index, step in enumerate(steps):
            tracer.take(index, step, blobs.get(step.old or ""), blobs.get(step.new or ""))
        now = blob_id(content)
        return tracer.catch_up(root, now if now in blobs.values() else _NOW).authors


class _Tracer:
    def __init__(self, lines_of: Callable[[str], list[bytes]]) -> None:
        self._lines_of = lines_of
        self._checkouts: dict[str, _Checkout] = {}
        self._newest = _Version(_ABSENT, [])
        self._has_lost_a_step = False
        self._by_snapshot: dict[str | None, _Version] = {}
        self._by_session: dict[str, _Version] = {}
        self._by_blob: dict[tuple[Hashable, str], _Version] = {}
        """The key's first part is a checkout's root, a turn, or None for anywhere."""

    def take(self, index: int, step: Step, old: str | None, new: str | None) -> None:
        """`old` and `new` are the file's blobs, or None if the snapshot is missing."""
        if old is None or new is None:
            if old is not None and step.turn is not None:
                self.catch_up(step.root, old)
            self._has_lost_a_step = self._checkout(step.root).has_lost_a_step = True
        elif step.turn is None:
            if old != new:
                self._checkout(step.root).arrived.append(self._source(step, new))
        else:
            before = self._by_snapshot[step.old] = self.catch_up(step.root, old)
            self._by_blob[step.turn, old] = before
            # A turn may put back what it took away, as `git stash pop` does.
            after = self._by_blob.get((step.turn, new)) or self._changed([before], new, index)
            self._by_snapshot[step.new] = self._by_session[step.session] = after
            self._move_on(step.root, after)

    def catch_up(self, root: str, blob: str) -> _Version:
        """Takes in what has happened to a checkout's file since its last step."""
        checkout = self._checkout(root)
        sources = [checkout.version, *reversed(checkout.arrived)]
        known = [
            *sources[1:2],
            checkout.version,
            *(self._by_blob.get((k, blob)) for k in (root, None)),
        ]
        version = next((each for each in known if each and each.blob == blob), None)
        author = EXPIRED if checkout.has_lost_a_step else None
        self._move_on(root, version := version or self._changed(sources, blob, author))
        return version

    def _checkout(self, root: str) -> _Checkout:
        """A new worktree begins as a copy of another checkout."""
        if root not in self._checkouts:
            self._checkouts[root] = _Checkout(self._newest, has_lost_a_step=self._has_lost_a_step)
        return self._checkouts[root]

    def _move_on(self, root: str, version: _Version) -> None:
        self._checkouts[root] = _Checkout(version)
        self._by_blob[root, version.blob] = self._by_blob[None, version.blob] = version
        self._newest, self._has_lost_a_step = version, False

    def _source(self, step: Step, blob: str) -> _Version:
        """Returns the version that an undo, redo or apply brings."""
        own = self._by_session.get(step.session, self._newest)
        return self._by_snapshot.get(step.new) or self._changed([own], blob, None)

    def _changed(self, sources: Sequence[_Version], blob: str, author: Author) -> _Version:
        """Each line has its author from the first source that has it, and otherwise `author`."""
        lines = self._lines_of(blob)
        authors = [author] * len(lines)
        for source in reversed(sources):
            earlier = self._lines_of(source.blob)
            runs = [*equal_runs(earlier, lines)]
            removed = {
                earlier[at]: source.authors[at]
                for at in _outside([(run.a, run.size) for run in runs], len(earlier))
            }
            for at in _outside([(run.b, run.size) for run in runs], len(lines)):
                if lines[at] in removed and len(lines[at].strip()) >= _MOVED_LINE_BYTES:
                    authors[at] = removed[lines[at]]
            for a, b, size in runs:
                authors[b : b + size] = source.authors[a : a + size]
        return _Version(blob, authors)


def _outside(runs: list[tuple[int, int]], length: int) -> list[int]:
    """Returns the indexes that are in no run. A run is a start and a size."""
    ends = [0, *(start + size for start, size in runs)]
    starts = [*(start for start, _ in runs), length]
    return [at for end, start in zip(ends, starts, strict=True) for at in range(end, start)]
