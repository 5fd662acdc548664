import threading

import trio

from omni_daemon.runtime import indexer
from tests.support.in_process import eventually


async def test_indexing_waits_while_a_request_uses_the_store(run, nursery, monkeypatch):
    is_over, batches = threading.Event(), []
    monkeypatch.setattr(indexer, "_DELAY_SECONDS", 0)
    monkeypatch.setattr(indexer, "_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(
        indexer.search_index, "catch_up", lambda db, first: batches.append(is_over.is_set())
    )
    nursery.start_soon(run.daemon.database.read, lambda db: is_over.wait())
    await trio.testing.wait_all_tasks_blocked()
    run.daemon.indexer.catch_up_soon()
    await trio.sleep(0.05)
    is_over.set()
    await eventually(lambda: batches)
    assert all(batches)
