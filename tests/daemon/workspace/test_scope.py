"""Which repository is the work in a directory."""

import pytest

from omni_daemon.workspace.checkout import find_checkout
from tests.support.repository import Repository


@pytest.mark.parametrize("root", ["users", "users/me", "users/me/.config"])
def test_a_repository_around_personal_files_is_not_the_work(tmp_path, root):
    around = Repository(tmp_path / root, tmp_path / "users/me").init({"tracked/file": "x"})
    assert find_checkout(str(around.root), around.env) is None
    assert find_checkout(str(around.root / "tracked"), around.env) is None


def test_a_home_behind_a_symlink_is_recognised(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "home")
    home = Repository(tmp_path / "home", tmp_path / "link").init()
    assert find_checkout(str(home.root), home.env) is None


def test_a_project_inside_a_repository_at_home_is_the_work(tmp_path):
    project = Repository(tmp_path, tmp_path).init().at("project").init({"src/a": "a"})
    assert find_checkout(str(project.root / "src"), project.env).root == str(project.root)


def test_a_new_folder_of_a_project_belongs_to_it(bench):
    bench.repo.write({"new/file": "x"})
    assert bench.checkout(bench.repo.at("new")).root == str(bench.repo.root)


def test_a_repository_that_hides_untracked_files_is_the_work_only_where_it_tracks_some(bench):
    bench.repo.git("config", "status.showUntrackedFiles", "no")
    bench.repo.write({"plain/file": "x"})
    assert bench.checkout(bench.repo.at("plain")) is None
    assert bench.checkout(bench.repo.at("src")).root == str(bench.repo.root)


async def test_a_nested_worktree_is_in_no_snapshot(bench):
    start = await bench.snap()
    bench.repo.git("worktree", "add", "--detach", "inner")
    assert await bench.changes(start, await bench.snap({"inner/new": "x"})) == {}


async def test_a_nested_worktree_that_an_older_snapshot_holds_is_not_touched(bench, monkeypatch):
    bench.repo.git("worktree", "add", "--detach", "inner")
    with monkeypatch.context() as patch:
        patch.setattr("omni_daemon.workspace.scan.is_linked_worktree", lambda root: False)
        start = await bench.snap()
        end = await bench.snap({"inner/new": "x", "inner/a.txt": "edit", "inner/src/b.py": None})
    before = bench.repo.files()
    outcome = await bench.apply((end, start))
    assert (outcome.conflicts, outcome.skipped) == ([], ["inner"]) and bench.repo.files() == before


@pytest.mark.parametrize("name", [".codex", ".claude", ".gemini", ".ssh", ".gnupg", ".aws"])
def test_a_repository_of_keys_or_logins_is_not_the_work(tmp_path, name):
    around = Repository(tmp_path / name, tmp_path).init({"config": "x"})
    assert find_checkout(str(around.root), around.env) is None


def test_another_dot_folder_at_home_is_the_work_only_where_it_tracks_files(tmp_path):
    around = Repository(tmp_path / ".tool", tmp_path).init({"src/a": "a"})
    around.write({"scratch/b": "b"})
    assert find_checkout(str(around.root / "scratch"), around.env) is None
    assert find_checkout(str(around.root / "src"), around.env).root == str(around.root)


async def test_an_engines_login_inside_a_project_is_in_no_snapshot(bench):
    env = {**bench.repo.env, "CODEX_HOME": str(bench.repo.root / "codex")}
    bench.repo.write({"codex/auth.json": "login-token", "locales/auth.json": "Sign in"})
    await bench.spaces.snapshot(find_checkout(str(bench.repo.root), env))
    assert await bench.spaces.holding(b"Sign in")
    assert not await bench.spaces.holding(b"login-token")
