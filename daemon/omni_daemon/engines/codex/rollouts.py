"""The files of one stored thread and of its sub-agents, while they run."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from omni_daemon.engines.codex import subagents
from omni_daemon.engines.codex.feed import Feed, Notification
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.scratch import Scratch
from omni_protocol.decoding import decode_json


class Rollouts:
    def __init__(self, scratch: Scratch, sessions: Path, root: str, files: dict[str, Path]) -> None:
        """`files` are by thread, and hold only history. `sessions` is the user's folder."""
        self._scratch, self._sessions, self._root = scratch, sessions, root
        self.feeds = {
            thread: Feed(thread, path, path.stat().st_size if path.exists() else 0)
            for thread, path in files.items()
        }
        self._claimed = set(files)
        self._seen: set[Path] = set()

    def keep(self, subagent: str) -> None:
        """Follows a sub-agent and copies its rollout."""
        pattern = f"*/*/*/rollout-*-{subagent}.jsonl"
        if subagent not in self._claimed:
            # Codex puts it among the user's sessions, though not into its list of them.
            self._scratch.own_matches(self._sessions, pattern)
            self._claimed.add(subagent)
        if subagent not in self.feeds:
            if not (found := self._recent(Path(pattern).name)):
                return
            self.feeds[subagent] = Feed(subagent, found[0])
        subagents.keep(self._scratch, self._root, subagent, self.feeds[subagent].path)

    def claim_reviewers(self, parents: Collection[str]) -> None:
        """Makes the files of `/review` and of `auto` go with the engine. No event names them."""
        for path in set(self._recent("rollout-*.jsonl")) - self._seen:
            with suppress(OSError, ValueError, LookupError, TypeError), path.open("rb") as file:
                if decode_json(file.readline(), Json)["payload"].get("parent_thread_id") in parents:
                    self._scratch.own(path)
                self._seen.add(path)

    def _recent(self, pattern: str) -> list[Path]:
        days = sorted(self._sessions.glob("*/*/*/"))[-2:]
        return [path for day in days for path in day.glob(pattern)]

    def ready(self, *, is_quiet: bool = False) -> Iterator[Notification]:
        for feed in list(self.feeds.values()):
            yield from feed.ready(is_quiet=is_quiet)
