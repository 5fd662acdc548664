"""The hooks with which a user guards what Claude Code reads."""

from contextlib import suppress

from msgspec import Struct

from omni_daemon.engines import guards
from omni_daemon.engines.base import Launch
from omni_daemon.engines.claude.folders import hook_files
from omni_daemon.engines.places import contents
from omni_protocol.decoding import decode

_GUARDED = ("Read", "Glob", "Grep", "WebFetch", "WebSearch")


class _Group(Struct):
    matcher: str | None = None


class _Hooks(Struct, frozen=True, rename="pascal"):
    pre_tool_use: tuple[_Group, ...] = ()


class _File(Struct):
    hooks: _Hooks = _Hooks()


def require_no_reading_guard(launch: Launch) -> None:
    if launch.config.skip_tool_hooks:
        return
    for path, data in contents(hook_files(launch.env, launch.cwd)):
        with suppress(ValueError):
            groups = decode(data, _File).hooks.pre_tool_use
            if any(guards.may_cover(group.matcher, _GUARDED) for group in groups):
                raise guards.lapsed(launch, path, guards.OFF_IN_READ_ONLY)
