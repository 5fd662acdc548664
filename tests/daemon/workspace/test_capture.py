import os
import shutil

import pytest
import trio

from omni_daemon.workspace import capture, scan
from omni_daemon.workspace.checkout import find_checkout
from omni_daemon.workspace.workspaces import Workspaces
from omni_protocol.errors import OmniError
from omni_protocol.limits import MIB


def test_finds_the_checkout_from_a_subfolder_and_a_linked_worktree(bench, tmp_path):
    main = find_checkout(str(bench.repo.root / "src"), {})
    assert main.root == str(bench.repo.root)
    bench.repo.git("worktree", "add", "--detach", str(tmp_path / "linked"))
    linked = find_checkout(str(tmp_path / "linked"), {})
    assert (linked.root, linked.repository) == (str(tmp_path / "linked"), main.repository)
    (tmp_path / "plain/.git").mkdir(parents=True)
    assert find_checkout(str(tmp_path / "plain"), {}) is None


async def test_the_repository_is_never_written_and_its_hooks_never_run(bench, tmp_path):
    repo = bench.repo
    repo.write({"a.txt": "stashed"})
    repo.git("stash")
    repo.write({"a.txt": "staged", ".gitattributes": "* filter=spy\n"})
    repo.git("add", "a.txt")
    spy = tmp_path / "spy"
    spy.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    spy.chmod(0o755)
    (repo.root / ".git/hooks").mkdir()
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        shutil.copy(spy, repo.root / ".git/hooks" / hook)
    for key in ("core.fsmonitor", "filter.spy.clean", "filter.spy.smudge"):
        repo.git("config", key, str(spy))
    repo.env |= {"GIT_DIR": str(tmp_path / "stray"), "GIT_INDEX_FILE": str(tmp_path / "stray")}
    before = repo.git_files()

    start = await bench.snap()
    end = await bench.snap({"a.txt": "changed", "new": "new"})
    await bench.apply((end, start))
    assert repo.git_files() == before
    worktree, _ = await bench.worktree(end)
    await bench.spaces.remove_worktree(worktree)
    assert repo.git_files() == before
    assert not (tmp_path / "ran").exists()


async def test_every_kind_of_ignore_rule_holds_but_not_for_tracked_files(bench):
    repo = bench.repo
    repo.at(repo.home).write({".config/git/ignore": "*.global\n"})
    repo.write({".git/info/exclude": "*.local\n"})
    start = await bench.snap()
    repo.write(dict.fromkeys(["x.log", "x.global", "x.local", "kept.log", "plain"], "x"))
    repo.git("add", "--force", "kept.log")
    assert await bench.changes(start, await bench.snap()) == {"kept.log": "added", "plain": "added"}


async def test_oversized_untracked_files_are_left_out_and_named(bench, monkeypatch):
    monkeypatch.setattr(scan, "UNTRACKED_FILE_BYTES", 100)
    start = await bench.snap()
    bench.repo.write({"big": "x" * 101, "small": "x" * 100, "a.txt": "x" * 500})
    end = await bench.spaces.snapshot(bench.checkout())
    assert end.left_out == ["big"]
    assert await bench.changes(start, end.id) == {"a.txt": "modified", "small": "added"}


@pytest.mark.parametrize(
    ("module", "limit"), [(scan, "SNAPSHOT_FILES"), (capture, "SNAPSHOT_BYTES")]
)
async def test_a_repository_past_the_limits_is_refused(bench, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(OmniError) as raised:
        await bench.snap()
    assert raised.value.problem.kind == "too_large"


async def test_an_unchanged_checkout_keeps_its_snapshot_even_across_a_restart(bench):
    first = await bench.snap()
    bench.spaces = Workspaces(str(bench.data))
    assert await bench.snap() == first
    assert await bench.snap({"src/b.py": "b\n"}) == first


async def test_quick_edits_that_keep_size_and_time_are_seen(bench):
    file = bench.repo.root / "src/b.py"
    previous = await bench.snap()
    for digit in range(8):
        file.write_text(f"{digit}\n")
        os.utime(file, ns=(0, 0))
        current = await bench.snap()
        assert f"+{digit}\n" in await bench.spaces.patch(previous, current)
        previous = current


async def test_a_change_of_permissions_alone_is_a_change(bench):
    start = await bench.snap()
    (bench.repo.root / "a.txt").chmod(0o600)
    assert await bench.changes(start, await bench.snap()) == {"a.txt": "modified"}


async def test_omnis_own_data_inside_the_checkout_is_no_part_of_it(bench):
    bench.spaces = Workspaces(str(bench.repo.root / "omni-data"))
    start = await bench.snap()
    await bench.worktree(start)
    assert await bench.changes(start, await bench.snap({"new": ""})) == {"new": "added"}


async def test_a_folder_that_became_a_symlink_is_not_followed(bench, tmp_path):
    start = await bench.snap()
    (bench.repo.root / "src").rename(tmp_path / "outside")
    (bench.repo.root / "src").symlink_to(tmp_path / "outside")
    assert await bench.changes(start, await bench.snap()) == {"src": "added", "src/b.py": "deleted"}


async def test_snapshots_asked_for_at_once_agree(bench):
    taken = []

    async def take():
        taken.append(await bench.snap())

    async with trio.open_nursery() as nursery:
        for _ in range(5):
            nursery.start_soon(take)
    assert len(taken) == 5 and len(set(taken)) == 1


async def test_the_patch_does_not_show_a_file_that_only_stopped_being_ignored(bench):
    start = await bench.snap({".env": "KEY=1\n"})
    end = await bench.snap({".gitignore": "", "src/b.py": "c\n"})
    patch = await bench.spaces.patch(start, end)
    assert "--- a/src/b.py\n+++ b/src/b.py\n@@ -1 +1 @@\n-b\n+c\n" in patch
    assert "KEY" not in patch


@pytest.mark.parametrize("size", [100, 3 * MIB])
async def test_a_file_that_shrinks_while_it_is_read_does_not_cost_the_snapshot(
    bench, monkeypatch, size
):
    bench.repo.write({"rotated": "x" * size})
    file, fstat = bench.repo.root / "rotated", os.fstat

    def rotate_after_measuring(descriptor):
        status = fstat(descriptor)
        if status.st_size == size:
            os.truncate(file, size // 2)
        return status

    monkeypatch.setattr(os, "fstat", rotate_after_measuring)
    _, copy = await bench.worktree(await bench.snap())
    assert copy.read("rotated") == "x" * (size // 2)
