"""The real client and daemon, in a sealed place."""

import json
import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import psutil
import pytest

from omni_client.sdk.connection import Connection
from omni_daemon.mock_model import flatten
from omni_protocol.requests.daemon import Hello
from omni_protocol.version import PROTOCOL
from omni_protocol.views import Transcript

PROGRAM = Path(sys.executable).with_name("omni")
PATIENCE = 120
"""Tests wait this many seconds at most. `doctor --deep` takes about fifty on a crowded machine."""


def eventually(condition, what="the condition"):
    """Waits until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        # A process can be a zombie while its other threads still hold its sockets.
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False


def for_each_below(pid, act):
    """Returns the result of `act` for each descendant process that has not ended meanwhile."""
    results = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            results.append(act(process))
    return results


class Omni:
    """Runs commands. The default engine is `chat`, which needs no process; `acp` is opencode."""

    def __init__(self, sealed, model, program=PROGRAM, start_ahead=True):
        self.sealed, self.model, self.program = sealed, model, program
        self.start_ahead = start_ahead
        self.home = sealed.root / "omni"
        self.home.mkdir(mode=0o700)
        self.project = sealed.project
        (sealed.bin / "omni").symlink_to(program)
        self.env = {**sealed.env, "OMNI_HOME": str(self.home), "OMNI_EDITOR": "false"}
        self._started, self._connections = [], []
        self.configure()

    def configure(self, top="", tables="", chat="", default="chat"):
        """Rewrites config.toml, with more lines at its top, its end or in the chat table."""
        if not self.start_ahead:
            top = f"start_ahead = false\n{top}"
        (self.home / "config.toml").write_text(
            f'default_engine = "{default}"\n{top}\n'
            f'[engines.acp]\ncommand = ["opencode", "acp"]\n'
            f'[engines.chat]\nbase_url = "{self.model.url}/v1"\nmodel = "rehearsal"\n'
            f"{chat}\n{tables}\n"
        )

    def start(self, *words, env=None, cwd=None, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [self.program, *map(str, words)],
            env=self.env | (env or {}),
            cwd=cwd or self.project,
            text=True,
            **pipes | options,
        )
        self._started.append(process)
        return process

    def run(self, *words, status=0, stdin=None, **options):
        """Asserts the exit status, unless `status` is None."""
        if stdin is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(*words, **options)
        out, err = process.communicate(stdin, PATIENCE)
        assert "Traceback" not in err and "has a bug" not in err, err + self.log()
        assert status in (None, process.returncode), f"exit {process.returncode}: {out}{err}"
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def __call__(self, *words, **options):
        return self.run(*words, **options).stdout.removesuffix("\n")

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options))

    def fails(self, *words, status=1, **options):
        """Runs a command that must fail, and returns its stderr."""
        return self.run(*words, status=status, **options).stderr

    def editor(self, code):
        """Returns an environment whose editor runs `code` on the `text` of the file `name`."""
        script = (
            "import os, sys; path = sys.argv[1]; name = os.path.basename(path)\n"
            f"text = open(path, newline='', encoding='utf-8').read()\n{code}\n"
            "open(path, 'w', newline='', encoding='utf-8').write(text)"
        )
        return {"OMNI_EDITOR": shlex.join([sys.executable, "-c", script])}

    def connect(self, **hello):
        """Opens a connection for protocol requests, which is far quicker than a command."""
        connected = socket.socket(socket.AF_UNIX)
        if connected.connect_ex(str(self.home / "omni.sock")):
            self("daemon", "start")
            connected.connect(str(self.home / "omni.sock"))
        connected.settimeout(PATIENCE)
        daemon = Connection(connected)
        self._connections.append(daemon)
        fields = {"client": "test", "cwd": str(self.project), "env": self.env, "terminal": "test"}
        daemon.call(Hello(protocol=PROTOCOL, **fields | hello))
        return daemon

    def transcript(self, *words, command="show"):
        return msgspec.json.decode(self(command, *words, "--json"), type=Transcript)

    def texts(self, *words, command="show"):
        return [message.text for message in self.transcript(*words, command=command).messages]

    def status(self, *words):
        return self.transcript(*words).session.status

    def assert_request_is_context(self, session="."):
        """Checks that the model's last request equals `omni context` without its last reply."""
        messages = self.transcript(session, command="context").messages
        assert messages[-1].role == "assistant"
        assert self.model.last.items == flatten(messages[:-1])

    @property
    def pid(self):
        return int((self.home / "daemon.lock").read_text())

    def kill_daemon(self):
        os.kill(pid := self.pid, 9)
        eventually(lambda: not is_alive(pid), "the daemon to die")

    def log(self):
        path = self.home / "daemon.log"
        return path.read_text() if path.exists() else ""

    def close(self):
        for process in self._started:
            process.kill()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                pipe.close()
            process.wait()
        for daemon in self._connections:
            daemon.close()
        with suppress(OSError, ValueError, psutil.Error):
            daemon = psutil.Process(self.pid)
            if daemon.environ().get("OMNI_HOME") == str(self.home):
                daemon.terminate()
                eventually(lambda: not is_alive(daemon.pid), "the daemon to stop")


def until(daemon, kind, condition=lambda event: True):
    """Returns the next event of that type, on a connection that has subscribed."""
    while True:
        event = daemon.next_event(PATIENCE)
        assert event, f"no {kind.__name__} came"
        if isinstance(event, kind) and condition(event):
            return event


@contextmanager
def running_omni(sealed, model, start_ahead=True):
    """Stops everything afterwards, and fails if the daemon logged a traceback."""
    running = Omni(sealed, model, start_ahead=start_ahead)
    try:
        yield running
    finally:
        model.release()
        running.close()
    assert "Traceback" not in running.log(), running.log()
    assert '  File "' not in running.log(), running.log()


@pytest.fixture
def omni(sealed, model, request):
    """Engines are started ahead only for a test marked `spares`, since most would go unused."""
    start_ahead = bool(request.node.get_closest_marker("spares"))
    with running_omni(sealed, model, start_ahead) as running:
        yield running
