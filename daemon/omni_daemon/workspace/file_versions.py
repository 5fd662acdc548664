"""Finding one file in many snapshots, also under the names that it had before."""

from collections.abc import Sequence

from omni_daemon.workspace.archive import FILES, REFS, SnapshotArchive
from omni_daemon.workspace.git import fields


def blobs_of(archive: SnapshotArchive, path: bytes, snapshots: Sequence[str]) -> dict[str, str]:
    """Maps each snapshot that has the file to its blob. `snapshots` exist, and are oldest first."""
    blobs: dict[str, str] = {}
    name: bytes | None = path
    while name and snapshots:
        found = _look_up(archive, name, snapshots)
        blobs |= found
        first = next((at for at, each in enumerate(snapshots) if each in found), 0)
        name = _former_name(archive, name, *snapshots[first - 1 : first + 1]) if first else None
        snapshots = snapshots[:first]
    return blobs


def _look_up(archive: SnapshotArchive, path: bytes, snapshots: Sequence[str]) -> dict[str, str]:
    # Git reads the ref's name in six ways, so the commit is read from its file instead.
    commits = ((archive.folder / REFS / each).read_bytes().strip() for each in snapshots)
    found = {}
    with archive.git.open("cat-file", "--batch-check", "-z") as (requests, output):
        for snapshot, commit in zip(snapshots, commits, strict=True):
            requests.write(b"%s:%s%s\0" % (commit, FILES, path))
            requests.flush()
            answer = output.readline()
            if answer.startswith(commit + b":"):
                # The answer for a missing file repeats its name, which may have line breaks.
                for _ in range(path.count(b"\n")):
                    output.readline()
            elif answer.split()[1] == b"blob":
                found[snapshot] = answer.split()[0].decode()
    return found


def _former_name(archive: SnapshotArchive, path: bytes, *step: str) -> bytes | None:
    options = ("-r", "-z", "-M", "--diff-filter=R", "--name-status")
    words = fields(archive.git.run("diff-tree", *options, *(REFS + each for each in step)))
    former = dict(zip(words[2::3], words[1::3], strict=True)).get(FILES + path)
    return former and former.removeprefix(FILES)
