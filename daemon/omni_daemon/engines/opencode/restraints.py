"""The user's guards for opencode: deny rules, and plugins. See ../restraints.py."""

import re
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.common.settings_files import first_with
from omni_daemon.engines.opencode import paths

# The other settings include the login, which is never opened.
_CONFIG = re.compile(r"/(opencode|config)\.jsonc?$")
_PLUGIN = re.compile(r"/plugins?/[^/]+$")


def guard(launch: Launch) -> Path | str | None:
    files = list(paths.settings_files(launch.env, launch.cwd))
    named = launch.env.get("OPENCODE_CONFIG")
    configs = (file for file in files if _CONFIG.search(file) or file == named)
    plugins = (file for file in files if _PLUGIN.search(file))
    return first_with(rb':\s*"deny"', configs) or first_with(
        rb"tool\.execute\.before|permission\.ask|chat\.message", plugins
    )
