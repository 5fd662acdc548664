"""A policy that makes Gemini ask before each call that can write, even if all are allowed.

omni says yes once it has a snapshot. Gemini waits for a program at no other point.
"""

import json
import re
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common.settings_files import contents
from omni_daemon.engines.gemini import extensions, paths, settings
from omni_daemon.engines.scratch import Scratch

_WRITING = (
    'toolName = ["write_file", "replace", "run_shell_command", "discovered_tool_*"]',
    'toolName = "*"\nmcpName = "*"',
)
_ALLOW = 'decision = "allow"\nallowRedirection = true\nallowCommandSubstitution = true'
_ASK = 'decision = "ask_user"'
_OWN_AGENTS = ("generalist", "codebase_investigator", "cli_help", "browser_agent")
# A name too many does no harm, so this need not keep to the front matter.
_AGENT_NAME = re.compile(rb"""\bname["']?\s*:\s*["']?([a-z0-9_-]+)""")


def flags(launch: Launch, scratch: Scratch) -> list[str]:
    """The flag replaces the user's policies, so those come first, and win at equal priority."""
    given = [str(paths.home(launch.env) / "policies"), str(_file(scratch))]
    is_elsewhere = settings.value(settings.layers(launch), "policyPaths") is not None
    would_be_split = any("," in path for path in given)
    is_unsafe = is_elsewhere or would_be_split or settings.may_be_confined(launch)
    return [f"--policy={path}" for path in given if launch.permissions == "all" and not is_unsafe]


def write_policy(launch: Launch, scratch: Scratch) -> None:
    """Gemini reads it, and its agents and extensions, each time that it loads a session."""
    lower = [Path(launch.cwd, ".gemini"), *extensions.installed(launch.env)]
    # Even the lowest rule of a user outranks what a project or an extension denies.
    if any(any(folder.glob("policies/*.toml")) for folder in lower):
        _file(scratch).unlink(missing_ok=True)
        return
    files = (file for each in (paths.home(launch.env), *lower) for file in each.glob("agents/*.md"))
    named = (name.decode() for _, data in contents(files) for name in _AGENT_NAME.findall(data))
    # Gemini passes on no question of a sub-agent, and a rule cannot name the main agent.
    decisions = [f"subagent = {json.dumps(name)}\n{_ALLOW}" for name in {*_OWN_AGENTS, *named}]
    rules = (
        f'[[rule]]\n{tools}\n{decision}\npriority = 0\nmodes = ["yolo"]\n'
        for decision in (*decisions, _ASK)
        for tools in _WRITING
    )
    _file(scratch).write_text("\n".join(rules))


def _file(scratch: Scratch) -> Path:
    return scratch.folder / "holding.toml"
