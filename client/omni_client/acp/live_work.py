"""Shows what a session is doing: its to-do list, sub-agents, running commands and usage limits."""

from omni_client.acp.display import Display, tool_content
from omni_client.render.progress import limit_warning
from omni_client.render.words import counted
from omni_protocol.messages import first_line
from omni_protocol.views import LiveWork, SubAgent


def show_changes(display: Display, old: LiveWork, new: LiveWork) -> None:
    if new.todos != old.todos:
        entries = [{"content": t.text, "status": t.status, "priority": "medium"} for t in new.todos]
        display.update("plan", entries=entries)
    for call_id, output in new.output.items():
        if output != old.output.get(call_id):
            display.progress(call_id, output)
    for agent in new.agents:
        if agent not in old.agents:
            _show_agent(display, agent)
    listed = {agent.id for agent in new.agents}
    display.abandon(_row_id(agent) for agent in old.agents if agent.id not in listed)
    warned = {limit.name for limit in old.limits if limit_warning(limit)}
    for limit in new.limits:
        if limit.name not in warned and (warning := limit_warning(limit)):
            display.remark(warning)


def _row_id(agent: SubAgent) -> str:
    return f"agent-{agent.id}"


def _show_agent(display: Display, agent: SubAgent) -> None:
    """A sub-agent has a row of its own, since it may outlast the call that started it."""
    row, calls = _row_id(agent), counted(agent.tool_calls, "tool call")
    if agent.status != "running":
        text = f"{agent.status} after {calls}. /omni-jobs {agent.id} shows its steps."
        display.end_call(row, agent.status != "completed", content=tool_content(text))
        return
    if row not in display.open_calls:
        display.call(row, first_line(f"Sub-agent: {agent.description}"), kind="think")
    display.progress(row, f"{calls}\n{agent.activity}")
