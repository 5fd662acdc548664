"""omni's own hooks, which Claude Code calls over the pipe, and the forms of their answers.

UserPromptSubmit can refuse a turn that a job starts, Stop lists the timers, and PreToolUse guards
the files that a rewind made Claude Code forget. PostToolBatch holds a turn between two steps.
"""

from collections.abc import Sequence
from typing import Any

from omni_daemon.engines.base import Launch
from omni_daemon.engines.claude.hooks import TRUST_EVENTS
from omni_daemon.engines.claude.jobs import TIMER_TOOLS
from omni_daemon.engines.claude.settings import UNMASK_TOOL

BETWEEN_STEPS = "PostToolBatch"
BEFORE_WRITING = "BeforeWriting"
"""The hook that holds a call until the files have their snapshot, however long that takes."""
# These write nothing in the checkout themselves. Each call of a sub-agent is held by itself.
_HARMLESS = (
    r"Read|Grep|Glob|LSP|WebFetch|WebSearch|ToolSearch|Agent|Task|Task[A-Z]\w*|TodoWrite|Cron\w+|"
    r"ScheduleWakeup|SendMessage|AskUserQuestion|EnterPlanMode|ExitPlanMode|\w+McpResources?Tool"
)
_WRITING = f"^(?!(?:{_HARMLESS}|{UNMASK_TOOL})$)"
BLOCK = {"decision": "block", "reason": "omni held this back."}
PAUSE = {"continue": False, "stopReason": "omni paused this turn."}


def table(launch: Launch) -> dict[str, Any]:
    """Returns the hooks for `initialize`. Each is called back under its event's name."""
    events = ["UserPromptSubmit", "Stop", BETWEEN_STEPS, *(() if launch.trusted else TRUST_EVENTS)]
    tools = "|".join(("Read", "Write", *TIMER_TOOLS))
    return {event: [{"hookCallbackIds": [event]}] for event in events} | {
        "PreToolUse": [
            {"matcher": tools, "hookCallbackIds": ["PreToolUse"]},
            {"matcher": _WRITING, "hookCallbackIds": [BEFORE_WRITING], "timeout": 3600},
        ]
    }


def denial(reason: str) -> dict[str, Any]:
    """Returns the answer with which a PreToolUse hook refuses a call."""
    decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}


def added_context(texts: Sequence[str]) -> dict[str, Any]:
    """Returns the answer with which a UserPromptSubmit hook tells the model these texts."""
    context = {"hookEventName": "UserPromptSubmit", "additionalContext": "\n\n".join(texts)}
    return {"hookSpecificOutput": context} if texts else {}
