"""All that decides which engine a session needs, and what context that engine is given."""

import os
import tempfile

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.engines.base import Adapter, Environment, Health, Launch, Target
from omni_daemon.engines.tool_work import work_of
from omni_daemon.history import attachments, moves
from omni_daemon.history.budget import Recipient, Reserve
from omni_daemon.history.calibration import calibrated
from omni_daemon.history.context import ChainEntry, Context, derive, remedies_in
from omni_daemon.history.tokens import text_tokens
from omni_daemon.runtime import trusted_folders
from omni_daemon.runtime.environments import interchangeable
from omni_daemon.store import modes
from omni_daemon.system.config import Config, EngineConfig
from omni_protocol import paths
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message, Note
from omni_protocol.settings import McpServer
from omni_protocol.views import Session, Window


class EngineSpec(Struct, frozen=True, kw_only=True):
    adapter: Adapter
    launch: Launch
    reported: Window | None = None
    """What an engine last said of the model's window."""
    cache_key: str = ""
    """See `Engine.load`."""
    move_notice: Message | None = None

    @property
    def window(self) -> int:
        """The largest request that the model takes, in tokens."""
        configured, reported = self.launch.config.context_tokens, self.reported
        if reported is None:
            return configured or self.adapter.window(self.launch.model)
        if configured and reported.enforced:
            return min(configured, reported.tokens)
        return configured or reported.tokens

    @property
    def is_window_known(self) -> bool:
        return bool(self.reported or self.launch.config.context_tokens)

    @property
    def stated_window(self) -> int | None:
        """The window if the user or the server gave it. An engine's own table may be wrong."""
        is_stated = self.launch.config.context_tokens or (self.reported and self.reported.enforced)
        return self.window if is_stated else None

    @property
    def shown_window(self) -> int | None:
        """See `Session.window`."""
        compacts_at = self.reported.compacts_at if self.reported else None
        return min(self.window, compacts_at or self.window) if self.is_window_known else None

    def target(self, repairs: frozenset[str]) -> Target:
        return Target(
            model=self.launch.model,
            resolved_model=self.reported.model if self.reported else None,
            window=self.reported.tokens if self.reported else None,
            config=self.launch.config,
            repairs=repairs,
        )

    def derives_like(self, other: "EngineSpec") -> bool:
        """Whether two specs of one engine are sure to give the same context for a history."""
        return (self.launch.model, self.reported) == (other.launch.model, other.reported)

    def of_family(self, family: int) -> "EngineSpec":
        return replace(self, cache_key=f"{family:012x}")

    def with_live_settings_of(self, other: "EngineSpec") -> "EngineSpec":
        """Returns it with those settings of `other` that `Engine.configure` may change."""
        wanted = other.launch
        launch = replace(self.launch, model=wanted.model, thinking=wanted.thinking)
        return replace(self, launch=launch, reported=other.reported).with_mode_of(wanted)

    def with_mode_of(self, wanted: Launch) -> "EngineSpec":
        launch = replace(
            self.launch, permissions=wanted.permissions, resumes_planning=wanted.resumes_planning
        )
        return replace(self, launch=launch)

    def with_env(self, env: Environment) -> "EngineSpec":
        return replace(self, launch=replace(self.launch, env=env))

    def can_stand_in_for(self, other: "EngineSpec") -> bool:
        same_but_env = replace(self.launch, env=other.launch.env) == other.launch
        return same_but_env and interchangeable(self.launch.env, other.launch.env)

    def untrusted(self) -> Problem | None:
        """Returns a refusal if an untrusted folder would have the engine run something."""
        launch = self.launch
        if launch.trusted or not (supplied := [*self.adapter.supplied(launch)]):
            return None
        # The answer holds for every engine, so the question shows what each would run.
        for kind in registry.VENDORS:
            if kind != self.adapter.kind:
                other = replace(launch, name=kind, config=EngineConfig(kind=kind))
                supplied += registry.adapter_for(kind).supplied(other)
        return trusted_folders.refusal(launch.cwd, supplied)

    def require_trust(self) -> None:
        if problem := self.untrusted():
            raise OmniError.of(problem)

    async def health(self) -> Health:
        """Even to answer this, an engine may run what its directory supplies."""
        if self.launch.trusted:
            return await self.adapter.health(self.launch)
        # Engines also read the folders above, and anyone can write to /tmp.
        private = paths.data_folder() if os.access(paths.data_folder(), os.W_OK) else None
        with tempfile.TemporaryDirectory(dir=private, ignore_cleanup_errors=True) as empty:
            return await self.adapter.health(replace(self.launch, cwd=empty))

    def require_room(self, context: Context) -> None:
        """Refuses a prompt that is larger than the whole window of a server which may cut it."""
        size = context.recipient.scale.of(context.prompt) if context.prompt else 0
        if self.reported and self.reported.enforced and size > self.window:
            message = f"This needs about {size:,} tokens, over the limit of {self.window:,}."
            raise OmniError("context_too_long", message)

    def context(self, links: list[ChainEntry], prompt: Message | None = None) -> Context:
        """Returns what the engine is loaded with, which is also what `omni context` shows."""
        context = self.derive(links, prompt)
        if self.move_notice:
            context.messages = moves.with_notice(context.messages, self.move_notice)
        target = self.target(context.repairs)
        fitted = attachments.fit(context.with_prompt, self.adapter.attachment_limits(target))
        messages = list(fitted.messages)
        if context.prompt:
            context.prompt = messages.pop()
        adapted = self.adapter.adapt(messages, target)
        context.messages = list(adapted.messages)
        context.tokens = context.recipient.scale.total(context.messages)
        context.notes += (Note("engine", text) for text in (*fitted.notes, *adapted.notes))
        losses = (Note("engine", text) for text in fitted.losses)
        context.untold = [loss for loss in losses if all(loss != item.entry for item in links)]
        return context

    def derive(self, links: list[ChainEntry], prompt: Message | None = None) -> Context:
        """Returns the context before the adapter has changed it."""
        launch, reported = self.launch, self.reported
        scale = calibrated(links, self.adapter.kind, (reported and reported.model) or launch.model)
        reserve = self._reserve(system=scale.of_estimate(text_tokens(launch.system or "")))
        recipient = Recipient(
            engine=launch.name,
            model=launch.model,
            stated_window=self.stated_window,
            scale=scale,
            reserve=reserve,
            describe_call=work_of,
        )
        limits = self.adapter.attachment_limits(self.target(remedies_in(links, recipient)))
        recipient = replace(recipient, attachment_limits=limits)
        return derive(links, self.adapter.kind, self.window, prompt, recipient)

    def _reserve(self, system: int) -> Reserve:
        if (reported := self.reported) is None:
            # The adapter's guess at a window has left out the engine's own prompt already.
            return Reserve(engine=0, system=system, for_reply=True)
        if not reported.compacts_at or reported.tokens != self.window:
            return Reserve(engine=reported.reserved, system=system, for_reply=True)
        if reported.reserved is None:
            # A guess that is too high would cut a history before the engine could compact it.
            return Reserve(engine=max(reported.tokens - reported.compacts_at, 0) // 2)
        return Reserve(engine=reported.reserved, system=system)


def spec_for(
    config: Config,
    session: Session,
    system: str | None,
    env: Environment,
    mcp_servers: tuple[McpServer, ...] = (),
) -> EngineSpec:
    adapter, table = registry.lookup(config, session.engine)
    move_notice = moves.as_message(session)
    if not move_notice and (move := moves.describe_move(session)):
        system = f"{system}\n\n{move}" if system else move
    launch = Launch(
        name=session.engine,
        config=table,
        cwd=session.cwd,
        env=env,
        model=session.model or table.model,
        thinking=session.thinking or table.thinking,
        permissions=modes.chosen(session),
        resumes_planning=modes.resumes_planning(session),
        system=system,
        mcp_servers=mcp_servers,
        trusted=trusted_folders.is_trusted(adapter, env, session.cwd),
    )
    reported = session.reported_window
    return EngineSpec(adapter=adapter, launch=launch, reported=reported, move_notice=move_notice)
