from omni_protocol.requests import Request
from omni_protocol.views import Job, ShownMessage, SubAgent


class ListJobs(Request[list[Job]], kw_only=True):
    """Lists the session's background commands, sub-agents and timers."""

    method = "jobs.list"
    effect = "reads"

    session: str | None = None


class GetJobOutput(Request[str], kw_only=True):
    """Returns the end of what a running job has printed."""

    method = "jobs.output"
    effect = "reads"
    slow = True

    session: str | None = None
    id: str


class ListAgents(Request[list[SubAgent]], kw_only=True):
    """Lists the session's sub-agents, oldest first, with those that have ended."""

    method = "agents.list"
    effect = "reads"

    session: str | None = None


class GetAgentSteps(Request[list[ShownMessage]], kw_only=True):
    """Returns a sub-agent's own messages, which are not in the session's context."""

    method = "agents.steps"
    effect = "reads"

    session: str | None = None
    id: str
    """The id of the sub-agent, or of the tool call that started it."""


class StopJob(Request[None], kw_only=True):
    """Ends one job, and answers when it has ended."""

    method = "jobs.stop"
    slow = True

    session: str | None = None
    id: str
