"""The user's guards for pi: extensions that hear of a prompt or a call. See ../restraints.py."""

from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common.settings_files import first_with, inside
from omni_daemon.engines.pi import paths


def guard(launch: Launch) -> Path | str | None:
    folders = paths.home(launch.env), Path(launch.cwd, ".pi")
    files = (file for each in folders for file in inside(each, "extensions/*", "extensions/*/*"))
    return first_with(rb"\bon\(\s*.(tool_call|input)\b", files)
