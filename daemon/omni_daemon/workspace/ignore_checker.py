"""A `git check-ignore` that goes on running, as starting one takes a third of a small snapshot."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from select import PIPE_BUF
from typing import IO

from omni_daemon.workspace.git import Git, fields
from omni_protocol.errors import OmniError

_WORDS = ("check-ignore", "--stdin", "-z", "--verbose", "--non-matching")
_ANSWER_FIELDS = 4


class IgnoreChecker:
    """It starts git at the first question, and again at the first after `close`."""

    def __init__(self, *, with_index: bool = False) -> None:
        """`with_index` has git go through its whole index for each question."""
        self._words = _WORDS if with_index else (*_WORDS, "--no-index")
        self._running = ExitStack()
        self._pipes: tuple[IO[bytes], IO[bytes]] | None = None
        self._is_from_earlier_scan = False

    def begin_scan(self) -> None:
        self._is_from_earlier_scan = bool(self._pipes)

    def forget_old_rules(self) -> None:
        """Git reads a file of rules only once."""
        if self._is_from_earlier_scan:
            self.close()

    def close(self) -> None:
        self._pipes, self._is_from_earlier_scan = None, False
        with suppress(OmniError):  # Every answer that it gave was whole.
            self._running.close()

    def ignores(self, git: Git, paths: Sequence[bytes]) -> Iterator[bool]:
        """Says of each path whether a rule ignores it, or a folder above it."""
        # A write that fits in the pipe cannot wait for git while git waits for us.
        step = max(PIPE_BUF // (max(map(len, paths), default=0) + 4) - 1, 1)
        for start in range(0, len(paths), step):
            # A last question about the top makes git let go of the rules of the folders below.
            answers = self._ask(git, [*paths[start : start + step], b"x"])[:-_ANSWER_FIELDS]
            for pattern in answers[2::_ANSWER_FIELDS]:
                yield bool(pattern) and not pattern.startswith(b"!")

    def _ask(self, git: Git, paths: list[bytes]) -> list[bytes]:
        if not self._pipes:
            git = git.with_env(GIT_LITERAL_PATHSPECS="0", GIT_FLUSH="1")
            self._pipes = self._running.enter_context(git.open(*self._words, accept=(0, 1)))
        (requests, output), answers = self._pipes, b""
        with suppress(BrokenPipeError):
            # The dot keeps git from reading a colon at the start as pathspec magic.
            requests.write(b"".join(b"./%s\0" % path for path in paths))
            requests.flush()
            while more := os.read(output.fileno(), PIPE_BUF):
                answers += more
                if answers.count(b"\0") == len(paths) * _ANSWER_FIELDS:
                    return fields(answers)
        self._running.close()  # This raises git's own error, if it gave one.
        raise OmniError("store", "git check-ignore ended without an answer.")
