from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Which
from omni_client.cli.parameters import Option
from omni_client.render.table import Cell, table
from omni_client.render.transcript import message_block
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.requests.jobs import GetAgentSteps, GetJobOutput, ListAgents, ListJobs, StopJob
from omni_protocol.views import ShownMessage, SubAgent

GROUP = commands.SESSIONS


def run(
    which: Which,
    *,
    stop: Annotated[str | None, Option("--stop", "End the job with this id.", "ID")] = None,
    output: Annotated[
        str | None, Option("--output", "Print the end of what this job has printed.", "ID")
    ] = None,
    agents: Annotated[
        bool, Option("--agents", "List the sub-agents, with those that have ended.")
    ] = False,
    steps: Annotated[
        str | None, Option("--steps", "Print this sub-agent's own messages.", "ID")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the session's background commands, sub-agents and timers.

    They go on through an interrupt, an undo or an edit. `omni interrupt --jobs` ends them all.

    Examples:
      omni jobs
      omni jobs --output b7k2
      omni jobs --steps a41c
    """
    options = {"--stop": stop, "--output": output, "--agents": agents or None, "--steps": steps}
    if len(given := [name for name, value in options.items() if value is not None]) > 1:
        raise OmniError("usage", f"{' and '.join(given)} exclude each other.", "Give one of them.")
    daemon = connect()
    if agents:
        _print_agents(daemon.call(ListAgents(session=which.reference)), as_json)
        return
    if steps is not None:
        _print_steps(daemon.call(GetAgentSteps(session=which.reference, id=steps)), as_json)
        return
    if output is not None:
        text = daemon.call(GetJobOutput(session=which.reference, id=output))
        if as_json:
            terminal.print_json({"id": output, "output": text})
        else:
            terminal.out.line(text.removesuffix("\n"))
        return
    if stop is not None:
        daemon.call(StopJob(session=which.reference, id=stop))
        terminal.err.line(f"Stopped {stop}.", "dim")
    jobs = daemon.call(ListJobs(session=which.reference))
    if as_json:
        terminal.print_json(jobs)
    elif jobs:
        rows: list[list[Cell]] = [
            [
                (job.id, "cyan"),
                f"{job.kind} (paused)" if job.paused else job.kind,
                first_line(job.description),
            ]
            for job in jobs
        ]
        terminal.page(table(("ID", "KIND", "DESCRIPTION"), rows))
    elif stop is None:
        terminal.err.line("No job is running.", "dim")


def _print_agents(agents: list[SubAgent], as_json: bool) -> None:
    if as_json:
        terminal.print_json(agents)
    elif agents:
        rows: list[list[Cell]] = [
            [(agent.id, "cyan"), agent.status, first_line(agent.description)] for agent in agents
        ]
        terminal.page(table(("ID", "STATUS", "DESCRIPTION"), rows))
    else:
        terminal.err.line("The session has had no sub-agent.", "dim")


def _print_steps(steps: list[ShownMessage], as_json: bool) -> None:
    if as_json:
        terminal.print_json(steps)
    elif steps:
        terminal.page("\n".join(message_block(step, in_full=True) for step in steps))
    else:
        terminal.err.line("The engine has reported no step of that sub-agent.", "dim")
