"""What keeps a worktree from being removed."""

from pathlib import Path

import pytest

GIT = "git -c user.name=Agent -c user.email=agent@example.com -c protocol.file.allow=always"
COMMIT = f"{GIT} commit -q --allow-empty -m work"


async def left_after(bench, command):
    worktree, attempt = await bench.worktree(await bench.snap())
    attempt.sh(command)
    names = (await bench.spaces.remove_if_safe(worktree, attempt.env)).names
    assert attempt.root.exists() == bool(names)
    return names


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("echo x > x.log", "x.log"),
        (COMMIT, "commit "),
        (f"{COMMIT}; git checkout -q --detach HEAD~", "commit "),
        (f"{COMMIT}; git checkout -qb gone; git checkout -q HEAD~; git branch -D gone", "commit "),
        (f"git update-ref refs/worktree/x $({GIT} commit-tree -m x HEAD^{{tree}})", "commit "),
        ("echo x > x; git add x; rm x", "the staged x"),
        (f"git init -q inner; cd inner; {COMMIT}", "the commits in inner"),
        (f"cd src; git init -q; {COMMIT}", "the commits in src"),
        ("git worktree add -q --detach inner", "the worktree inner"),
        ("mkdir -p odd/.git; echo x > odd/.git/notes", "odd/.git"),
    ],
)
async def test_what_is_nowhere_else_keeps_it(bench, command, name):
    [left] = await left_after(bench, command)
    assert left.startswith(name)


@pytest.mark.parametrize(
    "command",
    [
        "mkdir empty; mkfifo pipe",
        f"git checkout -qb held; {COMMIT}",
        f"{COMMIT}; git tag held",
        f"echo x > a.txt; {GIT} stash -q",
    ],
)
async def test_what_the_repository_holds_does_not(bench, command):
    assert await left_after(bench, command) == []


@pytest.mark.parametrize("afterwards", ["true", "git submodule -q deinit -f lib"])
async def test_a_commit_in_a_submodule_keeps_it(bench, afterwards):
    bench.repo.add_submodule("lib", {"lib.c": "lib"})
    bench.repo.git("submodule", "deinit", "lib")
    command = f"{GIT} submodule -q update --init; (cd lib; {COMMIT}); {afterwards}"
    assert "the commits in lib" in await left_after(bench, command)


async def test_a_worktree_in_an_ignored_folder_is_not_taken_for_plain_files(bench):
    left = await left_after(bench, "git worktree add -q --detach x.log/inner")
    assert "the worktree x.log/inner" in left


async def test_the_stash_of_an_unfinished_rebase_keeps_it(bench):
    edit = "-c sequence.editor='sed -i 1s/pick/edit/'"
    command = f"echo x > a.txt; {GIT} {edit} rebase -q -i --autostash --root"
    left = await left_after(bench, command)
    assert "+x\n" in bench.repo.git("show", *(name.split()[1] for name in left))


async def test_a_commit_keeps_the_worktree_of_a_repository_that_has_none(bare_bench):
    [left] = await left_after(bare_bench, COMMIT)
    assert left.startswith("commit ")


async def test_a_file_that_only_the_origin_ignores_keeps_it(bench):
    bench.repo.write({".env": "mine"})
    assert ".env" in await left_after(bench, ": > .gitignore; echo theirs > .env")


async def kept_after(bench, command):
    """Removes a worktree that inherited uncommitted work, after a command in the checkout."""
    bench.repo.sh("echo mine > notes; echo mine >> a.txt")
    worktree, attempt = await bench.worktree(await bench.snap())
    bench.repo.sh(command)
    await bench.spaces.remove_if_safe(worktree, attempt.env)
    assert not attempt.root.exists()
    return {file.name: file.read_text() for file in Path(bench.spaces.kept).glob("*/*")}


async def test_inherited_work_that_the_checkout_has_lost_is_moved_to_kept(bench):
    kept = await kept_after(bench, "git checkout .; git clean -fd")
    assert kept == {"notes": "mine\n", "a.txt": bench.repo.read("a.txt") + "mine\n"}


@pytest.mark.parametrize(
    "command",
    [
        "echo more | tee -a notes a.txt",
        f"{GIT} stash -u",
        f"git add .; {COMMIT}; git rm -q notes a.txt; {COMMIT}",
    ],
)
async def test_inherited_work_that_the_checkout_or_a_commit_has_needs_no_copy(bench, command):
    assert await kept_after(bench, command) == {}
