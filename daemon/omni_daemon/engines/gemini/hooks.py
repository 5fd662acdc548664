"""Gemini's hooks. Its ACP mode calls tools without them, and runs most of the others."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common import guards
from omni_daemon.engines.common.folder_settings import hook_handlers, load, lookup
from omni_daemon.engines.gemini import extensions, settings

_TOOL_EVENTS = ("BeforeTool", "AfterTool")
_PROMPT_EVENTS = ("BeforeAgent", "BeforeModel")
_GUARD_EVENTS = (*_PROMPT_EVENTS, "BeforeToolSelection")
_OTHER_EVENTS = ("AfterAgent", "AfterModel", "PreCompress")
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
    paths = [*settings.layers(launch), *_of_extensions(launch).values()]
    for path, matcher in _enabled(launch, _TOOL_EVENTS, paths):
        if launch.permissions != "read-only" or guards.may_cover(matcher, _READING_TOOLS):
            raise guards.lapsed(launch, path, "Gemini runs no tool hooks when a program drives it")


def must_be_stopped(launch: Launch) -> bool:
    """Read-only turns off the hooks that guard nothing, since they can write.

    They can only be turned off together, so all stay on beside a guard. A squash runs none.
    """
    if launch.permissions != "read-only":
        return False
    layers = settings.layers(launch)
    if guarding_extensions(launch) or (
        launch.tools and any(_enabled(launch, _GUARD_EVENTS, layers))
    ):
        return False
    return any(_enabled(launch, (*_PROMPT_EVENTS, *_OTHER_EVENTS), layers))


def guarding_extensions(launch: Launch) -> list[str]:
    """Names the extensions that stay on in read-only, because a hook of theirs may be a guard."""
    files = _of_extensions(launch) if launch.tools else {}
    return [name for name, path in files.items() if any(_enabled(launch, _GUARD_EVENTS, [path]))]


def prompt_guard(launch: Launch) -> Path | None:
    """Returns the file of a hook that can block a prompt, if there is one."""
    paths = [*settings.layers(launch), *_of_extensions(launch).values()] if launch.tools else []
    return next((path for path, _ in _enabled(launch, _PROMPT_EVENTS, paths)), None)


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


def _of_extensions(launch: Launch) -> dict[str, Path]:
    """Maps the name of each enabled extension to the file for its hooks."""
    return {name: each / "hooks/hooks.json" for name, each in extensions.enabled(launch).items()}
