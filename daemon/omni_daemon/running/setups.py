"""From a session's record to what its engine is started with and given."""

from msgspec import Struct
from msgspec.structs import replace

from omni_daemon.config import Config
from omni_daemon.engines import registry
from omni_daemon.engines.base import Adapter, Environment, Launch
from omni_daemon.history.context import Context, Link, derive
from omni_daemon.running.environments import interchangeable
from omni_protocol.messages import Message, Note
from omni_protocol.settings import McpServer
from omni_protocol.views import Session

# Of a window that an engine reports, the share that is left beside its own prompt and a reply.
_USABLE_SHARE = 0.85


class Setup(Struct, frozen=True):
    adapter: Adapter
    launch: Launch
    window: int

    def can_stand_in_for(self, other: "Setup") -> bool:
        same_but_env = replace(self.launch, env=other.launch.env) == other.launch
        return same_but_env and interchangeable(self.launch.env, other.launch.env)

    def context(self, links: list[Link], prompt: Message | None = None) -> Context:
        """Exactly what the engine is loaded with, and what `omni context` shows."""
        context = derive(links, self.adapter.kind, self.window, prompt)
        adapted = self.adapter.adapt(context.messages)
        notes = [*context.notes, *(Note("engine", text) for text in adapted.notes)]
        return Context(list(adapted.messages), notes, context.new_cut)


def setup_for(
    config: Config,
    session: Session,
    system: str | None,
    env: Environment,
    mcp_servers: tuple[McpServer, ...] = (),
) -> Setup:
    adapter, table = registry.lookup(config, session.engine)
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
    )
    reported = int((session.window or 0) * _USABLE_SHARE)
    return Setup(
        adapter, launch, table.context_tokens or max(adapter.window(launch.model), reported)
    )
