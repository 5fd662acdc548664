"""What a running Claude Code writes outside omni's folder, so that omni can erase it."""

import filecmp
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from omni_daemon.engines.base import Environment
from omni_daemon.engines.claude.paths import (
    files_under_id,
    own_folder,
    temporary_folder,
    unlisted_session_file,
)
from omni_daemon.engines.claude.records import RawLine
from omni_daemon.engines.claude.restore import can_enter, make_private_folder, restore_files
from omni_daemon.engines.claude.state import PLAIN_NAME, SUBAGENTS, files_of, state_of
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.scratch import Scratch
from omni_protocol.messages import Message

_SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Traces:
    def __init__(self, env: Environment, scratch: Scratch) -> None:
        self._env = env
        self._scratch = scratch
        self._session_folder = scratch.folder
        self._folder = own_folder(env).absolute()
        self._temporary = temporary_folder(env)
        self._known: set[str] = set()
        self._subagent_files: dict[str, set[str]] = {}
        """By session id, the files of each sub-agent and workflow that has run in this engine."""

    def file_for_worktree(
        self, session_id: str, context: Sequence[Message], cwd: str
    ) -> Path | None:
        """Returns where to write a history that ends in a worktree, or None for any other.

        Claude Code goes back into a worktree only for a file among its own sessions.
        """
        if not ((worktree := state_of(context).worktree) and can_enter(worktree, cwd)):
            return None
        file = unlisted_session_file(self._env, session_id)
        self._session_folder = file.parent
        self._scratch.own(file.parents[1])
        make_private_folder(file.parent)
        return file

    def begin(self, session_id: str, context: Sequence[Message] = ()) -> None:
        """Writes the history's task list and sub-agents. It blocks."""
        # An imported history may name a plan that exists already, and is not omni's to erase.
        self._known.update(plan.stem for plan in self._folder.glob("plans/*.md"))
        self._claim_session(session_id)
        file = self._session_folder / f"{session_id}.jsonl"
        restore_files(state_of(context), file, self._folder, self._scratch.home)

    def take(self, output: Output) -> None:
        """Claims the files that this output names.

        A command such as /clear starts a new session id.
        """
        if output.session_id and output.session_id not in self._known:
            self._claim_session(output.session_id)
        for name in (entry.get("slug") for entry in output.entries):
            if isinstance(name, str) and name not in self._known and PLAIN_NAME.fullmatch(name):
                self._known.add(name)
                for pattern in (f"{name}.md", f"{name}-agent-*.md"):
                    self._scratch.leave(self._folder / "plans", pattern)
        for entry in output.entries:
            match entry:
                case {"toolUseResult": dict(outcome), "sessionId": str(session_id)}:
                    self._claim_subagent(session_id, files_of(outcome))
        if output.type == "result" or any(map(_is_of_a_subagent, output.entries)):
            self._keep_subagents()

    def _claim_subagent(self, session_id: str, names: Sequence[str]) -> None:
        if not (names and _SESSION_ID.fullmatch(session_id)):
            return
        if session_id not in self._subagent_files:
            self._scratch.leave(self._scratch.home / SUBAGENTS, session_id)
        self._subagent_files.setdefault(session_id, set()).update(names)
        self._keep_subagents()

    def _keep_subagents(self) -> None:
        """Copies their files as they grow, so that they outlive the engine even in a crash."""
        for session_id, names in self._subagent_files.items():
            below = f"{session_id}/subagents"
            # A session that resumed no file is among Claude Code's own.
            folders = chain(
                [self._session_folder / below], self._folder.glob(f"projects/*/{below}")
            )
            if folder := next(filter(Path.is_dir, folders), None):
                for name in names:
                    with suppress(FileNotFoundError):  # Claude Code is replacing it.
                        _update_copy(folder / name, self._scratch.home / SUBAGENTS / below / name)

    def _claim_session(self, session_id: str) -> None:
        self._known.add(session_id)
        if not _SESSION_ID.fullmatch(session_id):
            return
        for path in files_under_id(self._folder, session_id):
            self._scratch.own(path)
        # Each folder below these is named after a directory, which the agent can change.
        self._scratch.own_matches(self._folder / "projects", f"*/{session_id}.jsonl")
        self._scratch.leave(self._folder / "projects", f"*/{session_id}")
        self._scratch.leave(self._temporary, f"*/{session_id}")


def _is_of_a_subagent(entry: RawLine) -> bool:
    return bool(entry.get("isSidechain")) or entry.get("type") == "agent_metadata"


def _update_copy(file: Path, copy: Path) -> None:
    """A hard link would not do, since Claude Code stops writing to a file that has one."""
    if not file.exists() or (copy.exists() and filecmp.cmp(file, copy)):
        return
    make_private_folder(copy.parent)
    with open(file, "rb") as source, open(copy, "ab") as target:
        if file.suffix == ".jsonl" and target.tell() <= file.stat().st_size:
            source.seek(target.tell())  # These files only grow.
        else:
            target.truncate(0)
        shutil.copyfileobj(source, target)
    shutil.copystat(file, copy)
