"""Where all is measured: an installed omni, the pinned engines and the scripted model."""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import psutil

from omni_protocol import events
from omni_protocol.requests.daemon import GetStatus
from omni_protocol.requests.send import Send
from tests.bench.peers import Claude, Codex, Gemini, Opencode
from tests.support.engines import ROOT, WHEELS, seal
from tests.support.model import ControlledModel
from tests.support.omni import Omni, eventually, until

PERSON_SECONDS = 2
"""The time that a person is taken to need between two commands, or in the editor."""

_installation = tempfile.TemporaryDirectory(prefix="omni-bench-")


@cache
def installed():
    """The `bin` folder of this checkout, installed as users install it, with compiled bytecode."""
    folder = Path(_installation.name)
    env = {"HOME": str(folder), "PIP_CONFIG_FILE": "/dev/null"}
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], env=env, check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--quiet"]
    subprocess.run([*pip, "--no-index", "--find-links", WHEELS, ROOT], env=env, check=True)
    return folder / "bin"


class PacedModel(ControlledModel):
    """It can take its time as a real model does, and notes when it writes each piece."""

    seconds_to_answer = 0
    seconds_between_pieces = 0

    def __init__(self):
        super().__init__()
        self.written = []

    def _answer(self, request, connection):
        answer = super()._answer(request, connection)
        return answer if isinstance(answer, dict) else self._paced(answer)

    def _paced(self, pieces):
        time.sleep(self.seconds_to_answer)
        for piece in pieces:
            time.sleep(self.seconds_between_pieces)
            self.written.append((time.monotonic(), piece))
            yield piece

    def forget(self):
        for record in (self.everything, self.requests, self.written):
            record.clear()


class Place(Omni):
    def __init__(self, sealed, model, stack):
        super().__init__(sealed, model, installed() / "omni")
        self.claude, self.codex, self.gemini, self.opencode = self.peers = [
            stack.enter_context(closing(kind(self))) for kind in (Claude, Codex, Gemini, Opencode)
        ]

    def execute(self, *command, env=None):
        """Runs any program as `run` runs omni, and returns its output."""
        done = subprocess.run(
            list(map(str, command)),
            env=self.env | (env or {}),
            cwd=self.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return done.stdout

    def to_model(self, action, *arguments, holding=0, since=None, **options):
        """Milliseconds until the model had the whole request, which must hold that much history."""
        self.model.forget()
        began = time.monotonic()
        action(*arguments, **options)
        request = self.model.requests[0]
        assert request.status == 200 and len(request.texts) > holding, request.texts[:3]
        return (request.arrived - (since() if since else began)) * 1000

    def let_index_catch_up(self):
        """With rows that were written behind the daemon's back, or imported."""
        self("new", "-e", "demo")
        daemon, used = psutil.Process(self.pid), -1
        while used < (used := sum(daemon.cpu_times()[:2])) - 0.05:
            time.sleep(3)

    def release_engines(self):
        """Has the daemon end them all, as it would after `idle_seconds`."""
        daemon = self.connect()
        time.sleep(1)  # A spare may be about to start.
        self.configure(top="max_engines = 1\nidle_seconds = 0.01")
        take_turn(daemon, "The limit leaves only this engine, which is then idle.", new=True)
        eventually(lambda: daemon.call(GetStatus()).engines == 0, "the engines to end")
        self.configure()


def take_turn(daemon, text, session=None, **fields):
    """Over the socket. Returns the session's id."""
    session = daemon.call(Send(text=text, session=session, follow=True, **fields)).session.id
    outcome = until(daemon, events.TurnEnded, lambda event: event.session == session).outcome
    assert outcome.status == "idle", outcome
    return session


@contextmanager
def new_place():
    with PacedModel() as model, seal(model.url) as sealed, ExitStack() as stack:
        yield stack.enter_context(closing(Place(sealed, model, stack)))
