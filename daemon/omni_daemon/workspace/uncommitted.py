"""What a checkout has that its last commit lacks, as a unified diff."""

import os
from collections.abc import Iterator

from omni_daemon.workspace.checkout import Checkout
from omni_daemon.workspace.git import Word, fields

_MOST_BYTES = 4 << 20
_MOST_READ = 200
"""Each untracked file takes a run of git, so any further ones are only named."""


def uncommitted_patch(checkout: Checkout) -> str:
    """Covers staged, unstaged and untracked files. It writes nothing to the repository."""
    patch = bytearray()
    for piece in _pieces(checkout):
        patch += piece
        if len(patch) > _MOST_BYTES:
            patch[_MOST_BYTES:] = b"\n[The rest of the diff is left out.]\n"
            break
    return patch.decode(errors="replace")


def _pieces(checkout: Checkout) -> Iterator[bytes]:
    git = checkout.git

    def diff(*words: Word, accept: tuple[int, ...] = (0,)) -> bytes:
        # Leaving early ends git with SIGPIPE.
        with git.open("-c", "core.quotePath=false", *words, accept=(*accept, -13)) as (_, output):
            return output.read(_MOST_BYTES + 1)

    head = git.run("rev-parse", "--quiet", "--verify", "HEAD", accept=(0, 1))
    base = head or git.run("hash-object", "-t", "tree", "--stdin")
    yield diff("diff-index", "-p", "-M", base.strip(), "--")
    untracked = fields(git.run("ls-files", "-z", "--others", "--exclude-standard"))
    plainly = ("diff", "--no-index", "--no-color", "--no-ext-diff", "--no-textconv", "--")
    for number, path in enumerate(path for path in untracked if path not in checkout.logins):
        is_read = number < _MOST_READ and not path.endswith(b"/")
        name = b"./-" if path == b"-" else path
        # Git ends with 1 after a difference, and with 128 if it cannot read the file.
        patch = diff(*plainly, os.devnull, name, accept=(0, 1, 128)) if is_read else b""
        yield patch or b"Untracked: %s\n" % path
