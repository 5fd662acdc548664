"""Hooks that may guard a prompt or a tool. Where one could not run, the engine is refused."""

import re
from collections.abc import Sequence

from omni_daemon.engines.base import Launch
from omni_protocol.errors import OmniError, Problem

NEEDS_A_SERVER = "it calls an MCP server, and read-only starts none"

_NAME = re.compile(r"\s*([\w-]+)(\.\*)?\s*")


def may_cover(matcher: str | None, tools: Sequence[str]) -> bool:
    """Assumes that any matcher but a list of names matches, so no untrusted pattern is ever run."""
    names = map(_NAME.fullmatch, re.split("[|,]", matcher or ""))
    return any(not name or any(name[1] in tool for tool in tools) for name in names)


def blocked(reason: str) -> Problem:
    return Problem(
        "forbidden", f"A hook blocked this message: {reason.strip() or 'no reason given'}"
    )


def lapsed(launch: Launch, path: object, why: str) -> OmniError:
    message = f"A hook in {path} may guard a tool or a prompt, and it would not run: {why}."
    hint = (
        "If it guards nothing, or once a deny rule of the engine does its job, set "
        f"`skip_tool_hooks = true` under [engines.{launch.name}] in omni's config.toml."
    )
    return OmniError("unsupported", message, hint)
