"""What a running Claude Code writes outside omni's folder, so that omni can erase it."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from omni_daemon.engines.base import Environment
from omni_daemon.engines.claude.paths import files_under_id, own_folder, temporary_folder
from omni_daemon.engines.claude.restore import restore_files
from omni_daemon.engines.claude.state import PLAIN_NAME, SUBAGENTS, state_of, subagent_files
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.scratch import Scratch
from omni_protocol.messages import Message

_SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class Traces:
    def __init__(self, env: Environment, scratch: Scratch) -> None:
        self._scratch = scratch
        self._folder = own_folder(env).absolute()
        self._temporary = temporary_folder(env)
        self._known: set[str] = set()
        self._subagents: set[tuple[str, str]] = set()
        """The session's id and its own, for each sub-agent that has run in this engine."""

    def begin(self, session_id: str, context: Sequence[Message] = ()) -> None:
        """Writes the history's task list and sub-agents. It blocks."""
        # An imported history may name a plan that exists already, and is not omni's to erase.
        self._known.update(plan.stem for plan in self._folder.glob("plans/*.md"))
        self._claim_session(session_id)
        file = self._scratch.folder / f"{session_id}.jsonl"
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
            kept.parent.mkdir(mode=0o700, exist_ok=True)
            kept.mkdir(mode=0o700, exist_ok=True)
        self._subagents.add((session_id, agent_id))
        for file in subagent_files(self._scratch.folder / session_id / "subagents", agent_id):
            link = kept / file.name
            with suppress(OSError):
                if not (link.exists() and link.samefile(file)):
                    link.unlink(missing_ok=True)
                    os.link(file, link)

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
