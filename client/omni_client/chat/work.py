"""Rows for what a session does beside its messages: to-dos, sub-agents, jobs and limits."""

import re
from collections.abc import Sequence

from omni_client.chat.rows import row
from omni_client.render.progress import limit_warning
from omni_client.render.words import counted
from omni_client.terminal import Style
from omni_protocol.views import LiveWork, SubAgent, Todo

_TAIL_ROWS, _TODO_ROWS, _AGENT_ROWS, _JOB_ROWS = 5, 5, 5, 3
_COLOUR_OR_MOVE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TODO_LOOKS: dict[str, tuple[str, Style]] = {
    "pending": ("□", "dim"),
    "in_progress": ("■", "bold"),
    "completed": ("✓", "dim"),
}
_AGENT_LOOKS: dict[str, tuple[str, Style]] = {
    "running": ("◇", "yellow"),
    "completed": ("◆", "green"),
    "failed": ("✗", "red"),
    "stopped": ("◇", "dim"),
}


def printed_lines(output: str) -> list[str]:
    """Leaves out colours, and of a progress bar that redraws its line, all but the last state."""
    lines = _COLOUR_OR_MOVE.sub("", output).rstrip().split("\n") if output.strip() else []
    return [line.rstrip("\r").rpartition("\r")[2].expandtabs(4) for line in lines]


def tail_rows(output: str) -> list[str]:
    return [row((f"  │ {line}", "dim")) for line in printed_lines(output)[-_TAIL_ROWS:]]


def _more(count: int, where: str) -> list[str]:
    return [row((f"  {count} more: {where}", "dim"))] if count > 0 else []


def todo_rows(todos: Sequence[Todo]) -> list[str]:
    looks = ((todo.text, *_TODO_LOOKS[todo.status]) for todo in todos)
    return [row((f"  {mark} {text}", style)) for text, mark, style in looks]


def agent_pieces(agent: SubAgent) -> tuple[str | tuple[str, Style], ...]:
    mark, style = _AGENT_LOOKS[agent.status]
    calls = agent.tool_calls and counted(agent.tool_calls, "call")
    doing = agent.activity if agent.status == "running" else agent.status
    about = " · ".join(each for each in (calls, doing) if each)
    return (f"{mark} ", style), agent.description, (about and f"  {about}", "dim")


def work_rows(work: LiveWork, *, is_busy: bool) -> list[str]:
    rows: list[str] = []
    open_at = [at for at, todo in enumerate(work.todos) if todo.status != "completed"]
    if open_at:
        first = max(0, min(open_at[0] - 1, len(work.todos) - _TODO_ROWS))
        rows += todo_rows(work.todos[first : first + _TODO_ROWS])
        rows += _more(len(work.todos) - _TODO_ROWS, "Ctrl-T")
    agents = [agent for agent in work.agents if is_busy or agent.status == "running"]
    agents.sort(key=lambda agent: agent.status != "running")
    rows += [row("  ", *agent_pieces(agent)) for agent in agents[:_AGENT_ROWS]]
    rows += _more(len(agents) - _AGENT_ROWS, ":agents")
    with_a_row = {agent.id for agent in agents}
    jobs = [job for job in work.jobs if job.id not in with_a_row]
    rows += [row((f"  & {job.description}", "dim")) for job in jobs[:_JOB_ROWS]]
    rows += _more(len(jobs) - _JOB_ROWS, ":jobs")
    warnings = filter(None, map(limit_warning, work.limits))
    return rows + [row((f"  {warning}", "yellow")) for warning in warnings]


def fullest_limit(work: LiveWork) -> str:
    used, name = max(((limit.used or 0, limit.name) for limit in work.limits), default=(0, ""))
    return f"{name} limit {used:.0%}" if used else ""
