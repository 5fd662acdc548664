"""Gemini's hooks. Its ACP mode calls tools without them, and runs most of the others."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common import guards
from omni_daemon.engines.common.folder_settings import hook_handlers, load, lookup
from omni_daemon.engines.gemini import paths, settings

_TOOL_EVENTS = ("BeforeTool", "AfterTool")
_OTHER_EVENTS = ("BeforeAgent", "AfterAgent", "BeforeModel", "AfterModel", "PreCompress")
_READING_TOOLS = (
    "read_file",
    "read_many_files",
    "list_directory",
    "glob",
    "grep_search",
    "web_fetch",
    "google_web_search",
    "read_mcp_resource",
    "list_mcp_resources",
    "list_background_processes",
    "read_background_output",
    "get_internal_docs",
)


def require_guards(launch: Launch) -> None:
    if launch.config.skip_tool_hooks or not launch.tools:
        return
    paths = [*settings.layers(launch), *_of_extensions(launch)]
    for path, matcher in _enabled(launch, _TOOL_EVENTS, paths):
        if launch.permissions != "read-only" or guards.may_cover(matcher, _READING_TOOLS):
            raise guards.lapsed(launch, path, "Gemini runs no tool hooks when a program drives it")


def must_be_stopped(launch: Launch) -> bool:
    """Read-only turns off the hooks that guard no tool, since they can write.

    They can only be turned off together, so all stay on beside one that limits the tools.
    """
    if launch.permissions != "read-only":
        return False
    layers = settings.layers(launch)
    limits_tools = launch.tools and any(_enabled(launch, ["BeforeToolSelection"], layers))
    return any(_enabled(launch, _OTHER_EVENTS, layers)) and not limits_tools


def _enabled(
    launch: Launch, events: Sequence[str], paths: Sequence[Path]
) -> Iterator[tuple[Path, str | None]]:
    """Lists the file and the matcher of each hook. An unreadable file may hold any hook."""
    layers = settings.layers(launch)
    if settings.value(layers, "hooksConfig", "enabled") is False:
        return
    lists = (lookup(load(path), "hooksConfig", "disabled") for path in layers)
    disabled = [name for names in lists if isinstance(names, list) for name in names]
    for path in filter(os.path.isfile, paths):
        if (table := load(path)) is None:
            yield path, None
        for event in events:
            for _, matcher, handler in hook_handlers(lookup(table, "hooks", event)):
                if (lookup(handler, "name") or lookup(handler, "command")) not in disabled:
                    yield path, matcher


def _of_extensions(launch: Launch) -> Iterator[Path]:
    extensions = paths.home(launch.env) / "extensions"
    for folder in sorted(extensions.glob("*/")):
        install = load(folder / ".gemini-extension-install.json")
        is_linked = lookup(install, "type") == "link"
        source = Path(str(lookup(install, "source"))) if is_linked else folder
        name = lookup(load(source / "gemini-extension.json"), "name") or folder.name
        rules = lookup(load(extensions / "extension-enablement.json"), str(name), "overrides")
        if _is_enabled(rules if isinstance(rules, list) else [], launch.cwd):
            yield source / "hooks/hooks.json"


def _is_enabled(rules: list[object], cwd: str) -> bool:
    """The last rule that fits decides. "!" disables, and a final "*" takes in subfolders."""
    here = os.path.join(os.path.realpath(cwd), "")
    for rule in map(str, reversed(rules)):
        folder = os.path.join(rule.removeprefix("!").removesuffix("*"), "")
        if here == folder or (rule.endswith("*") and here.startswith(folder)):
            return not rule.startswith("!")
    return True
