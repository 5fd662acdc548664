import os
import random
import shutil
import signal
import subprocess
import sys

import pytest

from omni_daemon.workspace import scan
from omni_daemon.workspace.workspaces import Workspaces
from omni_protocol.errors import OmniError


def replaced(repo, old, new):
    return {"a.txt": repo.read("a.txt").replace(old, new)}


async def test_bytes_modes_symlinks_and_odd_names_come_back_exactly(bench):
    repo = bench.repo
    repo.write(
        {
            ".gitattributes": "* text=auto eol=lf ident\n*.u16 working-tree-encoding=UTF-16\n",
            "crlf.txt": b"one\r\ntwo $Id$\r\n",
            "text.u16": "wide".encode("utf-16"),
            "binary": bytes(range(256)) * 5000,
            'odd "name"\\\n\t*': "odd",
            os.fsdecode(b"latin-\xe9"): "not UTF-8",
            "-rf": "",
            "run.sh": "#!/bin/sh\n",
            "private/key": "key",
        }
    )
    for name, mode in {"run.sh": 0o755, "private/key": 0o400, "private": 0o700}.items():
        (repo.root / name).chmod(mode)
    (repo.root / "link").symlink_to("src")
    (repo.root / "dangling").symlink_to("/nowhere")
    before, start = repo.files(), await bench.snap()
    source_mode = (repo.root / "src").stat().st_mode
    for name in before:
        (repo.root / name).unlink()
    for folder in ("private", "src"):
        (repo.root / folder).rmdir()
    end = await bench.snap()

    umask = os.umask(0o077)
    try:
        await bench.apply((end, start))
        _, copy = await bench.worktree(start)
    finally:
        os.umask(umask)
    for place in (repo, copy):
        assert place.files() == before
        assert (place.root / "private").stat().st_mode & 0o777 == 0o700
        assert (place.root / "src").stat().st_mode == source_mode


async def test_the_users_later_edits_are_kept_both_ways(bench):
    repo = bench.repo
    start = await bench.snap()
    end = await bench.snap(replaced(repo, "line 1\n", "agent\n") | {"new/c": "c", "src/b.py": None})
    repo.write(replaced(repo, "line 9\n", "user\n") | {"mine": "mine"})
    (repo.root / "a.txt").chmod(0o600)
    before = repo.files()

    preview = await bench.spaces.preview(bench.checkout(), [(end, start)])
    assert repo.files() == before
    assert await bench.apply((end, start)) == preview
    assert [(change.path, change.kind) for change in preview.changes] == [
        ("a.txt", "modified"),
        ("new/c", "deleted"),
        ("src/b.py", "added"),
    ]
    assert "line 1\n" in repo.read("a.txt") and "user\n" in repo.read("a.txt")
    assert not (repo.root / "new").exists()
    await bench.apply((start, end))
    assert repo.files() == before


async def test_several_turns_go_back_around_what_the_user_did_between_them(bench):
    repo = bench.repo
    expected = repo.read("a.txt").replace("line 5\n", "user\n")
    first = await bench.snap(), await bench.snap(replaced(repo, "line 1\n", "one\n"))
    repo.write(replaced(repo, "line 5\n", "user\n"))
    second = await bench.snap(), await bench.snap(replaced(repo, "one\n", "two\n"))
    await bench.apply(second[::-1], first[::-1])
    assert repo.read("a.txt") == expected


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"src/b.py": "agent\n"}, {"src/b.py": "user\n"}),
        ({"src/b.py": None}, {"src/b.py": "user\n"}),
        ({"src/b.py": "agent\n"}, {"src/b.py": None}),
        ({"src/b.py": b"\0agent"}, {"src/b.py": b"\0user"}),
        ({"new": "agent"}, {"new": "user"}),
        ({"new": "agent"}, {"new/x.log": "ignored"}),
        ({"new/file": "agent"}, {"new": "user"}),
        ({".env": "agent", ".gitignore": ""}, {".env": "ignored"}),
    ],
)
async def test_a_conflict_names_the_file_and_changes_nothing(bench, theirs, ours):
    start = await bench.snap()
    _, attempt = await bench.worktree(start)
    end = await bench.snap(theirs | {"a.txt": "no conflict here"}, attempt)
    bench.repo.write(ours)
    before = bench.repo.files()
    assert (await bench.apply((start, end))).conflicts == [next(iter(theirs))]
    assert bench.repo.files() == before


async def test_nothing_is_written_through_a_symlink(bench, tmp_path):
    start = await bench.snap()
    end = await bench.snap({"out/file": "x"})
    (bench.repo.root / "out").rename(tmp_path / "outside")
    (bench.repo.root / "out").symlink_to(tmp_path / "outside")
    assert (await bench.apply((start, end))).conflicts == ["out/file"]
    await bench.apply((end, start))
    assert (tmp_path / "outside/file").exists()


async def test_a_file_and_a_folder_can_take_each_others_place(bench):
    repo = bench.repo
    before, start = repo.files(), await bench.snap()
    shutil.rmtree(repo.root / "src")
    end = await bench.snap({"src": "a file", "a.txt": None, "a.txt/deep/inner": "a folder"})
    after = repo.files()
    await bench.apply((end, start))
    assert repo.files() == before
    await bench.apply((start, end))
    assert repo.files() == after


async def test_files_that_a_snapshot_could_not_see_are_never_deleted(bench, monkeypatch):
    monkeypatch.setattr(scan, "UNTRACKED_FILE_BYTES", 100)
    repo = bench.repo
    repo.write({".git/info/exclude": "cache/\n"})
    mine = {".env": "key", "logs/old.log": "old", "cache/deep/x": "x", "big": "x" * 101}
    start = await bench.snap(mine)
    repo.write({".git/info/exclude": ""})
    end = await bench.snap({".gitignore": "", "big": "shrunk", "logs/new.py": "new"})
    outcome = await bench.apply((end, start))
    assert outcome.skipped == sorted(mine)
    assert {*mine} <= repo.files().keys() and "logs/new.py" not in repo.files()


async def test_the_folder_that_someone_works_in_stays(bench):
    start = await bench.snap()
    end = await bench.snap({"here/below/file": "x"})
    await bench.apply((end, start), stay=str(bench.repo.root / "here"))
    assert os.listdir(bench.repo.root / "here") == []


async def test_submodules_and_nested_repositories_go_back_too(bench):
    repo = bench.repo
    repo.add_submodule("lib", {"lib.c": "lib", ".gitignore": "*.o\n"})
    repo.at("nested").init().write({"draft": "never committed"})
    before, start = repo.files(), await bench.snap()
    end = await bench.snap({"lib/lib.c": "edit", "lib/new.c": "new", "nested/draft": None})
    repo.write({"lib/x.o": "built"})
    assert await bench.snap() != end
    await bench.apply((await bench.snap(), start))
    repo.write({"lib/x.o": None})
    assert repo.files() == before
    assert repo.at("lib").git("status", "--short") == ""


async def test_a_failure_while_recording_the_change_puts_the_files_back(bench):
    start = await bench.snap()
    end = await bench.snap({"a.txt": "new", "c": "c"})
    before = bench.repo.files()
    with pytest.raises(ZeroDivisionError):
        async with bench.spaces.applying(bench.checkout(), [(end, start)]):
            assert bench.repo.files() != before
            raise ZeroDivisionError
    assert bench.repo.files() == before


async def test_a_damaged_snapshot_is_an_error_that_changes_no_file(bench):
    await bench.snap()
    [first_pack] = bench.data.glob("snapshots/*/objects/pack/*.pack")
    start = await bench.snap({"c": "c", "src/c": "c", "x.log": "changes the record"})
    end = await bench.snap({"a.txt": "new", "added": "x"})
    first_pack.unlink()
    before = bench.repo.files()
    with pytest.raises(OmniError, match="damaged"):
        await bench.apply((end, start))
    assert bench.repo.files() == before


DIE_WHILE_RESTORING = """
import os, signal, sys, trio
from omni_daemon.workspace.checkout import find_checkout
from omni_daemon.workspace.workspaces import Workspaces

data, root, old, new, renames = sys.argv[1:]
left = int(renames)

def die():
    os.kill(os.getpid(), signal.SIGKILL)

def watch(event, arguments):
    global left
    if event == "os.rename" and os.fsdecode(arguments[1]).startswith(root):
        if not left:
            die()
        left -= 1

async def main():
    async with Workspaces(data).applying(find_checkout(root, os.environ), [(old, new)], "undo"):
        die()

sys.addaudithook(watch)
trio.run(main)
"""


async def die_while_undoing(bench, renames):
    repo = bench.repo
    start = await bench.snap({"z": "z"})
    end = await bench.snap(
        replaced(repo, "line 1\n", "agent\n") | {"new/c": "c", "src/b.py": None, "z": "agent"}
    )
    repo.write(replaced(repo, "line 9\n", "in no snapshot\n"))
    before = repo.files()
    words = [bench.data, repo.root, end, start, str(renames)]
    died = subprocess.run([sys.executable, "-c", DIE_WHILE_RESTORING, *words], env=repo.env)
    assert died.returncode == -signal.SIGKILL and repo.files() != before
    bench.spaces = Workspaces(str(bench.data))
    assert bench.spaces.unfinished() == ["undo"]
    return before


@pytest.mark.parametrize("renames", [0, 1, 2, 3])
async def test_a_restore_that_was_killed_is_taken_back(bench, renames):
    before = await die_while_undoing(bench, renames)
    await bench.spaces.recover()
    assert bench.repo.files() == before
    assert bench.spaces.unfinished() == []


async def test_recovery_keeps_what_the_user_wrote_after_the_kill(bench):
    before = await die_while_undoing(bench, 2)
    bench.repo.write({"src/b.py": "written after the kill"})
    await bench.spaces.recover()
    assert bench.repo.read("src/b.py") == "written after the kill"
    bench.repo.write({"src/b.py": None})
    assert bench.repo.files() == before


async def test_a_restore_that_was_recorded_before_the_kill_stands(bench):
    await die_while_undoing(bench, 3)
    restored = bench.repo.files()
    await bench.spaces.recover(["undo"])
    assert bench.repo.files() == restored and bench.spaces.unfinished() == []


def scramble(root, dice):
    """Makes files, folders and symlinks out of a few names, so that they often replace another."""
    for _ in range(6):
        *folders, name = dice.choices("xyz", k=dice.randint(1, 3))
        place = root
        for folder in folders:
            place /= folder
            if place.is_symlink() or place.is_file():
                place.unlink()
            place.mkdir(exist_ok=True)
        place /= name
        if place.is_dir() and not place.is_symlink():
            shutil.rmtree(place)
        place.unlink(missing_ok=True)
        if (kind := dice.random()) < 0.2:
            place.symlink_to(dice.choice(["x", "..", "../y"]))
        elif kind < 0.8:
            place.write_text(dice.choice("12"))
            place.chmod(dice.choice([0o644, 0o664, 0o600, 0o755]))


async def test_any_snapshot_can_be_reached_from_any_other(bare_bench):
    bench, dice = bare_bench, random.Random(7)
    states = []
    for _ in range(25):
        scramble(bench.repo.root, dice)
        now = await bench.snap()
        states.append((now, bench.repo.files()))
        target, files = dice.choice(states)
        assert (await bench.apply((now, target))).conflicts == []
        assert bench.repo.files() == files


async def test_a_log_that_keeps_growing_is_left_and_the_rest_is_restored(bench):
    start = await bench.snap({"log": "1\n"})
    end = await bench.snap({"log": "1\n2\n", "new": "new"})
    bench.repo.write({"log": "1\n2\n3\n"})
    outcome = await bench.apply((end, start))
    assert "new" not in bench.repo.files()
    assert (bench.repo.read("log"), outcome.growing) == ("1\n2\n3\n", ["log"])


async def test_a_file_that_the_turn_rewrote_and_i_appended_to_is_a_conflict(bench):
    start = await bench.snap({"log": "1\n"})
    end = await bench.snap({"log": "2\n"})
    bench.repo.write({"log": "2\n3\n"})
    assert (await bench.apply((end, start))).conflicts == ["log"]


async def test_a_rewritten_cache_is_no_reason_to_copy_anything(bench):
    start = await bench.snap({".gitignore": "__pycache__\n", "__pycache__/a.pyc": "old"})
    end = await bench.snap({"__pycache__/a.pyc": "new", "new": "new"})
    assert (await bench.apply((end, start))).copied == []


@pytest.mark.parametrize("now", ["1\n2\n3\n", "restarted\n"])
async def test_a_log_that_a_job_wrote_between_calls_does_not_block_the_rest(bench, now):
    start = await bench.snap({".gitignore": ""})
    launched = await bench.snap({"dev.log": "1\n"})
    between = await bench.snap({"dev.log": "1\n2\n"})
    end = await bench.snap({"dev.log": "1\n2\n3\n", "new": "new"})
    bench.repo.write({"dev.log": now})
    outcome = await bench.apply((end, between), (launched, start))
    assert (outcome.conflicts, outcome.growing) == ([], ["dev.log"])
    assert [change.path for change in outcome.changes] == ["new"]
