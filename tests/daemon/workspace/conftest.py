import pytest

from omni_daemon.workspace.checkout import find_checkout
from omni_daemon.workspace.workspaces import Workspaces
from tests.support.repository import Repository


class Bench:
    """A repository, and the workspaces that look after it."""

    def __init__(self, folder):
        self.data = folder / "data"
        self.repo = Repository(folder / "project", folder / "home")
        self.spaces = Workspaces(str(self.data))

    def checkout(self, repo=None):
        repo = repo or self.repo
        return find_checkout(str(repo.root), repo.env)

    async def snap(self, files=None, repo=None):
        (repo or self.repo).write(files or {})
        return (await self.spaces.snapshot(self.checkout(repo))).id

    async def changes(self, old, new):
        return {change.path: change.kind for change in await self.spaces.changes(old, new)}

    async def apply(self, *steps, **options):
        async with self.spaces.applying(self.checkout(), steps, **options) as outcome:
            return outcome

    async def worktree(self, snapshot):
        worktree = await self.spaces.add_worktree(self.checkout(), snapshot)
        return worktree, Repository(worktree.root, self.repo.home)


@pytest.fixture
def bare_bench(tmp_path):
    """The repository has no commit and no file."""
    bench = Bench(tmp_path)
    bench.repo.init()
    return bench


@pytest.fixture
def bench(bare_bench):
    lines = "".join(f"line {number}\n" for number in range(12))
    bare_bench.repo.write({"a.txt": lines, "src/b.py": "b\n", ".gitignore": "*.log\n.env\n"})
    bare_bench.repo.commit()
    return bare_bench
