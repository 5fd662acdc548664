"""The files of one stored thread and of its sub-agents, while they run."""

from collections.abc import Iterator
from pathlib import Path

from omni_daemon.engines.codex import subagents
from omni_daemon.engines.codex.feed import Feed, Notification
from omni_daemon.engines.scratch import Scratch


class Rollouts:
    def __init__(self, scratch: Scratch, sessions: Path, root: str, files: dict[str, Path]) -> None:
        """`files` are by thread, and hold only history. `sessions` is the user's folder."""
        self._scratch, self._sessions, self._root = scratch, sessions, root
        self.feeds = {
            thread: Feed(thread, path, path.stat().st_size if path.exists() else 0)
            for thread, path in files.items()
        }
        self._claimed = set(files)

    def keep(self, subagent: str) -> None:
        """Follows a sub-agent and copies its rollout."""
        pattern = f"*/*/*/rollout-*-{subagent}.jsonl"
        if subagent not in self._claimed:
            # Codex puts it among the user's sessions, though not into its list of them.
            self._scratch.own_matches(self._sessions, pattern)
            self._claimed.add(subagent)
        if subagent not in self.feeds:
            days = sorted(self._sessions.glob("*/*/*/"))[-2:]
            found = [path for day in days for path in day.glob(Path(pattern).name)]
            if not found:
                return
            self.feeds[subagent] = Feed(subagent, found[0])
        subagents.keep(self._scratch, self._root, subagent, self.feeds[subagent].path)

    def ready(self, *, is_quiet: bool = False) -> Iterator[Notification]:
        for feed in list(self.feeds.values()):
            yield from feed.ready(is_quiet=is_quiet)
