"""Fixtures for the tests that run the real client and daemon."""

import json
import sys

import pytest

from omni_protocol.settings import Settings
from tests.support import shell_agent
from tests.support.attempts import ALL
from tests.support.control import converse
from tests.support.engines import seal
from tests.support.erasing import fork_of
from tests.support.model import ControlledModel
from tests.support.omni import running_omni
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
    """This is `repo` with an agent that starts at once and only runs shell commands."""
    command = json.dumps([sys.executable, "-IS", shell_agent.__file__])
    omni.configure(default="shell", tables=f'[engines.shell]\nkind = "acp"\ncommand = {command}')
    return repo


@pytest.fixture
def raced(omni, quick_repo):
    """The ids of the attempts try-1 to try-3. Each has redone a turn that spoilt src/b.py."""
    quick_repo.write({"src/b.py": "uncommitted\n"})
    omni("send", *ALL, "RUN echo wrong > src/b.py")
    outcomes = omni.json("rerun", ".", "0", "RUN pwd >> src/b.py", "-n", "3", "--name", "try")
    return [outcome["session"] for outcome in outcomes]


@pytest.fixture(scope="session")
def example():
    """A daemon with the session `parser` and one fork of it, for tests that change nothing.

    They share it, because starting a daemon takes longer than such a test does.
    """
    with ControlledModel() as model, seal(model.url) as place, running_omni(place, model) as omni:
        prompts = ("Write a parser.", "Add tests for it.")
        source = converse(omni, *prompts, settings=Settings(name="parser"))
        fork_of(omni, source, 2, "Document it.")
        yield omni
