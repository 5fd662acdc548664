"""Asks Codex's command line for what its server does not tell."""

import json
import subprocess
from collections.abc import Sequence
from typing import Any

from omni_daemon.engines.base import Launch
from omni_daemon.engines.codex.records import Json
from omni_protocol.errors import OmniError

# A model's entry brings these tools with it, and no setting takes them away.
_NO_TOOLS: Json = {
    "tool_mode": "direct",
    "apply_patch_tool_type": None,
    "experimental_supported_tools": [],
    "supports_search_tool": False,
    "multi_agent_version": None,
}


def _ask(codex: Sequence[str], words: str, launch: Launch, failure: str) -> Any:
    try:
        output = subprocess.check_output(
            [*codex, *words.split()],
            cwd=launch.cwd,
            env=launch.env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=60,
        )
        return json.loads(output)
    except (OSError, subprocess.SubprocessError, ValueError):
        raise OmniError("unsupported", failure, f"Run `codex {words}` to see why.") from None


def mcp_servers(codex: Sequence[str], launch: Launch) -> list[str]:
    """Returns the names of all MCP servers, including those of plugins."""
    failure = "Codex did not list its MCP servers, which read-only must turn off."
    return [server["name"] for server in _ask(codex, "mcp list --json", launch, failure)]


def models(codex: Sequence[str], launch: Launch) -> list[Json]:
    return list(_ask(codex, "debug models", launch, "Codex did not list its models.")["models"])


def models_without_tools(codex: Sequence[str], launch: Launch) -> Json:
    """Returns a catalog of models, for the setting `model_catalog_json`."""
    return {"models": [model | _NO_TOOLS for model in models(codex, launch)]}
