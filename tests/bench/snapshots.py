"""What snapshots cost a turn and a tool call."""

import random
import statistics
import tempfile
import time
from pathlib import Path

import trio

from omni_daemon.workspace.checkout import find_checkout
from omni_daemon.workspace.workspaces import Workspaces
from tests.support.repository import Repository

SIZES = (200, 20_000)
TURNS = 15
CHANGED_FILES = 10
FILE_BYTES = 4000
WRITING_CALL = "before and after a call that writes a file"


async def timed(times, name, work):
    began = time.perf_counter()
    result = await work
    times.setdefault(name, []).append(time.perf_counter() - began)
    return result


async def measure(folder, size):
    dice, times = random.Random(size), {}

    def contents(numbers):
        return {f"d{n // 40}/f{n}.txt": dice.randbytes(FILE_BYTES // 2).hex() for n in numbers}

    repo = Repository(folder / "project", folder / "home").init(contents(range(size)))
    spaces, checkout = Workspaces(str(folder / "data")), find_checkout(str(repo.root), repo.env)

    async def end_turn(start):
        end = await spaces.snapshot(checkout)
        assert len(await spaces.changes(start.id, end.id)) == CHANGED_FILES
        return end

    async def writing_call(number):
        await spaces.snapshot(checkout)
        repo.write({f"new{number}.txt": "new"})
        await spaces.snapshot(checkout)

    async def undo(start, end):
        async with spaces.applying(checkout, [(end.id, start.id)]) as outcome:
            assert len(outcome.changes) == CHANGED_FILES

    await timed(times, "first snapshot", spaces.snapshot(checkout))
    for _ in range(TURNS):
        start = await timed(times, "start of a turn", spaces.snapshot(checkout))
        repo.write(contents(dice.sample(range(size), CHANGED_FILES)))
        # As a model's last words would, so that the files are no longer too new to be trusted.
        await trio.sleep(0.05)
        end = await timed(times, "end of a turn that changed 10 files", end_turn(start))
    for number in range(TURNS):
        await trio.sleep(0.05)
        await timed(times, WRITING_CALL, writing_call(number))
    await timed(times, "undoing those 10 files", undo(start, end))
    await timed(times, "new worktree", spaces.add_worktree(checkout, end.id))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def main():
    columns = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(trio.run(measure, Path(folder), size))
    print("\n### Snapshots\n\n| |", " | ".join(f"{size:,} files" for size in SIZES), "|")
    print("|---" * (len(SIZES) + 1) + "|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{each[name] * 1000:,.0f} ms" for each in columns), "|")
