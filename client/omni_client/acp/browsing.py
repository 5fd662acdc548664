"""The editor's commands that look at turns, revisions, jobs, files and usage, or fork a session."""

import os
import re
from typing import cast, get_args
from urllib.parse import unquote

from omni_client.acp.thread import Thread
from omni_client.interact.file_lines import blame_request
from omni_client.interact.local_time import parse_since, time_zone
from omni_client.render.blame import annotated
from omni_client.render.differences import difference_blocks, revision_block, unstyled
from omni_client.render.transcript import message_block
from omni_client.render.turns import turn_line
from omni_client.render.usage import unknown_prices, usage_table
from omni_client.render.words import age, counted
from omni_protocol.errors import OmniError
from omni_protocol.messages import first_line
from omni_protocol.requests.diff import Compare
from omni_protocol.requests.fork import Fork
from omni_protocol.requests.jobs import GetAgentSteps, GetJobOutput, ListAgents, ListJobs, StopJob
from omni_protocol.requests.log import Log, LoggedRevision
from omni_protocol.requests.show import ListTurns
from omni_protocol.requests.usage import GetUsage, Grouping
from omni_protocol.settings import Settings

_FORK = re.compile(r"(@\S*)?\s*(?:(-?[0-9]+|last-user|m[0-9a-f]{16})(?:\s+|$))?(.*)")
_GROUPINGS = get_args(Grouping)
_USAGE = re.compile(rf"({'|'.join(_GROUPINGS)})?\s*(\S*)")
_WIDTH = 72
_LOG = re.compile(r"(-p)?\s*([0-9]{0,9})")
_DIFF = re.compile(r"@?([0-9]{1,9})(?:\s+@?([0-9]{1,9}))?")
_JOBS = re.compile(r"(?:(stop)\s+)?(?!stop$)(\S*)")
_MENTION = re.compile(
    r"<file://([^#?>]+)(?:\?[^#>]*)?(?:#L([0-9]+)(?:[-:]L?([0-9]+))?)?>\s*(:\S+)?"
)


def _arguments(form: re.Pattern[str], words: str, usage: str) -> tuple[str, ...]:
    if not (match := form.fullmatch(words)):
        raise OmniError("usage", usage)
    return match.groups("")


def turns(thread: Thread, words: str) -> None:
    usage = "/omni-turns takes a number of turns, or nothing."
    [count] = _arguments(re.compile("([0-9]{0,9})"), words, usage)
    found = thread.call(ListTurns(session=thread.id, last=int(count or 50)))
    lines = "\n".join(map(turn_line, found.turns)) or "(no turns)"
    thread.display.remark(f"The turns of session {thread.id}:", lines)


def usage(thread: Thread, words: str) -> None:
    takes = f"/omni-usage takes one of {', '.join(_GROUPINGS)}, a start such as 7d, or both."
    by, since = _arguments(_USAGE, words, takes)
    request = GetUsage(
        by=cast(Grouping, by or "day"),
        since=parse_since(since) if since else 0,
        time_zone=time_zone(),
    )
    report = thread.call(request)
    table = usage_table(report, request.by, _WIDTH, unstyled) if report.rows else "(no requests)"
    thread.display.remark(
        " ".join(["The usage of all sessions.", *unknown_prices(report)]), table.rstrip()
    )


def log(thread: Thread, words: str) -> None:
    patch, count = _arguments(_LOG, words, "/omni-log takes -p, a number of revisions, or both.")
    limit = int(count or (5 if patch else 50))
    revisions = thread.call(Log(session=thread.id, limit=limit, patch=bool(patch)))
    lines = "\n".join(map(_revision, revisions))
    thread.display.remark(f"The last revisions of session {thread.id}:", lines)


def _revision(revision: LoggedRevision) -> str:
    if revision.differences is not None:
        return revision_block(revision, f"{age(revision.time)} ago", unstyled)
    mark = "*" if revision.current else " "
    return f"{mark} {revision.number} {revision.kind}: {revision.summary}"


def diff(thread: Thread, words: str) -> None:
    old, new = _arguments(_DIFF, words, "/omni-diff takes one or two revisions from /omni-log.")
    b = f"{thread.id}@{new}" if new else thread.id
    comparison = thread.call(Compare(a=f"{thread.id}@{old}", b=b, only_differences=True))
    text = difference_blocks(comparison.differences or (), unstyled) + comparison.patch
    to = f"revision {new}" if new else "now"
    thread.display.remark(f"From revision {old} to {to}:", text or "(no difference)")


def fork(thread: Thread, words: str) -> None:
    usage = "/omni-fork takes @REV, an index and a name, on one line. Each may be left out."
    revision, message, name = _arguments(_FORK, words, usage)
    settings = Settings(name=name or None)
    settled = thread.call(
        Fork(session=thread.id + revision, message=message or None, settings=settings)
    )
    made = settled.session
    thread.display.remark(
        f"Fork {made.id} has {counted(made.message_count, 'message')}. This thread is still "
        f"session {thread.id}. Open the fork from the editor's list of sessions, or run "
        f"`omni attach {made.id}`.",
        "\n".join(settled.notices),
    )


def blame(thread: Thread, words: str) -> None:
    if not words:
        raise OmniError("usage", "/omni-blame takes FILE, FILE:LINE or FILE:FROM-TO.")
    if mention := _MENTION.fullmatch(words):
        path, first, last, typed_lines = mention.groups("")
        words = unquote(path) + (typed_lines or (first and f":{first}-{last or first}"))
    lines = thread.call(blame_request(os.path.join(thread.session.cwd, words)))
    thread.display.remark(
        "The session and the prompt behind each line:", annotated(lines) or "(no lines)"
    )


def jobs(thread: Thread, words: str) -> None:
    stop, wanted = _arguments(_JOBS, words, "/omni-jobs takes an id, `stop ID`, or nothing.")
    agents = {agent.id: agent for agent in thread.call(ListAgents(session=thread.id))}
    if stop:
        thread.call(StopJob(session=thread.id, id=wanted))
        thread.display.remark("The job has ended.")
    elif wanted in agents:
        steps = thread.call(GetAgentSteps(session=thread.id, id=wanted))
        text = "\n".join(message_block(step, in_full=True) for step in steps)
        thread.display.remark("The sub-agent's steps:", text or "(none was reported)")
    elif wanted:
        output = thread.call(GetJobOutput(session=thread.id, id=wanted))
        thread.display.remark("The end of the job's output:", output or "(no output)")
    else:
        rows: dict[str, tuple[str, str]] = {
            job.id: (job.kind, job.description) for job in thread.call(ListJobs(session=thread.id))
        }
        rows |= {key: (f"{a.status} sub-agent", a.description) for key, a in agents.items()}
        lines = (f"{key} [{kind}] {first_line(about)}" for key, (kind, about) in rows.items())
        thread.display.remark("Jobs and sub-agents:", "\n".join(lines) or "(none)")
