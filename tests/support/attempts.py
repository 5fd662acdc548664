"""Sessions that change files in a git repository."""

import re
from pathlib import Path

ALL = ("--permissions", "all")
GIT = "git -c user.name=Agent -c user.email=agent@example.com -c protocol.file.allow=always"
COMMIT = f"{GIT} commit -q --allow-empty -m work"


def attempt(omni, repo, command):
    """Runs the command in a fork with a worktree. Returns the fork and the worktree."""
    session = omni.json("send", "--new", *ALL, "hello")["session"]
    fork = omni.json("rerun", session, "0", f"RUN {command}", "--worktree")["session"]
    return fork, repo.at(omni.transcript(fork).session.cwd)


def kept_folder(said):
    return Path(re.search(r"kept in (\S+)", said)[1])


def place_of(omni, repo, session):
    return repo.at(omni.transcript(session).session.cwd)


def worktree_count(repo):
    return len(repo.git("worktree", "list").splitlines()) - 1
