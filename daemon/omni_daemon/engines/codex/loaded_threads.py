"""All threads that a server has loaded: their rollouts, their jobs, and when they are unloaded."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import trio

from omni_daemon.engines.codex import subagents
from omni_daemon.engines.codex.client import Server
from omni_daemon.engines.codex.feed import Feed, Notification
from omni_daemon.engines.codex.jobs import JobTracker, Work
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.codex.rollouts import Rollouts
from omni_daemon.engines.codex.thread import Thread
from omni_daemon.engines.scratch import Scratch, remove_all
from omni_protocol.errors import OmniError
from omni_protocol.views import Job


class LoadedThreads:
    def __init__(self, server: Server, scratch: Scratch) -> None:
        self.jobs = JobTracker()
        self.given_up: set[str] = set()
        """The threads that no longer have the conversation, and are kept for their jobs."""
        self._server, self._scratch = server, scratch
        self._rollouts: dict[str, Rollouts] = {}
        """By the thread that omni started."""

    def add(self, thread: Thread) -> None:
        self.jobs.add_root(thread.id)
        if thread.rollouts:
            self._rollouts[thread.id] = thread.rollouts
            for subagent in thread.rollouts.feeds.keys() - {thread.id}:
                self.jobs.add_subagent(thread.id, subagent)

    async def give_up(self, thread: Thread) -> None:
        self.given_up.add(thread.id)
        await self.unload_unused()

    async def unload_unused(self) -> None:
        unused = {thread for thread in self.given_up if not self.jobs.under(thread)}
        self.given_up -= unused
        for thread in [each for root in unused for each in self.jobs.family(root)]:
            with suppress(OmniError):
                await self._server.call("thread/unsubscribe", threadId=thread)
        for root in unused:
            if self._rollouts.pop(root, None):
                await trio.to_thread.run_sync(remove_all, [self._scratch.folder / root])

    # Rollouts

    def feed_of(self, thread: str) -> Feed | None:
        return next(
            filter(None, (each.feeds.get(thread) for each in self._rollouts.values())), None
        )

    def ready_lines(self, *, is_quiet: bool) -> Iterator[Notification]:
        for rollouts in list(self._rollouts.values()):
            yield from rollouts.ready(is_quiet=is_quiet)

    def claim_reviewers(self) -> None:
        for root, rollouts in self._rollouts.items():
            rollouts.claim_reviewers(self.jobs.family(root))

    def keep_subagents(self, current: Thread, method: str, params: Json) -> None:
        """Copies their rollouts as they grow, so that they outlive the engine even in a crash."""
        if not method.startswith(("turn/", "item/started", "item/completed")):
            return
        item = params.get("item") or {}
        named = {params.get("threadId"), item.get("agentThreadId")}
        named.update(item.get("receiverThreadIds") or ())
        for root, rollouts in self._rollouts.items():
            for subagent in (each for each in self.jobs.family(root)[1:] if each in named):
                rollouts.keep(subagent)
                if root == current.id and (tracker := current.turns.tracker):
                    tracker.add_subagent(subagents.name_of(root, subagent))

    # Jobs

    async def stop(self, work: Work) -> None:
        if work.job.kind == "command":
            await self._server.terminate(work.thread, work.job.id)
        else:
            spared = self.jobs.running
            await self._server.interrupt(work.thread, self.jobs.turns.get(work.thread))
            await self.end_commands(work.thread, spared)

    async def end_commands(self, thread: str, spared: Iterable[Job]) -> None:
        """Codex leaves running even the command that an interrupted turn was waiting for."""
        for process in set(await self._server.terminals(thread)) - {job.id for job in spared}:
            await self._server.terminate(thread, process)
