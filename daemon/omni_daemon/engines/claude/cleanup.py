"""What a running Claude Code writes outside omni's folder, so that omni can erase it."""

import os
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
from omni_daemon.engines.claude.restore import can_enter, make_private_folder, restore_files
from omni_daemon.engines.claude.state import PLAIN_NAME, SUBAGENTS, state_of, subagent_files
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
        self._subagents: dict[tuple[str, str], Path | None] = {}
        """The folder of each sub-agent that has run in this engine, by session id and its own."""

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
                case {"agentId": str(agent), "sessionId": str(session), "isSidechain": True}:
                    self._keep_subagent(session, agent)
                case {"type": "agent_metadata"}:  # A description was replaced. It names no id.
                    for session, agent in list(self._subagents):
                        self._keep_subagent(session, agent)

    def _keep_subagent(self, session_id: str, agent_id: str) -> None:
        """Gives its files a second name, which outlives the engine's folder even in a crash."""
        if not _SESSION_ID.fullmatch(session_id):
            return
        kept = self._scratch.home / SUBAGENTS / session_id
        if not any(session == session_id for session, _ in self._subagents):
            self._scratch.leave(kept.parent, session_id)
        make_private_folder(kept)
        if not (folder := self._subagents.get((session_id, agent_id))):
            folder = self._subagents[session_id, agent_id] = self._folder_of(session_id, agent_id)
        for file in subagent_files(folder, agent_id) if folder else ():
            with suppress(FileNotFoundError):  # Claude Code is replacing it.
                _link_or_copy(file, kept / file.name)

    def _folder_of(self, session_id: str, agent_id: str) -> Path | None:
        """A session that resumed no file, or was cleared, is among Claude Code's own."""
        below = f"{session_id}/subagents"
        folders = chain([self._session_folder / below], self._folder.glob(f"projects/*/{below}"))
        found = (each for each in folders if any(map(Path.exists, subagent_files(each, agent_id))))
        return next(found, None)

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


def _link_or_copy(file: Path, link: Path) -> None:
    if not file.exists() or (link.exists() and link.samefile(file)):
        return
    link.unlink(missing_ok=True)
    try:
        os.link(file, link)
    except OSError:  # The two folders are on different disks.
        shutil.copy(file, link)
