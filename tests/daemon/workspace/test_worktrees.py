import os
import shutil

from msgspec.structs import replace

from omni_daemon.workspace import scan


async def only_in(bench, worktree):
    return (await bench.spaces.unsaved_work(worktree, bench.repo.env)).names


async def test_a_worktree_shows_uncommitted_work_as_uncommitted(bench):
    repo = bench.repo
    repo.write({"staged": "staged"})
    repo.git("add", "staged")
    start = await bench.snap({"a.txt": "unstaged", "untracked": "u", "src/b.py": None})
    before, head = repo.files(), repo.git("rev-parse", "HEAD")
    repo.write({"later": "later"})
    repo.commit()

    worktree, attempt = await bench.worktree(start)
    assert attempt.files() == before
    assert attempt.git("rev-parse", "HEAD") == head
    assert attempt.git("status", "--short") == " M a.txt\n D src/b.py\n?? staged\n?? untracked\n"
    assert bench.spaces.worktree(worktree.root + "/src") == worktree
    assert bench.spaces.worktree(str(repo.root)) is None


async def test_an_attempt_is_applied_and_then_holds_only_its_commits_and_ignored_files(bench):
    worktree, attempt = await bench.worktree(await bench.snap())
    assert await only_in(bench, worktree) == []
    attempt.write({"committed": "c"})
    attempt.commit()
    end = await bench.snap({"loose": "l", "x.log": "ignored"}, attempt)
    commit = f"commit {attempt.git('rev-parse', 'HEAD')[:12]}"
    assert await only_in(bench, worktree) == ["committed", "loose", "x.log", commit]

    await bench.apply((worktree.base, end))
    assert bench.repo.git("status", "--short") == "?? committed\n?? loose\n"
    worktree = replace(worktree, base=end)
    assert await only_in(bench, worktree) == ["x.log", commit]
    await bench.spaces.remove_worktree(worktree)
    assert not os.path.exists(worktree.root) and bench.spaces.worktrees() == []
    assert len(bench.repo.git("worktree", "list").splitlines()) == 1


async def test_an_oversized_file_counts_as_unapplied(bench, monkeypatch):
    monkeypatch.setattr(scan, "UNTRACKED_FILE_BYTES", 100)
    worktree, attempt = await bench.worktree(await bench.snap())
    attempt.write({"result": "x" * 101})
    assert await only_in(bench, worktree) == ["result"]


async def test_a_snapshot_outlives_its_commit(bench):
    repo = bench.repo
    before, start = repo.files(), await bench.snap()
    repo.write({"a.txt": "rewritten"})
    repo.git("commit", "--all", "--amend", "--message=Other")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "--prune=now")
    _, attempt = await bench.worktree(start)
    assert attempt.files() == before


async def test_a_repository_with_no_commits(bare_bench):
    bench = bare_bench
    empty = await bench.snap()
    worktree, attempt = await bench.worktree(empty)
    end = await bench.snap({"first": "first"}, attempt)
    assert attempt.git("status", "--short") == "?? first\n"
    assert "+first" in await bench.spaces.patch(empty, end)
    await bench.apply((empty, end))
    assert bench.repo.read("first") == "first"
    await bench.spaces.remove_worktree(worktree)
    assert not attempt.root.exists()


async def test_edits_inside_a_submodule_come_home(bench):
    repo = bench.repo
    repo.add_submodule("lib", {"lib.c": "lib", ".gitignore": "*.o\n"})
    repo.add_submodule("unfetched", {"x": "x"})
    repo.git("submodule", "deinit", "unfetched")
    start = await bench.snap({"lib/dirty.c": "dirty"})
    _, attempt = await bench.worktree(start)
    assert attempt.files() == repo.files()
    assert attempt.git("status", "--short") == ""
    end = await bench.snap({"lib/lib.c": "edit", "lib/new.c": "new", "lib/x.o": "o"}, attempt)
    await bench.apply((start, end))
    assert repo.at("lib").git("status", "--short") == " M lib.c\n?? dirty.c\n?? new.c\n"


async def test_a_worktree_can_be_removed_after_its_repository(bench):
    worktree, attempt = await bench.worktree(await bench.snap())
    shutil.rmtree(bench.repo.root)
    await bench.spaces.remove_worktree(worktree)
    assert not attempt.root.exists()
