import os

from omni_daemon.workspace.checkout import enclosing_checkout
from omni_daemon.workspace.git import Git
from omni_daemon.workspace.uncommitted import uncommitted_patch


def test_the_patch_has_staged_unstaged_and_untracked_files_and_changes_nothing(tmp_path):
    root, env = tmp_path / "project", {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    (root / "inner").mkdir(parents=True)
    git = Git.as_user(str(root), env)
    git.run("init")
    for name in ("staged", "edited", ".gitignore"):
        (root / name).write_text("ignored\n")
    git.run("add", ".")
    checkout = enclosing_checkout(str(root), env)
    assert "+++ b/staged" in uncommitted_patch(checkout)
    git.run("-c", "user.name=A", "-c", "user.email=a@example.com", "commit", "-m", "First")
    assert uncommitted_patch(checkout) == ""

    for name in ("staged", "edited", "ignored", "né w", "-"):
        (root / name).write_text(f"in {name}\n")
    git.run("add", "staged")
    git.run("init", "inner")
    (root / "link").symlink_to("inner")
    index = (root / ".git/index").read_bytes()
    patch = uncommitted_patch(checkout)
    added = {line for line in patch.split("\n") if line.startswith("+in ")}
    assert added == {"+in staged", "+in edited", "+in né w", "+in -"}
    assert "Untracked: inner/" in patch and "link" in patch
    assert (root / ".git/index").read_bytes() == index
