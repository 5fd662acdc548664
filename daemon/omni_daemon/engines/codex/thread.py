"""One of a server's threads: adding to its history and changing its settings."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import msgspec
import trio

from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex import compaction, reload, settings, truncation
from omni_daemon.engines.codex.client import Server
from omni_daemon.engines.codex.context import readable_by
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.codex.rollouts import Rollouts
from omni_daemon.engines.codex.settings import UserSetup
from omni_daemon.engines.codex.state import Tracker, has_state
from omni_daemon.engines.codex.steering import Steering
from omni_daemon.engines.codex.turns import Turns
from omni_daemon.engines.codex.window import window_of
from omni_protocol.messages import Message
from omni_protocol.settings import Permissions
from omni_protocol.views import Window

# Codex compacts a history that moves to a model with another `comp_hash`, and a thread keeps the
# kind of tools that it began with.
_MODEL_TRAITS = ("comp_hash", "tool_mode", "multi_agent_version")


class Thread:
    def __init__(
        self,
        *,
        server: Server,
        own: UserSetup,
        started: Json,
        output_limit: int,
        rollouts: Rollouts | None,
        tracker: Tracker | None,
        steering: Steering,
    ) -> None:
        """A thread that Codex does not store has neither `rollouts` nor a `tracker`."""
        self.rollouts = rollouts
        self.id: str = started["thread"]["id"]
        self.turns = Turns(
            self.id, started["model"], truncation.budget(output_limit), tracker, steering
        )
        self.effort: str | None = started.get("reasoningEffort")
        self._server, self._own, self._output_limit = server, own, output_limit
        self._traced_compactions = count()

    async def call(self, method: str, **params: object) -> Json:
        return dict(await self._server.call(method, threadId=self.id, **params))

    async def extend_to(self, context: Sequence[Message], *, is_first: bool = False) -> bool:
        """Adds what the context has at its end. Returns False if that cannot make them equal."""
        remembered, context = self.turns.remembered, readable_by(self.turns.model, context)
        items = await trio.to_thread.run_sync(reload.missing_items, remembered, context)
        if items is None or not self.turns.reader.exact:
            return False
        if items:
            added = context[len(remembered) :]
            # Only a new thread can take on the state that a redo brings back.
            if (has_state(added) and not is_first) or reload.output_limit(
                added
            ) > self._output_limit:
                return False
            if self.turns.tracker and added and not is_first:
                self.turns.tracker.place_before(added[0].id)
            encoded = await trio.to_thread.run_sync(msgspec.json.encode, items)
            await self.call("thread/inject_items", items=msgspec.Raw(encoded))
        self.turns.remember(context)
        return True

    async def add_prompt(self, prompt: Message) -> None:
        await self.call("thread/inject_items", items=reload.items_of([prompt]))
        self.turns.remember([*self.turns.remembered, prompt])

    async def set_planning(self, *, is_on: bool) -> None:
        """Gives the model Codex's instructions for the mode. They enforce nothing."""
        chosen = {"model": self.turns.model, "reasoning_effort": self.effort}
        mode = {"mode": "plan" if is_on else "default", "settings": chosen}
        await self.call("thread/settings/update", collaborationMode=mode)

    async def configure(self, before: Launch, launch: Launch) -> bool:
        """Returns False, and changes nothing, unless the thread can become as a new one would."""
        update: Json = {}
        if launch.permissions != before.permissions:
            if (mode := await self._mode(before, launch)) is None:
                return False
            update |= mode | {"approvalsReviewer": settings.reviewer(launch)}
        model = self.turns.model
        if (launch.model, launch.thinking) != (before.model, before.thinking):
            listed = await self._server.models()
            wanted = settings.model_for(launch, self._own, listed)
            if not wanted or not await self._can_switch(model, wanted, launch):
                return False
            model = wanted
            effort = launch.thinking or self._own.settings.get("model_reasoning_effort")
            effort = effort or listed.get(model, {}).get("defaultReasoningEffort")
            # No update takes a level away, as a model that Codex does not list would need.
            if lacks_level(listed.get(model), launch) or (before.thinking and not effort):
                return False
            update |= {"model": model, "effort": effort}
        await self.call("thread/settings/update", **update)
        self.turns.model, self.effort = model, update.get("effort", self.effort)
        if (launch.permissions == "plan") != (before.permissions == "plan"):
            await self.set_planning(is_on=launch.permissions == "plan")
        if tracker := self.turns.tracker:
            tracker.terms = settings.terms(launch, self._own, model)
        return True

    def own_mode(self, launch: Launch) -> Permissions | None:
        return settings.own_mode(launch, self._own)

    async def window(self, launch: Launch) -> Window | None:
        catalog = await self._server.catalog(launch, self._own.settings)
        model = self.turns.model
        return window_of(model, catalog.get(model, {}), self._own.settings)

    async def _mode(self, before: Launch, launch: Launch) -> Json | None:
        modes = {before.permissions, launch.permissions}
        if "read-only" in modes or ("plan" in modes and not self._own.holds_calls):
            return None  # These are then made of settings that a thread reads only as it starts.
        if mode := settings.mode_update(launch, self._own):
            return mode
        rules = await self._server.own_rules(self._own)
        profile = (rules.get("activePermissionProfile") or {}).get("id")
        sandbox = {"permissions": profile} if profile else {"sandboxPolicy": rules["sandbox"]}
        return {"approvalPolicy": rules["approvalPolicy"], **sandbox}

    async def _can_switch(self, old: str, new: str, launch: Launch) -> bool:
        if old == new:
            return True
        if readable_by(new, self.turns.remembered) != self.turns.remembered:
            return False
        catalog = await self._server.catalog(launch, self._own.settings)
        was, now = (catalog.get(name, {}) for name in (old, new))
        return all(was.get(trait) == now.get(trait) for trait in _MODEL_TRAITS)

    async def compacted_history(self, trace: Path) -> list[Json] | None:
        """Returns what the compaction that has just ended left, unless it wrote a plain summary."""
        if self.turns.has_summary:
            return None
        return await compaction.compacted_history(trace, self.id, next(self._traced_compactions))


def lacks_level(listed: Json | None, launch: Launch) -> bool:
    if not (listed and launch.thinking):
        return False
    levels = [each["reasoningEffort"] for each in listed["supportedReasoningEfforts"]]
    return launch.thinking not in levels
