import apsw
import pytest

from omni_daemon.store import schema, sessions
from omni_daemon.store.writer import Transaction
from omni_protocol.views import Session


@pytest.fixture
def db():
    connection = apsw.Connection(":memory:")
    connection.pragma("foreign_keys", True)
    connection.execute("".join(schema.MIGRATIONS))
    return connection


@pytest.fixture
def create(db):
    """Stores a new session, and returns its writer."""

    def create(*, name=None, cwd="/project", **state):
        session = Session(id="", engine="demo", cwd=cwd, name=name)
        writer = Transaction(db).create(session, system=None, actor="test")
        for field, value in state.items():
            setattr(writer.record, field, value)
        sessions.save(db, writer.record)
        return writer

    return create


@pytest.fixture
def writer(create):
    return create()
