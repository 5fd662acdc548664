import json
import shutil
from contextlib import closing

import apsw
import msgspec
import pytest

from omni_daemon.features.search.finder import Finder
from omni_daemon.store import chain, search_index
from omni_daemon.store.database import Database
from omni_protocol.messages import Opaque
from omni_protocol.requests.search import Search
from tests.stores import FOLDER

_IMPORTED = "SELECT head FROM sessions WHERE name = 'imported'"


@pytest.fixture
def upgraded(tmp_path, monkeypatch):
    """A store of format 1, with its index, in which a reply held its prompt's `@file`."""
    path = str(shutil.copy(FOLDER / "format-1.db", tmp_path / "omni.db"))
    _, reply, *_ = json.loads((FOLDER / "export-1.json").read_text())["entries"]
    (mention,) = (part for part in reply["parts"] if "MENTIONED" in json.dumps(part))
    with closing(apsw.Connection(path)) as db, monkeypatch.context() as patch:
        first, second = (chain.at_index(db, db.execute(_IMPORTED).get, n).entry for n in (0, 1))
        entry = msgspec.to_builtins(chain.get_entry(db, second))
        entry["parts"] = [mention | {"about": chain.get_entry(db, first).id}, *entry["parts"]]
        db.execute("UPDATE entries SET body = ? WHERE id = ?", (msgspec.json.encode(entry), second))
        patch.setattr(search_index, "_LEAST_BATCH_BYTES", 0)
        assert search_index.catch_up(db, 0) == 0
    with closing(apsw.Connection(str(tmp_path / "index/0.db"))) as shard:
        shard.pragma("user_version", 0)
    with closing(Database(path)) as database:
        yield database.reader


def test_the_file_moves_from_the_reply_to_its_prompt(upgraded):
    prompt, reply, *_ = chain.entries_from(upgraded, upgraded.execute(_IMPORTED).get, 0)
    assert "MENTIONED" in prompt.entry.parts[0].text
    assert prompt.entry.parts[0].expansion.record["type"] == "attachment"
    assert not any(isinstance(part, Opaque) and part.about for part in reply.entry.parts)


def test_the_plan_counts_it(upgraded):
    row = chain.outline(upgraded, upgraded.execute(_IMPORTED).get)[0]
    assert row.tokens > len(chain.get_message(upgraded, row.key).own_text) / 4 + 5


def test_search_finds_it_despite_the_old_index(upgraded):
    assert [hit.index for hit in Finder(upgraded, Search(query="MENTIONED")).hits(9)] == [0]
