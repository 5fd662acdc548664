"""What opencode is started with, and what it says of its own settings and models."""

import json
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from msgspec import Struct

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common import unmask
from omni_daemon.engines.common.folder_settings import load, lookup, parse_json
from omni_daemon.engines.opencode import paths
from omni_daemon.engines.opencode.client import Server, open_server
from omni_daemon.engines.opencode.errors import LOG_IN
from omni_daemon.engines.opencode.records import Json, Shape
from omni_daemon.engines.opencode.rules import Agent
from omni_protocol.errors import OmniError
from omni_protocol.views import EngineCommand, Menu, Model, Window

_SHOWN_CHOICES = 12
_THINKING_SYNONYMS = {"off": "none"}
# opencode keeps at most this much of a window for the reply, and of an input limit for a summary.
_MOST_OUTPUT = 32_000
_MOST_RESERVED = 20_000


class _Limit(Shape):
    context: float = 0
    input: float | None = None
    output: float = 0


class _Model(Shape):
    limit: _Limit
    name: str = ""
    capabilities: Json = {}
    variants: dict[str, Any] = {}


class _Provider(Shape):
    id: str
    models: dict[str, _Model]


class _Providers(Shape):
    providers: list[_Provider]
    default: dict[str, str]


class _AgentWithModel(Agent):
    model: Json | None = None


class Command(Shape):
    name: str
    description: str | None = None
    source: str | None = None
    hints: list[str] = []
    template: Any = None
    agent: str | None = None
    subtask: bool | None = None


class Setup(Struct, kw_only=True):
    """The user's settings, as opencode has merged them."""

    config: Json
    agents: Sequence[Agent]
    """The first is the default."""
    models: dict[str, _Model]
    """They are named `provider/model`."""
    default_model: str | None

    @property
    def mcp_servers(self) -> list[str]:
        servers = self.config.get("mcp") or {}
        return [name for name in servers if lookup(servers, name, "enabled") is not False]

    def agent_for(self, command: Command | None, launch: Launch) -> Agent:
        """Returns the agent that leads the turn. A command may name one, such as `plan`."""
        name = command.agent if command and not command.subtask else None
        name = "plan" if launch.permissions == "plan" else name
        named = (each for each in self.agents if each.name == name and each.mode != "subagent")
        return next(named, self.agents[0])

    def menu(self, commands: Sequence[Command]) -> Menu:
        entries = (
            EngineCommand(
                name=f"/{each.name}",
                description=each.description or "",
                argument_hint=" ".join(each.hints),
                kind="skill" if each.source == "skill" else "command",
            )
            for each in commands
        )
        models = (Model(name=name, title=model.name) for name, model in self.models.items())
        return Menu(commands=tuple(entries), models=tuple(models))

    def model(self, launch: Launch) -> str:
        """Returns the model's full name. Its provider may be left out if only one offers it."""
        if not (wanted := launch.model or self.default_model):
            raise OmniError("not_logged_in", "opencode has no provider to use.", LOG_IN)
        if wanted in self.models:
            return wanted
        matches = [name for name in self.models if name.partition("/")[2] == wanted]
        if len(matches) == 1:
            return matches[0]
        message = f"opencode has no model {wanted}. {_listing(matches or self.models)}"
        hint = "`opencode models` lists them, and `opencode auth login` adds a provider."
        raise OmniError("unknown_model", message, hint)

    def variant(self, launch: Launch) -> str | None:
        """Returns opencode's name for the thinking level."""
        if not (level := launch.thinking):
            return None
        offered = self.models[model := self.model(launch)].variants
        for name in (level, _THINKING_SYNONYMS.get(level)):
            if name in offered:
                return name
        message = f"{model} has no thinking level {level} in opencode. {_listing(offered)}"
        raise OmniError("unsupported", message, "Choose another level or model.")

    def sees_images(self, model: str) -> bool:
        return lookup(self.models[model].capabilities, "input", "image") is not False

    def window(self, launch: Launch) -> Window | None:
        limit = self.models[model := self.model(launch)].limit
        if not limit.context:
            return None
        output = min(limit.output, _MOST_OUTPUT) or _MOST_OUTPUT
        reserved = lookup(self.config, "compaction", "reserved") or min(output, _MOST_RESERVED)
        usable = int(limit.input - reserved if limit.input else limit.context - output)
        compacts = lookup(self.config, "compaction", "auto") is not False and usable > 0
        return Window(
            tokens=int(limit.input or limit.context),
            compacts_at=usable if compacts else None,
            model=model,
        )


def _listing(offered: Collection[str]) -> str:
    more = ", and more" if len(offered) > _SHOWN_CHOICES else ""
    return f"It offers {', '.join(list(offered)[:_SHOWN_CHOICES]) or 'no choice'}{more}."


async def _ask_for_setup(server: Server, launch: Launch) -> Setup:
    config = await server.get("/config", Json)
    agents = await server.get("/agent", list[_AgentWithModel])
    offer = await server.get("/config/providers", _Providers)
    models = {
        f"{provider.id}/{name}": model
        for provider in offer.providers
        for name, model in provider.models.items()
    }
    # This is the order in which opencode looks for a model when it is given none.
    recent = map(_name, lookup(load(paths.recent_models(launch.env)), "recent") or ())
    configured = config.get("provider") or offer.default
    candidates = [
        agents[0].model and _name(agents[0].model),
        config.get("model"),
        *(name for name in recent if name in models),
        *(f"{key}/{name}" for key, name in offer.default.items() if key in configured),
    ]
    default = next((name for name in candidates if isinstance(name, str)), None)
    return Setup(config=config, agents=agents, models=models, default_model=default)


def _name(model: object) -> str:
    return f"{lookup(model, 'providerID')}/{lookup(model, 'modelID')}"


def may_run_servers(launch: Launch) -> bool:
    """An MCP server may write as it starts."""
    return launch.tools and launch.permissions != "read-only"


def _environment(launch: Launch, database: Path, stopped: Sequence[str]) -> dict[str, str]:
    own = parse_json(launch.env.get("OPENCODE_CONFIG_CONTENT", ""))
    if own is None:
        raise OmniError("config", "$OPENCODE_CONFIG_CONTENT is not JSON.", "Correct or unset it.")
    servers = {name: {"enabled": False} for name in stopped} | {
        each.name: {"type": "local", "command": [each.command, *each.args], "environment": each.env}
        for each in unmask.servers_to_run(launch)
    }
    config = own | {
        # omni takes snapshots of its own, and these would outlive the session.
        "snapshot": False,
        "mcp": own.get("mcp", {}) | servers,
        "experimental": own.get("experimental", {}) | {"continue_loop_on_deny": True},
    }
    return {
        **launch.env,
        "OPENCODE_CONFIG_CONTENT": json.dumps(config),
        "OPENCODE_DB": str(database),
        # Pruning would take old tool outputs from the model unseen.
        "OPENCODE_DISABLE_PRUNE": "1",
        # Such a sub-agent would begin turns of which omni knows nothing.
        "OPENCODE_EXPERIMENTAL_BACKGROUND_SUBAGENTS": "false",
        # At its usual level, the log in the user's folder has every command.
        "OPENCODE_LOG_LEVEL": "ERROR",
    }


@asynccontextmanager
async def start(
    command: Sequence[str], launch: Launch, database: Path
) -> AsyncIterator[tuple[Server, Setup]]:
    """Starts opencode on a database of its own, so that the user's list of sessions stays theirs.

    An MCP server can be turned off only by name and only at the start, but none runs before it is
    needed. So where none may run, a first start finds their names.
    """
    async with open_server(command, launch.cwd, _environment(launch, database, ())) as server:
        setup = await _ask_for_setup(server, launch)
        own = {each.name for each in unmask.servers_to_run(launch)}
        if may_run_servers(launch) or own.issuperset(setup.mcp_servers):
            yield server, setup
            return
    env = _environment(launch, database, setup.mcp_servers)
    async with open_server(command, launch.cwd, env) as server:
        yield server, setup
