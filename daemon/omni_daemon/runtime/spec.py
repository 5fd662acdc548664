"""All that decides which engine a session needs, and what context that engine is given."""

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.engines import registry
from omni_daemon.engines.base import Adapter, Environment, Launch, Target
from omni_daemon.history import moves
from omni_daemon.history.context import ChainEntry, Context, derive
from omni_daemon.runtime import trusted_folders
from omni_daemon.runtime.environments import interchangeable
from omni_daemon.system.config import Config, EngineConfig
from omni_protocol.errors import OmniError, Problem
from omni_protocol.messages import Message, Note
from omni_protocol.settings import McpServer
from omni_protocol.views import Session

# The history may fill this share of a window. The rest is for the engine's prompt and a reply.
_USABLE_SHARE = 0.85


class EngineSpec(Struct, frozen=True, kw_only=True):
    adapter: Adapter
    launch: Launch
    window: int
    """How many tokens of history the model can take."""
    cache_key: str = ""
    """See `Engine.load`."""
    move_notice: Message | None = None

    def of_family(self, family: int) -> "EngineSpec":
        return replace(self, cache_key=f"{family:012x}")

    def with_live_settings_of(self, other: "EngineSpec") -> "EngineSpec":
        """Returns it with those settings of `other` that `Engine.configure` may change."""
        wanted = other.launch
        launch = replace(
            self.launch,
            model=wanted.model,
            thinking=wanted.thinking,
            permissions=wanted.permissions,
        )
        return replace(self, launch=launch, window=other.window)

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

    def context(self, links: list[ChainEntry], prompt: Message | None = None) -> Context:
        """Returns what the engine is loaded with, which is also what `omni context` shows."""
        context = derive(links, self.adapter.kind, self.window, prompt)
        if self.move_notice:
            context.messages = moves.with_notice(context.messages, self.move_notice)
        target = Target(model=self.launch.model, config=self.launch.config)
        fitted = self.adapter.fit_attachments(context.messages, target)
        adapted = self.adapter.adapt_for(fitted.messages, target)
        of_engine = [*fitted.notes, *adapted.notes]
        notes = [*context.notes, *(Note("engine", text) for text in of_engine)]
        return Context(list(adapted.messages), notes, context.new_cut)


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
        permissions=session.permissions,
        system=system,
        mcp_servers=mcp_servers,
        trusted=trusted_folders.is_trusted(adapter, env, session.cwd),
    )
    reported = int((session.window or 0) * _USABLE_SHARE)
    window = table.context_tokens or max(adapter.window(launch.model), reported)
    return EngineSpec(adapter=adapter, launch=launch, window=window, move_notice=move_notice)
