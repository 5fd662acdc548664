import json
import sys

import pytest

from tests.support import shell_agent
from tests.support.repository import Repository


@pytest.fixture
def empty_repo(omni):
    omni.configure(default="claude")
    return Repository(omni.project, omni.sealed.home).init()


@pytest.fixture
def repo(empty_repo):
    lines = "".join(f"line {number}\n" for number in range(12))
    empty_repo.write({"a.txt": lines, "src/b.py": "b\n", ".gitignore": ".env\n"})
    empty_repo.commit()
    return empty_repo


@pytest.fixture
def quick_repo(omni, repo):
    """The same, with an agent that only runs shell commands, where the engine does not matter."""
    command = json.dumps([sys.executable, "-IS", shell_agent.__file__])
    omni.configure(default="shell", tables=f'[engines.shell]\nkind = "acp"\ncommand = {command}')
    return repo
