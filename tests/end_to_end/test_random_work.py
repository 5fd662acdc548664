"""Random work by agents and by the user, mixed with omni's commands: nothing is ever lost.

Every line that anyone writes is unique, so it can be sought in files, commits and snapshots.
`OMNI_TEST_SEEDS=200` runs that many histories.
"""

import io
import os
import random
import re
import subprocess
import time
from pathlib import Path

import apsw
import pytest
import trio

from omni_daemon.store import file_effects
from omni_daemon.workspace import cleanup
from omni_daemon.workspace.workspaces import Workspaces
from omni_protocol import events
from omni_protocol.errors import OmniError
from omni_protocol.limits import UNTRACKED_FILE_BYTES
from omni_protocol.requests.apply import Apply
from omni_protocol.requests.ls import GetSession
from omni_protocol.requests.rerun import Rerun
from omni_protocol.requests.rm import CheckRemoval, Remove
from omni_protocol.requests.send import Send
from omni_protocol.requests.undo import Redo, Undo
from omni_protocol.settings import Settings
from tests.support.omni import until

SEEDS = int(os.environ.get("OMNI_TEST_SEEDS", "2"))
STEPS = 30
LINE = re.compile(rb"(?:user|agent)-\d+-wrote")
PLACES = ("a.txt", "b.txt", "d", "d/c.txt", "new", ".env", "out", "out/r.csv", "big", "inner/f")
GIT = "git -c user.name=Someone -c user.email=someone@example.com"
WRITES = (
    "mkdir -p $(dirname {a}); echo {line} > {a}",
    "mkdir -p $(dirname {a}); echo {line} >> {a}",
    "mkdir -p out; echo {line} > out/r.csv; echo {line}x > .env",
    f"echo {{line}} > big; truncate -s {UNTRACKED_FILE_BYTES + 1} big",
)
CLEAN = "git checkout -- . && git clean -fd"
BACKUPS = (
    "cp .env {b} && echo {line} > .env",
    "cp out/r.csv {b} && echo {line} > out/r.csv",
)
COMMANDS = (
    *WRITES,
    *BACKUPS,
    "cp .env {b}",
    *["mkdir -p $(dirname {b}); mv {a} {b}"] * 3,
    "rm -rf {a}",
    "rm -rf {a}; echo {line} > {a}",
    "cat {a} >> b.txt && rm {a}",
    "echo {line} > {a}; git add -f {a}; rm {a}",
    "echo {line} >> a.txt; git add -A . ':!big'; {git} commit -m {line}",
    "{git} commit --amend --allow-empty -m {line}",
    "{git} stash -u",
    "{git} stash pop",
    CLEAN,
    "git reset --hard HEAD~",
    "git checkout -b {line}",
    "git checkout --detach",
    "echo {a} > .gitignore",
    "git init inner && cd inner && echo {line} > f && git add f && {git} commit -m {line}",
    "git worktree add --detach nested; echo {line} > nested/own",
)


def lines_in(content):
    """Only an oversized file is long, and its middle is padding."""
    return {*LINE.findall(content[:4096] + content[-4096:])}


class World:
    def __init__(self, omni, repo, seed):
        self.omni, self.repo, self.dice = omni, repo, random.Random(seed)
        self.daemon = omni.connect()
        self.sessions, self.story, self.objects = [], [], {}
        self.deleted_by_agents = set()
        self.taken_away = set()
        """This is what omni has left only in snapshots."""

    # What exists

    def git(self, git_dir, *words, stdin=b""):
        command = ["git", f"--git-dir={git_dir}", f"--work-tree={git_dir}", *words]
        return subprocess.run(command, input=stdin, env=self.repo.env, capture_output=True).stdout

    def in_objects(self, git_dir, *starts):
        names = self.git(git_dir, "rev-list", "--objects", "--no-object-names", *starts).split()
        if new := [name for name in names if name not in self.objects]:
            output = io.BytesIO(self.git(git_dir, "cat-file", "--batch", stdin=b"\n".join(new)))
            for header in output:
                name, kind, size = header.split()
                lines = lines_in(output.read(int(size) + 1))
                self.objects[name] = {name} if kind == b"commit" else lines
        return set().union(*(self.objects[name] for name in names))

    def in_folder(self, top):
        """Returns the lines of its files, and the lines and commits that git still holds."""
        found = set()
        for folder, subfolders, files in os.walk(top):
            if ".git" in subfolders:
                subfolders.remove(".git")
                found |= self.in_objects(f"{folder}/.git", "--all", "--reflog", "--indexed-objects")
            for name in files:
                if name != ".git" and not name.endswith(".about"):
                    found |= lines_in(Path(folder, name).read_bytes())
        return found

    def in_files(self, top):
        """Returns the lines of the files that git would list."""
        names = self.repo.at(top).git("ls-files", "--cached", "--others", "--exclude-standard")
        files = (Path(top, name) for name in names.split())
        return set().union(*(lines_in(file.read_bytes()) for file in files if file.is_file()))

    def in_the_open(self):
        places = (self.repo.root, self.omni.home / "worktrees", self.omni.home / "kept")
        return set().union(*map(self.in_folder, places))

    def in_snapshots(self):
        """Reads only the snapshots that the store refers to, as clean-up may take the rest."""
        found = set()
        refs = [f"refs/snapshots/{name}" for name in self.stored(file_effects.wanted)]
        for archive in self.omni.home.glob("snapshots/*"):
            found |= self.in_objects(archive, "--ignore-missing", *refs)
        return {each for each in found if LINE.fullmatch(each)}

    def stored(self, read):
        db = apsw.Connection(str(self.omni.home / "omni.db"), flags=apsw.SQLITE_OPEN_READONLY)
        try:
            return read(db)
        finally:
            db.close()

    # What happens

    def command(self, author, choices):
        a, b = self.dice.sample(PLACES, 2)
        line = f"{author}-{len(self.story)}-wrote"
        return self.dice.choice(choices).format(a=a, b=b, line=line, git=GIT)

    def user_works(self):
        folder = self.repo.root
        if self.sessions and self.dice.random() < 0.2:
            folder = self.folder_of(self.pick())
        command = self.command("user", self.dice.choice([WRITES, WRITES, COMMANDS]))
        self.story.append(f"user in {folder}: {command}")
        subprocess.run(["sh", "-c", command], cwd=folder, env=self.repo.env, capture_output=True)

    def agent_works(self, choices=COMMANDS):
        session = self.pick() if self.sessions else None
        command = "; ".join(f"({self.command('agent', choices)})" for _ in range(2))
        self.story.append(f"agent in {session}: {command}")
        settings = Settings() if session else Settings(permissions="all")
        folder = self.folder_of(session) if session else self.repo.root
        before = self.in_files(folder)
        self.turn(
            Send(
                text=f"RUN {command}",
                session=session,
                new=not session,
                settings=settings,
                follow=True,
            )
        )
        self.deleted_by_agents |= before - self.in_files(folder)

    def backup_is_undone(self):
        self.agent_works(BACKUPS)
        self.check(Undo(session=self.sessions[-1], files=True))

    def checkout_is_cleaned_behind_a_worktree(self):
        self.story.append("user writes notes, and cleans the checkout after the fork")
        self.repo.write({"notes": f"user-{len(self.story)}-wrote\n"})
        fork = {"message": "-1", "text": "hello", "follow": True}
        self.check(Rerun(session=self.pick(), worktree=True, current_files=True, **fork))
        subprocess.run(["sh", "-c", CLEAN], cwd=self.repo.root, env=self.repo.env)
        self.check(self.dice.choice([Remove, Apply])(session=self.sessions[-1]))

    def folder_of(self, session):
        return self.daemon.call(GetSession(session=session)).cwd

    def pick(self):
        return self.dice.choice([self.sessions[-1]] * 3 + self.sessions)

    def turn(self, request):
        session = self.daemon.call(request).session.id
        assert until(self.daemon, events.TurnEnded).outcome.status == "idle"
        if session not in self.sessions:
            self.sessions.append(session)

    def omni_acts(self):
        session, dice = self.pick(), self.dice
        fork = {"message": dice.choice(["0", "-1", "last-user"]), "text": "hello", "follow": True}
        requests = [
            *[Undo(session=session, files=True)] * 2,
            Undo(session=session, to=dice.randrange(3), files=True),
            Redo(session=session),
            Rerun(session=session, files=True, **fork),
            Rerun(session=session, worktree=True, **fork),
            Rerun(session=session, worktree=True, current_files=True, **fork),
            Remove(session=session, worktree=dice.choice(["if applied", "set aside", "keep"])),
        ]
        if "/worktrees/" in self.folder_of(session):
            requests += [Apply(session=session, replace=dice.random() < 0.3)] * 6
        self.check(dice.choice(requests))

    def check(self, request):
        self.story.append(repr(request))
        was_open, was_stored, may_lose = self.in_the_open(), self.in_snapshots(), set()
        at_home = self.in_folder(self.repo.root)
        mine = {line for line in at_home if line.startswith(b"user")}
        try:
            if isinstance(request, Remove):
                losses = self.daemon.call(
                    CheckRemoval(session=request.session, worktree=request.worktree)
                )
                may_lose = was_stored if losses.snapshots else set()
                self.daemon.call(request)
                self.sessions.remove(request.session)
            elif isinstance(request, Rerun):
                self.turn(request)
            else:
                self.daemon.call(request)
        except OmniError as error:
            self.story.append(f"    refused: {error.problem.message}")
            assert error.problem.kind in ("conflict", "not_found"), self.told()
            assert self.in_the_open() == was_open, self.told()
            return
        is_open, is_stored = self.in_the_open(), self.in_snapshots()
        assert (was_open | was_stored) - may_lose <= is_open | is_stored, self.told()
        # A snapshot is not good enough for the user's lines, unless it repeats an agent's act.
        repeated = set() if isinstance(request, Apply) else self.deleted_by_agents
        assert mine - repeated <= is_open, self.told()
        if isinstance(request, Remove):
            assert was_open <= is_open, self.told()
            self.taken_away &= is_stored
        else:
            self.taken_away |= was_open - is_open
        self.taken_away -= is_open

    def let_snapshots_expire(self):
        self.omni("daemon", "stop")
        was_open, spaces = self.in_the_open(), Workspaces(str(self.omni.home))
        wanted, restored = self.stored(file_effects.wanted), self.stored(file_effects.restored)
        assert trio.run(spaces.reclaim, wanted, time.time_ns(), restored)
        assert was_open | self.taken_away <= self.in_the_open(), self.told()

    def told(self):
        return "\n".join(self.story)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_command_of_omnis_loses_a_line_or_a_commit(omni, quick_repo, monkeypatch, seed):
    quick_repo.write({".gitignore": ".env\nout/\n", "d/c.txt": "user-900-wrote\n"})
    quick_repo.commit()
    quick_repo.write({".env": "user-901-wrote\n", "out/r.csv": "user-902-wrote\n"})
    quick_repo.write({"b.txt": "user-903-wrote\n"})
    world = World(omni, quick_repo, seed)
    # Chance alone would seldom line these steps up.
    world.backup_is_undone()
    world.checkout_is_cleaned_behind_a_worktree()
    for _ in range(STEPS):
        acts = [world.user_works, world.agent_works, world.agent_works]
        world.dice.choice(acts + [world.omni_acts] * 3 if world.sessions else acts)()
    while world.sessions[1:]:
        world.check(Remove(session=world.sessions[-1], worktree="set aside"))
    monkeypatch.setattr(cleanup, "KEEP_DAYS", 0)
    world.let_snapshots_expire()
