"""The snapshots of the first release, which has only those at a turn's start and end.

snapshots-1.tar.gz has the store and the archive that it left after two turns in the session `old`:
`RUN echo first >> a.txt`, and then, after an edit by hand,
`RUN echo second >> a.txt THEN RUN touch b.txt`.
"""

import hashlib
import re
import tarfile
import time
from contextlib import closing

import apsw
import pytest

from omni_protocol.requests.blame import Blame
from omni_protocol.requests.undo import Undo
from tests.stores import FOLDER
from tests.support.repository import Repository


@pytest.fixture
def repo(omni):
    """Unpacks both for this project, with times so recent that no snapshot expires."""
    repo = Repository(omni.project, omni.sealed.home).init({"a.txt": "mine\n"})
    repo.write({"a.txt": "also mine\nmine\nfirst\nsecond\n", "b.txt": ""})
    with tarfile.open(FOLDER / "snapshots-1.tar.gz") as packed:
        packed.extractall(omni.home, filter="data")
    name = hashlib.sha256(bytes(repo.root / ".git")).hexdigest()[:16]
    (omni.home / "snapshots").mkdir()
    archive = (omni.home / "archive").rename(omni.home / "snapshots" / name)
    refs = sorted(archive.glob("refs/snapshots/*"))
    moved = {ref.name: f"{name}-{time.time_ns() + at}" for at, ref in enumerate(refs)}
    for ref in refs:
        ref.rename(ref.with_name(moved[ref.name]))

    def here(stored):
        text = re.sub(r"/example_*/project", str(repo.root), stored.decode())
        return re.sub("|".join(moved), lambda found: moved[found[0]], text).encode()

    with closing(apsw.Connection(str(omni.home / "omni.db"))) as db:
        db.create_scalar_function("here", here)
        db.execute("UPDATE file_effects SET body = here(body)")
        db.execute("UPDATE sessions SET record = here(record), cwd = ?", [str(repo.root)])
    return repo


def test_a_released_stores_turns_are_blamed_and_undone(omni, repo):
    daemon = omni.connect()
    lines = daemon.call(Blame(file="a.txt"))
    assert [line.index for line in lines] == [None, None, 0, 4]
    assert lines[2].prompt == "RUN echo first >> a.txt"

    report = daemon.call(Undo(session="old", to=0, files=True)).files
    assert report.notices[0].startswith("Uncertain") and report.notices[0].endswith("a.txt, b.txt")
    assert repo.read("a.txt") == "also mine\nmine\n"
    assert not (repo.root / "b.txt").exists()
