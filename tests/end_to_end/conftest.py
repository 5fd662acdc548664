import json
import os
import pty
import select
import sys

import pytest

from tests.support import shell_agent
from tests.support.omni import PATIENCE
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


@pytest.fixture
def converse(omni):
    """Runs a command on a terminal, and answers each question when its words appear."""

    def run(words, *exchanges, status=0):
        ours, theirs = pty.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        process = omni.start(*words, start_new_session=True, env={"NO_COLOR": "1"}, **streams)
        os.close(theirs)
        screen, waiting = "", list(exchanges)
        with open(ours, "r+b", buffering=0) as terminal:
            try:
                while select.select([terminal], [], [], PATIENCE)[0]:
                    screen += terminal.read(65536).decode(errors="replace")
                    if waiting and waiting[0][0] in screen:
                        terminal.write(waiting.pop(0)[1].encode() + b"\n")
            except OSError:  # Its end was closed.
                pass
        assert (process.wait(PATIENCE), waiting) == (status, []), screen
        return screen

    return run
