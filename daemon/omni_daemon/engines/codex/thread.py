"""One of a server's threads: starting it, adding to its history and changing its settings."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import msgspec
import trio

from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex import compaction, errors, reload, settings, truncation
from omni_daemon.engines.codex.client import Server
from omni_daemon.engines.codex.records import Json
from omni_daemon.engines.codex.settings import UserSetup
from omni_daemon.engines.codex.turns import Turns
from omni_protocol.errors import OmniError
from omni_protocol.messages import Message

# Codex compacts a history that moves to a model with another `comp_hash`, and a thread keeps the
# kind of tools that it began with.
_MODEL_TRAITS = ("comp_hash", "tool_mode", "multi_agent_version")


class Thread:
    def __init__(
        self, *, server: Server, own: UserSetup, launch: Launch, started: Json, output_limit: int
    ) -> None:
        self.id: str = started["thread"]["id"]
        self.turns = Turns(self.id, started["model"], truncation.budget(output_limit))
        self._server, self._own, self._output_limit = server, own, output_limit
        self._first_launch, self._started = launch, started
        self._traced_compactions = count()

    async def call(self, method: str, **params: object) -> Json:
        return dict(await self._server.call(method, threadId=self.id, **params))

    async def extend_to(self, context: Sequence[Message]) -> bool:
        """Adds what the context has at its end. Returns False if that cannot make them equal."""
        remembered = self.turns.remembered
        items = await trio.to_thread.run_sync(reload.missing_items, remembered, context)
        if items is None or not self.turns.reader.exact:
            return False
        if items:
            if reload.output_limit(context[len(remembered) :]) > self._output_limit:
                return False
            encoded = await trio.to_thread.run_sync(msgspec.json.encode, items)
            await self.call("thread/inject_items", items=msgspec.Raw(encoded))
        self.turns.remember(context)
        return True

    async def add_prompt(self, prompt: Message) -> None:
        await self.call("thread/inject_items", items=reload.items_of([prompt]))
        self.turns.remember([*self.turns.remembered, prompt])

    async def configure(self, before: Launch, launch: Launch) -> bool:
        """Returns False, and changes nothing, unless the thread can become as a new one would."""
        update: Json = {}
        if launch.permissions != before.permissions:
            if (mode := self._mode(before, launch)) is None:
                return False
            update |= mode
        model = self.turns.model
        if (launch.model, launch.thinking) != (before.model, before.thinking):
            listed = await self._server.models()
            default = next((name for name, each in listed.items() if each["isDefault"]), None)
            wanted = launch.model or self._own.settings.get("model") or default
            if not wanted or not await self._can_switch(model, wanted, launch):
                return False
            model = wanted
            effort = launch.thinking or self._own.settings.get("model_reasoning_effort")
            effort = effort or listed.get(model, {}).get("defaultReasoningEffort")
            # No update takes a level away, as a model that Codex does not list would need.
            if _lacks_level(listed.get(model), launch) or (before.thinking and not effort):
                return False
            update |= {"model": model, "effort": effort}
        await self.call("thread/settings/update", **update)
        self.turns.model = model
        return True

    def _mode(self, before: Launch, launch: Launch) -> Json | None:
        if "read-only" in (before.permissions, launch.permissions):
            return None  # It also decides which hooks and servers run.
        if mode := settings.mode_update(launch, self._own):
            return mode
        # The user's own rules hold, and Codex tells what they come to only as a thread starts.
        if launch.permissions != self._first_launch.permissions:
            return None
        profile = (self._started.get("activePermissionProfile") or {}).get("id")
        sandbox = (
            {"permissions": profile} if profile else {"sandboxPolicy": self._started["sandbox"]}
        )
        return {"approvalPolicy": self._started["approvalPolicy"], **sandbox}

    async def _can_switch(self, old: str, new: str, launch: Launch) -> bool:
        if old == new:
            return True
        catalog = await self._server.catalog(launch)
        was, now = (catalog.get(name, {}) for name in (old, new))
        return all(was.get(trait) == now.get(trait) for trait in _MODEL_TRAITS)

    async def compacted_history(self, trace: Path) -> list[Json] | None:
        """Returns what the compaction that has just ended left, unless it wrote a plain summary."""
        if self.turns.has_summary:
            return None
        return await compaction.compacted_history(trace, self.id, next(self._traced_compactions))


def _lacks_level(listed: Json | None, launch: Launch) -> bool:
    if not (listed and launch.thinking):
        return False
    levels = [each["reasoningEffort"] for each in listed["supportedReasoningEfforts"]]
    return launch.thinking not in levels


async def start_thread(
    server: Server,
    own: UserSetup,
    launch: Launch,
    scratch: Path,
    context: Sequence[Message],
    *,
    after_clear: bool = False,
) -> Thread:
    """Starts a thread with this history, and with it the user's hooks and MCP servers."""
    # One limit, fixed at a thread's start, cuts both old results and new ones.
    usual = own.settings.get("tool_output_token_limit") or truncation.USUAL_LIMIT
    limit = max(usual, await trio.to_thread.run_sync(reload.output_limit, context))
    parameters = settings.thread_parameters(launch, own, scratch, limit)
    if after_clear:
        parameters["sessionStartSource"] = "clear"
    started = await server.call("thread/start", **parameters)
    if not started["thread"].get("ephemeral"):
        raise errors.lacking("threads that are never saved")
    profile = (started.get("activePermissionProfile") or {}).get("id")
    if parameters.get("permissions", profile) != profile:
        raise errors.lacking("the permission profiles that read-only needs")
    model = started["model"]
    if launch.thinking and _lacks_level((await server.models()).get(model), launch):
        message = f"{model} has no thinking level {launch.thinking}."
        hint = "Choose a lower one with `omni retry --thinking LEVEL`, or another model."
        raise OmniError("unsupported", message, hint)
    thread = Thread(server=server, own=own, launch=launch, started=started, output_limit=limit)
    await thread.extend_to(context)
    return thread
