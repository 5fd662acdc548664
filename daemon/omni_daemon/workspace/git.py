"""Running git in an environment of our choosing."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import IO

import trio

from omni_protocol.errors import OmniError

# Only these are passed on, to find git and the user's settings. Others, such as GIT_DIR, could
# point git at another repository.
_INHERITED = (
    "PATH",
    "HOME",
    "XDG_CONFIG_HOME",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
)
_RUN_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
_POLL_SECONDS = 0.005

Word = str | bytes
_Source = IO[bytes] | int


@dataclass(frozen=True)
class Git:
    cwd: Word
    env: Mapping[str, str] = field(repr=False)
    umask: int = -1
    has_own_group: bool = False

    @classmethod
    def as_user(cls, cwd: Word, env: Mapping[str, str]) -> "Git":
        inherited = {name: env[name] for name in _INHERITED if name in env}
        return cls(cwd, inherited | {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1"})

    def with_env(self, **variables: Word) -> "Git":
        added = {name: os.fsdecode(value) for name, value in variables.items()}
        return replace(self, env={**self.env, **added})

    def run(self, *words: Word, stdin: bytes = b"", accept: Container[int] = (0,)) -> bytes:
        with self.answers(*words, stdin=stdin, accept=accept) as output:
            return output.read()

    @contextmanager
    def answers(
        self, *words: Word, stdin: bytes, accept: Container[int] = (0,)
    ) -> Iterator[IO[bytes]]:
        """Gives a command's output. Its input is a file, so git works ahead of the reader."""
        with tempfile.TemporaryFile() if stdin else open(os.devnull, "r+b") as source:
            source.write(stdin)
            source.seek(0)
            with self._running(words, accept, source) as process:
                assert process.stdout
                yield process.stdout

    def run_until_cancelled(self, *words: Word) -> None:
        """Runs a long command. Cancelling the worker thread kills it and its children at once."""
        with replace(self, has_own_group=True)._running(words, (0,)) as process:
            try:
                while process.poll() is None:
                    trio.from_thread.check_cancelled()
                    time.sleep(_POLL_SECONDS)
            except trio.Cancelled:
                os.killpg(process.pid, signal.SIGKILL)
                raise

    @contextmanager
    def open(
        self, *words: Word, accept: Container[int] = (0,)
    ) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Gives a running command's input and output. On leaving, it has ended and succeeded."""
        with self._running(words, accept) as process:
            assert process.stdin and process.stdout
            yield process.stdin, process.stdout

    @contextmanager
    def _running(
        self, words: tuple[Word, ...], accept: Container[int], source: _Source = subprocess.PIPE
    ) -> Iterator[subprocess.Popen[bytes]]:
        with tempfile.TemporaryFile() as errors:
            process = self._start(words, errors, source)
            try:
                # A broken pipe means that git gave up; its status and standard error say why.
                with suppress(BrokenPipeError), process:
                    yield process
            finally:
                process.wait()
            if process.returncode not in accept:
                errors.seek(0)
                said = errors.read(2000).decode(errors="replace").strip()
                raise OmniError("store", f"git {os.fsdecode(words[0])} failed: {said}")

    def _start(
        self, words: tuple[Word, ...], errors: IO[bytes], source: _Source
    ) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                ["git", *_RUN_NO_HOOKS, *words],
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd=self.cwd,
                env=self.env,
                umask=self.umask,
                process_group=0 if self.has_own_group else None,
            )
        except FileNotFoundError as error:
            if error.filename != "git":
                raise
            hint = "Install it: omni keeps snapshots of your files with it."
            raise OmniError("not_installed", "git is not on PATH.", hint) from None


def fields(output: bytes) -> list[bytes]:
    """Splits the output of a command that was given `-z`."""
    return output.split(b"\0")[:-1]
