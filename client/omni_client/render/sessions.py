"""Sessions as a line, a table or a tree."""

import time
from collections.abc import Mapping, Sequence

from omni_client import terminal
from omni_client.render import words
from omni_client.render.session_tree import in_tree_order
from omni_client.render.table import Cell, table
from omni_client.terminal import Style, out, print_json
from omni_protocol.views import Session, reset_time, unfinished_notice

_HEADER = ("ID", "STATUS", "ENGINE", "AGE", "COST", "TITLE", "LAST")


def announce(session: Session, as_json: bool) -> None:
    if as_json:
        print_json(session)
    else:
        out.write(f"{session.id}  {out.text(*words.status_label(session.status))}\n")


def _queue_words(session: Session) -> str:
    replay = session.replay
    others = session.queued - (replay.turns - replay.turn if replay else 0)
    progress = f", replay {replay.turn}/{replay.turns}" if replay else ""
    return progress + (f" +{others} {'held' if session.held else 'queued'}" if others > 0 else "")


def _status_words(session: Session) -> tuple[str, Style]:
    label, style = words.status_label(session.status)
    if not session.resets_at or session.status not in ("running", "stopped", "failed"):
        return label, style
    if session.status == "running":
        return f"Resumes {reset_time(session.resets_at)}", "blue"
    if session.resets_at <= time.time():
        return f"{label}, limit has reset", style
    return f"{label}, resets {reset_time(session.resets_at)}", style


def session_table(sessions: Sequence[Session], as_tree: bool, costs: Mapping[str, float]) -> str:
    title_width = max(20, out.size.columns // 4)
    rows: list[list[Cell]] = []
    for branch, session in in_tree_order(sessions) if as_tree else (("", s) for s in sessions):
        label, style = _status_words(session)
        queue = _queue_words(session)
        jobs = f" +{words.counted(session.jobs, 'job')}" if session.jobs else ""
        title = ": ".join(filter(None, (session.name, session.title)))
        rows.append(
            [
                (branch + session.id, "cyan"),
                (label + queue + jobs, style),
                session.engine,
                words.age(session.updated),
                words.cost(costs.get(session.id, session.usage.cost)),
                words.clipped(title, title_width) if out.is_terminal else title,
                (
                    session.problem.message.partition("\n")[0]
                    if session.problem
                    else session.last_line,
                    "dim",
                ),
            ]
        )
    return table(_HEADER, rows)


def mention_unfinished(session: Session) -> None:
    if notice := unfinished_notice(session.id, session):
        terminal.notice(notice.text)


def mention_jobs(session: Session) -> None:
    if session.jobs:
        terminal.notice(f"Its background jobs go on. `omni jobs {session.id}` lists them.")
