"""What "always" allows of a shell command, and where a plan that asks for approval is."""

import os
import re
from pathlib import Path

from omni_daemon.engines.acp.wire import Tool
from omni_daemon.engines.common.folder_settings import lookup

_PLAN_TITLE = "Requesting plan approval for: "
_PLAIN_ARGUMENTS = {"description", "is_background", "dir_path"}
_QUOTED = re.compile(r"""'[^']*'|"[^"$`\\]*\"""")
_SEPARATOR = re.compile(r"&&|\|\|?|;")
_SIMPLE_COMMAND = re.compile(r" *([\w./+-]+)(?: [\w ./+=:,@%*~-]*)?")
# Each of these is followed by the program that really runs.
_KEYWORDS = {"if", "then", "elif", "else", "while", "until", "do", "time", "coproc"}


def rules(tool: Tool) -> tuple[str, ...]:
    """Gemini's interface allows each program of a command line, with any arguments.

    A line with a redirection, a substitution or a variable gets no rule.
    """
    match tool.name, tool.raw_input:
        case "run_shell_command", {"command": str(command), **rest} if not rest.get("dir_path"):
            # A quoted word may be an argument, and never the program.
            pieces = _SEPARATOR.split(_QUOTED.sub("%", command))
            found = [_SIMPLE_COMMAND.fullmatch(piece) for piece in pieces]
            programs = [each[1] for each in found if each and each[1] not in _KEYWORDS]
            if len(programs) == len(pieces) and rest.keys() <= _PLAIN_ARGUMENTS:
                return tuple(dict.fromkeys(f"run_shell_command({each})" for each in programs))
    return ()


def plan_file(tool: Tool, cwd: str) -> Path | None:
    """The title joins the folder of plans and the given name, even if that is a whole path."""
    if tool.name != "exit_plan_mode" or not (tool.title or "").startswith(_PLAN_TITLE):
        return None
    joined = Path((tool.title or "").removeprefix(_PLAN_TITLE))
    given = str(lookup(tool.raw_input, "plan_filename")).strip()
    return joined if os.path.isfile(joined) else Path(cwd, given)
