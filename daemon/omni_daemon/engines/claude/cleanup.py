"""What a running Claude Code writes outside omni's folder, so that omni can erase it."""

import re

from omni_daemon.engines.base import Environment
from omni_daemon.engines.claude.paths import files_under_id, own_folder, temporary_folder
from omni_daemon.engines.claude.wire import Output
from omni_daemon.engines.scratch import Scratch

_SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_PLAN_NAME = re.compile(r"[\w-]+")


class Traces:
    def __init__(self, env: Environment, scratch: Scratch) -> None:
        self._scratch = scratch
        self._folder = own_folder(env).absolute()
        self._temporary = temporary_folder(env)
        self._known: set[str] = set()

    def begin(self, session_id: str) -> None:
        """Notes the plans that exist already, since an imported history may name one."""
        self._known.update(plan.stem for plan in self._folder.glob("plans/*.md"))
        self._claim_session(session_id)

    def take(self, output: Output) -> None:
        """Claims the files that this output names.

        A command such as /clear starts a new session id.
        """
        if output.session_id and output.session_id not in self._known:
            self._claim_session(output.session_id)
        for name in (entry.get("slug") for entry in output.entries):
            if isinstance(name, str) and name not in self._known and _PLAN_NAME.fullmatch(name):
                self._known.add(name)
                for pattern in (f"{name}.md", f"{name}-agent-*.md"):
                    self._scratch.leave(self._folder / "plans", pattern)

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
