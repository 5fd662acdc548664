"""The edits of a planned merge, as a unified diff."""

from collections.abc import Sequence

from omni_daemon.workspace.archive import SnapshotArchive, Version
from omni_daemon.workspace.merge import Edit
from omni_protocol.limits import TEXT_BYTES


def unified(archive: SnapshotArchive, edits: Sequence[Edit]) -> str:
    """The diff is cut off at the largest size that a message may have."""
    if not edits:
        return ""
    before = _tree(archive, {edit.path: edit.before for edit in edits})
    after = _tree(archive, {edit.path: edit.after for edit in edits})
    # Leaving early ends git with SIGPIPE.
    with archive.git.open("diff-tree", "-p", before, after, accept=(0, -13)) as (_, output):
        return output.read(TEXT_BYTES).decode(errors="replace")


def _tree(archive: SnapshotArchive, files: dict[bytes, Version | None]) -> bytes:
    entries = b"".join(
        b"%o %s\t%s\0" % (version.mode, version.blob.encode(), path)
        for path, version in files.items()
        if version
    )
    with archive.scratch() as folder:
        git = archive.git.with_env(GIT_INDEX_FILE=bytes(folder / "index"))
        git.run("update-index", "-z", "--index-info", stdin=entries)
        return git.run("write-tree").strip()
