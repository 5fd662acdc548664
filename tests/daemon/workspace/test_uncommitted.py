"""Applying an attempt to a checkout that had uncommitted work when it began."""

from pathlib import Path

import pytest


async def apply_after(bench, command):
    worktree, attempt = await bench.worktree(await bench.snap())
    attempt.sh(command)
    changes = await bench.spaces.attempt(worktree, await bench.snap(repo=attempt), attempt.env)
    return await bench.apply(attempt=changes)


async def test_my_lines_stay_in_a_file_that_was_reverted_and_then_edited(bench):
    bench.repo.sh("sed -i 's/line 1$/mine/' a.txt")
    expected = bench.repo.read("a.txt") + "agent\n"
    outcome = await apply_after(bench, "git checkout a.txt; echo agent >> a.txt")
    assert bench.repo.read("a.txt") == expected and outcome.spared == ["a.txt"]


async def test_my_version_is_copied_when_the_attempt_rewrote_my_lines(bench):
    bench.repo.write({"src/b.py": "mine\n", "notes": "mine\n"})
    outcome = await apply_after(bench, "echo agent | tee src/b.py notes")
    for name in ("src/b.py", "notes"):
        assert bench.repo.read(name) == "agent\n"
        assert Path(outcome.copies, name).read_text() == "mine\n"


async def test_work_that_the_attempt_builds_on_or_renames_needs_no_care(bench):
    bench.repo.write({"src/b.py": "b\nmine\n", "notes": "notes\n"})
    outcome = await apply_after(bench, "echo agent >> src/b.py; mv notes NOTES; rm a.txt")
    assert (outcome.spared, outcome.copied) == ([], [])
    assert bench.repo.files().keys() == {".gitignore", "NOTES", "src/b.py"}
    assert bench.repo.read("src/b.py") == "b\nmine\nagent\n"


async def test_a_mode_that_the_attempt_reset_stays(bench):
    (bench.repo.root / "a.txt").chmod(0o755)
    assert (await apply_after(bench, "git checkout .")).changes == []


async def test_work_that_i_have_committed_since_is_not_reverted(bench):
    worktree, attempt = await bench.worktree(await bench.snap({"a.txt": "mine", "notes": "mine"}))
    attempt.sh("git checkout . && git clean -fd")
    bench.repo.commit()
    changes = await bench.spaces.attempt(worktree, await bench.snap(repo=attempt), attempt.env)
    assert (await bench.apply(attempt=changes)).changes == []


async def test_a_committed_file_of_a_submodule_can_be_deleted(bench):
    bench.repo.add_submodule("lib", {"old.c": "old", "lib.c": "lib"})
    await apply_after(bench, "rm lib/old.c")
    assert "lib/old.c" not in bench.repo.files()


@pytest.mark.parametrize("mine", ["5,8d", "2{h;d};3G", "3p"])
async def test_my_deleted_moved_and_repeated_lines_survive_a_revert(bench, mine):
    bench.repo.sh(f"sed -i '{mine}' a.txt")
    expected = bench.repo.read("a.txt") + "agent\n"
    outcome = await apply_after(bench, "git checkout a.txt; echo agent >> a.txt")
    assert bench.repo.read("a.txt") == expected and outcome.spared == ["a.txt"]


async def test_my_deletion_survives_when_the_attempt_repeats_only_my_other_edit(bench):
    bench.repo.sh("sed -i '1s/.*/mine/;6,9d' a.txt")
    outcome = await apply_after(bench, "git checkout a.txt; sed -i '1s/.*/mine/' a.txt")
    assert (outcome.changes, outcome.spared) == ([], ["a.txt"])


async def test_my_version_is_copied_when_the_attempt_edits_lines_that_i_deleted(bench):
    bench.repo.sh("sed -i 5,8d a.txt")
    mine = bench.repo.read("a.txt")
    outcome = await apply_after(bench, "git checkout a.txt; sed -i '6s/.*/agent/' a.txt")
    assert Path(outcome.copies, "a.txt").read_text() == mine


async def test_a_new_empty_file_is_not_taken_for_a_rename_of_mine(bench):
    bench.repo.write({"pkg/__init__.py": ""})
    await apply_after(bench, "git clean -fd; touch unrelated")
    assert {"pkg/__init__.py", "unrelated"} <= bench.repo.files().keys()


async def test_a_file_that_i_deleted_is_named_when_it_comes_back_changed(bench):
    bench.repo.write({"a.txt": None})
    outcome = await apply_after(bench, "git checkout .; echo agent >> a.txt")
    assert outcome.revived == ["a.txt"]
