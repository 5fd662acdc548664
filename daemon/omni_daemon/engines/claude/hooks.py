"""Which of the user's hooks run in read-only: those on tools, since they may be guards.

The others, such as one that commits after each turn, guard no tool and may write. Claude Code can
only turn all hooks off. But it starts each one through a wrapper, if it is given one.
"""

import os
from pathlib import Path

from omni_daemon.engines.base import Launch
from omni_daemon.engines.claude.paths import managed_settings
from omni_daemon.engines.common.settings_files import first_with

_WRAPPER = "CLAUDE_CODE_SHELL_PREFIX"
# A command that is no hook, or an event of an unknown shape, runs as it would have.
_ONLY_TOOL_HOOKS = """\
#!/bin/sh
[ -n "$CLAUDE_PROJECT_DIR" ] || exec "${SHELL:-/bin/sh}" -c "$1"
event=$(command -p cat)
case $event in
*'"tool_name":'*) ;;
*'"hook_event_name":'*) exit 0 ;;
esac
printf '%s\\n' "$event" | /bin/sh -c "$1"
"""


def only_tool_hooks(launch: Launch, folder: Path) -> dict[str, str]:
    """Returns the variables that bring this about.

    Where it could cost a guard, all hooks stay on.
    """
    # The wrapper cannot tell an administrator's hooks from the user's.
    if launch.env.get(_WRAPPER) or first_with(rb'"hooks"', managed_settings(launch.env)):
        return {}
    folder.mkdir(mode=0o700, exist_ok=True)
    script = folder / "only-tool-hooks"
    script.write_text(_ONLY_TOOL_HOOKS)
    script.chmod(0o700)
    # A disk may forbid programs, and Claude Code takes " -" for the start of arguments.
    can_run = os.access(script, os.X_OK) and " -" not in str(script)
    return {_WRAPPER: str(script)} if can_run else {}
