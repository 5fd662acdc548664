"""The chat's commands for background jobs, sub-agents and the to-do list."""

from functools import partial

from omni_client.chat import external
from omni_client.chat.background import in_background
from omni_client.chat.external import existing
from omni_client.chat.fields import Choice, Picker
from omni_client.chat.link import call_apart
from omni_client.chat.rows import row, width
from omni_client.chat.state import Chat
from omni_client.chat.work import agent_pieces, printed_lines, todo_rows
from omni_client.render.transcript import message_block
from omni_client.render.words import counted
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.requests.jobs import GetAgentSteps, GetJobOutput, ListAgents, ListJobs, StopJob

_OUTPUT_ROWS = 20


def jobs(chat: Chat, typed: str = "") -> None:
    match typed.split():
        case []:
            _list(chat)
        case ["stop", job_id]:
            in_background(chat, call_apart(StopJob(session=existing(chat), id=job_id)))
        case ["output", job_id]:
            in_background(chat, _show_output(chat, job_id))
        case ["stop" | "output" as verb] if len(chat.work.jobs) == 1:
            jobs(chat, f"{verb} {chat.work.jobs[0].id}")
        case ["stop" | "output"]:
            _list(chat)
        case _:
            raise OmniError("usage", "Usage: :jobs [stop ID | output ID]")


def _list(chat: Chat) -> None:
    running = chat.link.call(ListJobs(session=chat.session.id)) if chat.session.id else []
    if not running:
        chat.scrollback.remark("No job is running.")
        return
    how = "`:jobs stop ID` ends one, and `:jobs output ID` shows what it prints."
    chat.scrollback.remark(f"{counted(len(running), 'job')}. {how}")
    rows = [
        row((f"  {job.id}  ", "cyan"), f"{job.kind:<9}", first_line(job.description, width()))
        for job in running
    ]
    chat.scrollback.add(rows, "note")


async def _show_output(chat: Chat, job_id: str) -> None:
    lines = printed_lines(await call_apart(GetJobOutput(session=existing(chat), id=job_id)))
    chat.scrollback.remark(f"The end of {job_id}'s output:" if lines else "It has printed nothing.")
    chat.scrollback.add([row(f"  {line}") for line in lines[-_OUTPUT_ROWS:]], "note")


def agents(chat: Chat) -> None:
    def show_steps(agent_id: str) -> None:
        if not (steps := chat.link.call(GetAgentSteps(session=session, id=agent_id))):
            raise OmniError("not_found", "The engine has reported no step of that sub-agent.")
        external.page(chat, "\n".join(message_block(step, in_full=True) for step in steps))

    session = existing(chat)
    choices = [
        Choice(agent_pieces(agent), agent.description, partial(show_steps, agent.id))
        for agent in reversed(chat.link.call(ListAgents(session=session)))
    ]
    if not choices:
        raise OmniError("not_found", "The session has had no sub-agent.")
    chat.overlay = Picker("Open a sub-agent's steps", choices, chat.close_overlay)


def todos(chat: Chat) -> None:
    if not chat.work.todos:
        raise OmniError("not_found", "The agent keeps no to-do list.")
    chat.scrollback.add(todo_rows(chat.work.todos))
