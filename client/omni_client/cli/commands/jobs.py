from typing import Annotated

from omni_client import terminal
from omni_client.cli import commands
from omni_client.cli.options import Json, Which
from omni_client.cli.parameters import Option
from omni_client.render.table import Cell, table
from omni_client.sdk.connection import connect
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.requests.jobs import GetJobOutput, ListJobs, StopJob

GROUP = commands.SESSIONS


def run(
    which: Which,
    *,
    stop: Annotated[str | None, Option("--stop", "End the job with this id.", "ID")] = None,
    output: Annotated[
        str | None, Option("--output", "Print the end of what this job has printed.", "ID")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the session's background commands, sub-agents and timers.

    They go on through an interrupt, an undo or an edit. `omni interrupt --jobs` ends them all.

    Examples:
      omni jobs
      omni jobs --output b7k2
    """
    if stop is not None and output is not None:
        raise OmniError("usage", "--stop and --output exclude each other.", "Give one of them.")
    daemon = connect()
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
