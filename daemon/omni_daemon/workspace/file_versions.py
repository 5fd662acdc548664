"""Finding one file in many snapshots, even under the names that it had before, and reading it."""

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from omni_daemon.workspace.archive import FILES, REFS, SnapshotArchive, object_chunks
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
    commits = [(archive.folder / REFS / each).read_bytes().strip() for each in snapshots]
    requests = b"".join(b"%s:%s%s\0" % (commit, FILES, path) for commit in commits)
    found = {}
    with archive.git.answers(
        "cat-file", "--batch-check", "-z", "--buffer", stdin=requests
    ) as output:
        for snapshot, commit in zip(snapshots, commits, strict=True):
            answer = output.readline()
            if answer.startswith(commit + b":"):
                # The answer for a missing file repeats its name, which may have line breaks.
                for _ in range(path.count(b"\n")):
                    output.readline()
            elif answer.split()[1:2] == [b"blob"]:
                found[snapshot] = answer.split()[0].decode()
    return found


@contextmanager
def reading(archive: SnapshotArchive, likely: Iterable[str]) -> Iterator[Callable[[str], bytes]]:
    """Gives a function that reads a blob. Git unpacks the `likely` ones ahead, in their order."""
    ahead = OrderedDict.fromkeys(likely)
    requests = "".join(f"{blob}\n" for blob in ahead).encode()
    # Leaving early ends git with SIGPIPE.
    with (
        archive.blobs() as read_any,
        archive.git.answers("cat-file", "--batch", stdin=requests, accept=(0, -13)) as output,
    ):

        def read(blob: str) -> bytes:
            while blob in ahead:
                content = b"".join(object_chunks(output, output.readline()))
                if ahead.popitem(last=False)[0] == blob:
                    return content
            return b"".join(read_any(blob))

        yield read


def _former_name(archive: SnapshotArchive, path: bytes, *step: str) -> bytes | None:
    options = ("-r", "-z", "-M", "--diff-filter=R", "--name-status")
    words = fields(archive.git.run("diff-tree", *options, *(REFS + each for each in step)))
    former = dict(zip(words[2::3], words[1::3], strict=True)).get(FILES + path)
    return former and former.removeprefix(FILES)
