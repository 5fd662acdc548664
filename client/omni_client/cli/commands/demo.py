import os
import shlex
import subprocess
import sys
import tempfile

from omni_client.cli import commands
from omni_client.terminal import out
from omni_protocol.errors import OmniError

GROUP = commands.SET_UP

_OMNI = [sys.executable, "-E", "-P", "-m", "omni_client"]
_PLAN = "drop 0-1\npick 2-5\n"


def run() -> None:
    """Take a tour that needs no account.

    It uses a real daemon and store in a temporary folder, and a scripted engine with no model.
    """
    out.line("This tour uses a scripted engine, not a model. It reads its context back to you.")
    with tempfile.TemporaryDirectory(prefix="omni-demo-") as folder:
        tour = _Tour(folder)
        try:
            tour.walk()
        finally:
            tour.omni("daemon", "stop", quietly=True)
    out.line('\nThe temporary folder is gone. For the real thing: omni send "hello"', "bold")


class _Tour:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._env = {
            name: value for name, value in os.environ.items() if not name.startswith("OMNI_")
        }
        self._env |= {"OMNI_HOME": os.path.join(folder, "home"), "OMNI_PAGER": ""}

    def walk(self) -> None:
        _step("Send two messages.")
        self.omni("send", "-e", "demo", "--name", "tour", "The password is swordfish.")
        self.omni("send", "We will use SQLite.")

        _step("Stop a reply half way. What it has said so far is kept.")
        with self._start(["send", "Count to a thousand."], stdout=subprocess.PIPE) as sending:
            assert sending.stdout
            out.line(sending.stdout.read(60).decode() + "…")
            self.omni("interrupt")
            sending.stdout.read()

        _step("Rerun from message 2 with other words. The fork has no idea of SQLite.")
        self.omni("rerun", "tour", "2", "We will use Postgres.")

        _step("Edit the first session's history. Usually this plan opens in your editor.")
        out.line(_PLAN.rstrip(), "dim")
        with open(os.path.join(self._folder, "plan.txt"), "w") as file:
            file.write(_PLAN)
        self.omni("edit-history", "tour", "--plan", "plan.txt")
        self.omni("send", "tour", "What was the password?")

        _step("Nothing was overwritten.")
        self.omni("log", "tour")
        self.omni("ls", "--tree")

    def omni(self, *words: str, quietly: bool = False) -> None:
        if self._start(list(words), quietly=quietly).wait():
            raise OmniError("internal", f"`omni {words[0]}` failed, so the tour ends here.")

    def _start(
        self, words: list[str], stdout: int | None = None, quietly: bool = False
    ) -> subprocess.Popen[bytes]:
        if not quietly:
            out.line(f"$ omni {shlex.join(words)}", "cyan")
        return subprocess.Popen(
            [*_OMNI, *words],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.DEVNULL if stdout else None,
            cwd=self._folder,
            env=self._env,
        )


def _step(text: str) -> None:
    out.line(f"\n{text}", "bold")
