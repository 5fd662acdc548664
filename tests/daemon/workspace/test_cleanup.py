import random
import subprocess
import time

import pytest
import trio

from omni_daemon.workspace import cleanup
from omni_daemon.workspace.git import Git
from omni_protocol.errors import OmniError
from omni_protocol.limits import MIB

SECRET = b"sk-0123456789"


def stored_bytes(bench):
    """Every object of the archive, reachable or not, and every file in it."""
    [archive] = bench.data.glob("snapshots/*")
    words = ["git", f"--git-dir={archive}", "cat-file", "--batch", "--batch-all-objects"]
    objects = subprocess.run(words, env=bench.repo.env, capture_output=True, check=True).stdout
    return objects + b"".join(file.read_bytes() for file in archive.rglob("*") if file.is_file())


async def test_erasing_drops_the_snapshots_that_hold_a_secret_and_no_others(bench):
    before, clean = bench.repo.files(), await bench.snap()
    across_chunks = await bench.snap({"key": b"x" * (MIB - 5) + SECRET})
    inherited = await bench.snap({"a.txt": "other"})
    in_a_name = await bench.snap({"key": None, SECRET.decode(): ""})
    later = await bench.snap({SECRET.decode(): None})
    holders = [across_chunks, inherited, in_a_name]
    assert await bench.spaces.holding(SECRET) == holders
    assert SECRET in stored_bytes(bench)

    assert await bench.spaces.holding(SECRET, erase=True) == holders
    assert SECRET not in stored_bytes(bench)
    with pytest.raises(OmniError, match="is gone"):
        await bench.apply((later, inherited))
    await bench.apply((later, clean))
    assert bench.repo.files() == before


async def test_erasing_reaches_the_copy_that_a_preview_made(bench):
    start = await bench.snap()
    end = await bench.snap({"a.txt": "agent"})
    bench.repo.write({"a.txt": SECRET})
    await bench.spaces.preview(bench.checkout(), [(end, start)])
    assert SECRET in stored_bytes(bench)
    assert await bench.spaces.holding(SECRET, erase=True) == []
    assert SECRET not in stored_bytes(bench)


async def test_snapshots_go_on_after_all_were_dropped(bench):
    await bench.snap()
    await bench.spaces.reclaim([], time.time_ns())
    assert list(bench.data.glob("snapshots/*")) == []
    _, copy = await bench.worktree(await bench.snap())
    assert copy.files() == bench.repo.files()


async def test_unwanted_and_expired_snapshots_go_but_a_worktrees_base_stays(bench, monkeypatch):
    base, unwanted, wanted = [await bench.snap({"a.txt": text}) for text in "abc"]
    await bench.worktree(base)
    listed_at = time.time_ns()
    newer = await bench.snap({"a.txt": "d"})
    await bench.spaces.reclaim([wanted], listed_at)
    assert [*map(bench.spaces.has, (base, unwanted, wanted, newer))] == [True, False, True, True]
    monkeypatch.setattr(cleanup, "KEEP_DAYS", 0)
    await bench.spaces.reclaim([wanted], listed_at)
    assert [*map(bench.spaces.has, (base, wanted))] == [True, False]


async def test_the_oldest_snapshots_go_until_the_archive_fits(bench, monkeypatch):
    monkeypatch.setattr(cleanup, "ARCHIVE_BYTES", 250_000)
    taken = [await bench.snap({"noise": random.Random(n).randbytes(100_000)}) for n in range(5)]
    assert await bench.spaces.is_untidy(bench.checkout())
    await bench.spaces.reclaim(taken, time.time_ns())
    assert [*map(bench.spaces.has, taken)] == [False, False, False, True, True]
    assert not await bench.spaces.is_untidy(bench.checkout())


async def test_what_an_undo_took_away_outlives_its_snapshots(bench, monkeypatch):
    start = await bench.snap()
    end = await bench.snap({"notes": "typed during the turn"})
    await bench.apply((end, start))
    monkeypatch.setattr(cleanup, "KEEP_DAYS", 0)
    await bench.spaces.reclaim([start, end], time.time_ns(), {(end, start): str(bench.repo.root)})
    [copy] = bench.spaces.kept.glob("*/*")
    assert (copy.name, copy.read_text()) == ("notes", "typed during the turn")
    assert not bench.spaces.has(end)


async def test_a_clean_up_that_gave_way_is_finished_by_the_next(bench, monkeypatch):
    await bench.snap({"key": SECRET})
    wanted = await bench.snap({"key": None})
    began, run = trio.Event(), Git.run_until_cancelled

    def stall(git, *words):
        trio.from_thread.run_sync(began.set)
        run(git, "-c", "alias.stall=!sleep 600", "stall")

    async def interrupt():
        await began.wait()
        await bench.snap()

    with monkeypatch.context() as patch:
        patch.setattr(Git, "run_until_cancelled", stall)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(interrupt)
            assert not await bench.spaces.reclaim([wanted], time.time_ns())
    assert await bench.spaces.reclaim([wanted], time.time_ns())
    assert SECRET not in stored_bytes(bench)
