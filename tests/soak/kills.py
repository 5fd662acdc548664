"""Killing the daemon at random moments while it is busy, and checking what each kill leaves.

The seed decides what the users do and how long each daemon lives. The scheduler adds the rest.
"""

import ctypes
import os
import random
import signal
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import apsw
import psutil

from omni_protocol.requests.daemon import GetStatus
from omni_protocol.requests.ls import ListSessions
from omni_protocol.settings import Settings
from tests.soak.users import PROMPT_WORD, JobStarter, Listener, Meddler
from tests.support.omni import eventually
from tests.support.repository import Repository

_PR_SET_CHILD_SUBREAPER = 36
_DANGLING = """
    SELECT count(*) FROM nodes n WHERE entry NOT IN (SELECT id FROM entries)
    OR parent NOT IN (SELECT id FROM nodes)"""
_TOOL = "RUN (setsid sleep 600 &); sleep 600"


@contextmanager
def adopting_orphans():
    """Whatever outlives a daemon becomes a child of this process, where it can be seen."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    earlier = set(psutil.Process().children(recursive=True))

    def survivors():
        for child in set(psutil.Process().children()) - earlier:
            with suppress(ChildProcessError):
                os.waitpid(child.pid, os.WNOHANG)
        return set(psutil.Process().children(recursive=True)) - earlier

    try:
        yield survivors
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class Killer:
    def __init__(self, omni, seed, claude_every=10):
        self.omni, self.dice, self.claude_every = omni, random.Random(seed), claude_every
        self.figures, self.seconds_lost = Counter(), []
        self.paid = Counter()
        omni.configure(top="max_engines = 64")
        repository = Repository(omni.sealed.root / "repository", omni.sealed.home)
        repository.init({"README": "So that Claude Code's turns have snapshots.\n"})
        on_claude = Settings(engine="claude", permissions="all", cwd=str(repository.root))
        self.meddlers = [Meddler(omni, random.Random(f"{seed} {number}")) for number in range(3)]
        self.listener = Listener(omni, self.dice, time.monotonic)
        self.claude = JobStarter(omni, self.dice, time.monotonic, on_claude)
        self.users = [*self.meddlers, self.listener, self.claude]
        self.last_kill, self.listening = 0.0, []
        self.start_seconds = 0.0

    def run(self, kills, tell=lambda done: None):
        with adopting_orphans() as survivors, ThreadPoolExecutor(len(self.users)) as threads:
            for number in range(1, kills + 1):
                with_claude = number % self.claude_every == 0
                with self.daemon() as daemon:
                    if self.dice.random() < 0.1 and not with_claude:
                        # The store is opened and settled in the last part of a start.
                        time.sleep(self.start_seconds * self.dice.uniform(0.6, 1))
                        self.figures["kills during a start"] += 1
                    else:
                        self.come_back(daemon, thoroughly=number % 25 == 0)
                        self.work_until_killed(daemon, threads, with_claude)
                eventually(lambda: not survivors(), "the processes of a killed daemon to end")
                self.figures["kills"] += 1
                if number % 25 == 0:
                    tell(number)
            with self.daemon() as daemon:
                self.come_back(daemon, thoroughly=True)
                for user in self.users:
                    for session in list(user.active):
                        user.retire(session)
                    for session in user.book:
                        user.check(session)
                self.check_bill()
            eventually(lambda: not survivors(), "the processes of a killed daemon to end")
        for user in self.users:
            self.figures += user.figures
        assert "ERROR" not in self.omni.log(), self.omni.log()

    @contextmanager
    def daemon(self):
        self.started = time.monotonic()
        process = self.omni.start("daemon", "run", stdout=subprocess.DEVNULL)
        try:
            yield process
        finally:
            process.kill()
            process.wait()
            process.stderr.close()
            for user in filter(lambda user: user.daemon, self.users):
                user.daemon.close()
        assert process.returncode == -signal.SIGKILL, "the daemon had ended by itself"

    def come_back(self, daemon, thoroughly):
        assert "is listening" in (line := daemon.stderr.readline()), line
        self.start_seconds = time.monotonic() - self.started
        with closing(self.omni.connect()) as client:
            assert not client.call(GetStatus()).turns, "a turn started unasked"
            for user in self.users:
                user.after_restart()
            listed = {session.id for session in client.call(ListSessions()).sessions}
        assert listed == {session for user in self.users for session in user.book}
        for listener in self.listening:
            if listener.heard:
                lost_since = listener.first_loss() or self.last_kill
                if self.last_kill - listener.heard[0][0] > 1:
                    self.seconds_lost.append(self.last_kill - lost_since)
            if len(listener.book[listener.active[0]]) > 5:
                listener.retire(listener.active[0])
        self.listening = []
        self.check_store(thoroughly)
        self.check_bill()

    def work_until_killed(self, daemon, threads, with_claude):
        self.listening = [self.listener, self.claude] if with_claude else [self.listener]
        self.listener.begin("SLOW 6000")
        if with_claude:
            if self.figures["kills with Claude Code in a turn"] % 2:
                self.claude.begin_with_job("SLOW 6000")
            else:
                self.claude.begin(self.dice.choice(["SLOW 6000", _TOOL]))
            self.figures["kills with Claude Code in a turn"] += 1
        work = [threads.submit(listener.work) for listener in self.listening]
        if with_claude and self.dice.random() < 0.7:
            eventually(lambda: self.claude.is_under_way or work[1].done(), "Claude Code to reply")
        work += [threads.submit(meddler.work) for meddler in self.meddlers]
        time.sleep(self.dice.uniform(0, self.dice.choice([0.1, 0.4, 0.4, 0.4, 2])))
        daemon.kill()
        self.last_kill = time.monotonic()
        for each in work:
            each.result()

    def check_store(self, thoroughly):
        with closing(
            apsw.Connection(str(self.omni.home / "omni.db"), apsw.SQLITE_OPEN_READONLY)
        ) as db:
            assert db.pragma("integrity_check" if thoroughly else "quick_check") == "ok"
            if thoroughly:
                assert not db.pragma("foreign_key_check") and not db.execute(_DANGLING).get

    def check_bill(self):
        """No request is made twice, since nobody here asks for a retry."""
        model = self.omni.model
        while model.requests:
            request = model.requests.pop()
            assert request.status == 200, f"the model refused {request}"
            prompts = " ".join(item.content for item in request.items if item.role == "user")
            # A turn that starts a job makes a second request, with the tool's result.
            step = PROMPT_WORD.findall(prompts)[-1], request.items[-1].kind == "result"
            self.paid[step] += 1
            assert self.paid[step] == 1, f"{step[0]} was paid for twice"
        model.everything.clear()
        self.figures["turns paid for"] = len({word for word, _ in self.paid})
