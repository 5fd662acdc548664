"""Real git repositories to test against."""

import os
import stat
import subprocess
from pathlib import Path


class Repository:
    def __init__(self, root, home):
        self.root = Path(root)
        self.home = Path(home)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "GIT_CONFIG_NOSYSTEM": "1"}

    def init(self, files=None):
        """With `files`, they become the first commit."""
        self.root.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main", "--template=")
        if files:
            self.write(files)
            self.commit()
        return self

    def at(self, folder):
        return Repository(self.root / folder, self.home)

    def git(self, *words):
        settings = "user.name=Test user.email=test@example.com protocol.file.allow=always gc.auto=0"
        command = ["git", *(word for each in settings.split() for word in ("-c", each)), *words]
        env = self.env | {"GIT_OPTIONAL_LOCKS": "0"}
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def sh(self, command):
        done = subprocess.run(
            ["sh", "-ec", command], cwd=self.root, env=self.env, capture_output=True
        )
        assert done.returncode == 0, done.stderr

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message=Work")

    def add_submodule(self, name, files):
        source = Repository(self.home / f"upstream-{name}", self.home).init(files)
        self.git("submodule", "--quiet", "add", str(source.root), name)
        self.commit()

    def write(self, files):
        """A value of None deletes the file."""
        for name, content in files.items():
            file = self.root / name
            if content is None:
                file.unlink()
            else:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, name):
        return (self.root / name).read_text()

    def files(self):
        """Returns the mode and the bytes of every file outside .git."""
        return _contents(self.root, skip=".git")

    def git_files(self):
        return _contents(self.root / ".git")


def _contents(root, skip=None):
    found = {}
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name != skip]
        for file in (Path(folder, name) for name in names + subfolders if name != skip):
            mode = file.lstat().st_mode
            if not stat.S_ISDIR(mode):
                content = os.readlink(file) if stat.S_ISLNK(mode) else file.read_bytes()
                found[str(file.relative_to(root))] = (oct(mode), content)
    return found
