"""The kinds of engine, and the names that lead to them."""

import difflib
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name

from omni_daemon.engines.base import Adapter, Environment
from omni_daemon.engines.common.tools import Tools
from omni_daemon.history.charges import Charge
from omni_daemon.system.config import Config, EngineConfig
from omni_protocol.errors import OmniError

# By name, so that the daemon starts without importing engines that it may never use.
_VENDORS = {
    "claude": "omni_daemon.engines.claude.adapter:ClaudeAdapter",
    "codex": "omni_daemon.engines.codex.adapter:CodexAdapter",
    "gemini": "omni_daemon.engines.gemini.adapter:GeminiAdapter",
    "opencode": "omni_daemon.engines.opencode.adapter:OpencodeAdapter",
    "pi": "omni_daemon.engines.pi.adapter:PiAdapter",
}
_ADAPTERS = _VENDORS | {
    "chat": "omni_daemon.engines.chat.adapter:ChatAdapter",
    "acp": "omni_daemon.engines.acp.adapter:AcpAdapter",
    "demo": "omni_daemon.engines.demo:DemoAdapter",
}

VENDORS = tuple(_VENDORS)
"""These engines need no table in config.toml. The first one installed is the default."""


@cache
def adapter_for(kind: str) -> Adapter:
    adapter: Adapter = resolve_name(_ADAPTERS[kind])()
    return adapter


def all_adapters() -> list[Adapter]:
    return [adapter_for(kind) for kind in _ADAPTERS]


def all_tools() -> list[Tools]:
    """Returns `TOOLS` from each engine's tools.py, where it has one. No adapter is imported."""
    modules = (f"{adapter.rpartition('.')[0]}.tools" for adapter in _ADAPTERS.values())
    return [resolve_name(f"{module}:TOOLS") for module in modules if find_spec(module)]


def charges_in(kind: str, path: Path) -> Iterable[Charge]:
    """Returns each request that an engine's session file records. One may be there many times."""
    module = f"{_VENDORS[kind].rpartition('.')[0]}.charges"
    charges: Iterable[Charge] = resolve_name(f"{module}:charges_in")(path)
    return charges


def names(config: Config) -> list[str]:
    return list(dict.fromkeys([*VENDORS, *config.engines]))


def kind_of(config: Config, name: str) -> str:
    table: EngineConfig | None = config.engines.get(name)
    return table.kind if table else name


def lookup(config: Config, name: str) -> tuple[Adapter, EngineConfig]:
    table: EngineConfig | None = config.engines.get(name)
    if table is None and name in (*VENDORS, "demo"):
        table = EngineConfig(kind=name)
    if table is None:
        close = difflib.get_close_matches(name, names(config), 1)
        hint = f"Did you mean {close[0]}?" if close else f"Use {', '.join(names(config))}."
        raise OmniError("not_found", f"There is no engine {name}.", hint)
    if table.kind not in _ADAPTERS:
        message = f"[engines.{name}] has no known `kind`."
        raise OmniError("config", message, f"Set it to one of {', '.join(_ADAPTERS)}.")
    return adapter_for(table.kind), table


def is_installed(config: Config, name: str, env: Environment) -> bool:
    try:
        adapter, table = lookup(config, name)
        adapter.command(table, env)
    except OmniError:
        return False
    return True


def default_name(config: Config, env: Environment) -> str:
    installed = (name for name in VENDORS if is_installed(config, name, env))
    return config.default_engine or next(installed, VENDORS[0])
