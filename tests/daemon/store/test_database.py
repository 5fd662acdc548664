import apsw
import pytest

from omni_daemon.store import schema
from omni_daemon.store.database import Database
from omni_protocol.errors import OmniError


@pytest.fixture
def path(tmp_path):
    Database(str(tmp_path / "omni.db")).close()
    return tmp_path / "omni.db"


def assert_refused_untouched(path, reason):
    before = path.read_bytes()
    with pytest.raises(OmniError, match=reason):
        Database(str(path))
    assert path.read_bytes() == before


def test_a_newer_store_is_refused_untouched(path):
    db = apsw.Connection(str(path))
    db.pragma("user_version", len(schema.MIGRATIONS) + 1)
    db.close()
    assert_refused_untouched(path, "newer omni")


def test_a_damaged_or_foreign_file_is_refused_untouched(tmp_path):
    (tmp_path / "noise").write_bytes(b"noise" * 1000)
    assert_refused_untouched(tmp_path / "noise", "damaged")
    apsw.Connection(str(tmp_path / "other")).execute("CREATE TABLE theirs (x)")
    assert_refused_untouched(tmp_path / "other", "not an omni store")


def test_a_migration_takes_a_backup_and_happens_whole_or_not_at_all(path, monkeypatch):
    released = list(schema.MIGRATIONS)
    monkeypatch.setattr(
        schema, "MIGRATIONS", [*released, "CREATE TABLE added (x); SELECT nonsense"]
    )
    with pytest.raises(apsw.SQLError):
        Database(str(path))

    monkeypatch.setattr(schema, "MIGRATIONS", [*released, "CREATE TABLE added (x)"])
    assert Database(str(path)).reader.pragma("user_version") == len(released) + 1
    backup = apsw.Connection(f"{path}.format-{len(released)}.backup")
    assert backup.pragma("user_version") == len(released) and backup.table_exists(None, "nodes")
