"""What engines with a plan mode of their own have in common."""

from omni_daemon.engines.base import Launch
from omni_daemon.engines.events import Asked
from omni_protocol.messages import Message, Text, first_line


def plans_after(old: Launch, new: Launch, *, is_planning: bool) -> bool:
    """Whether an engine plans after a change of settings. The model may have begun to by itself."""
    if "plan" in (old.permissions, new.permissions):
        return new.permissions == "plan"
    return is_planning and new.resumes_planning


def plan_question(asked_id: str, plan: str, call_id: str | None = None) -> Asked:
    summary = f"Plan: {first_line(plan).lstrip('# ')}"
    return Asked(id=asked_id, summary=summary, detail=plan, call_id=call_id, is_plan=True)


def approval_message(edited_plan: str | None) -> Message:
    """Gives an approval as a user message, where a tool's result cannot carry it."""
    text = "I approve the plan. Carry it out."
    if edited_plan:
        text = f"I approve the plan with my changes. Carry out this version:\n\n{edited_plan}"
    return Message("user", (Text(text),), synthetic=True, literal=True)
