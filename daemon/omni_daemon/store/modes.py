"""A session's permission mode, and the ways into plan mode and out of it."""

from omni_daemon.store.writer import Writer
from omni_protocol.settings import Permissions
from omni_protocol.views import Session


def chosen(session: Session) -> Permissions:
    """Returns the mode that the user chose, whatever the model has done since."""
    return outside_plan(session) if session.planning == "by the model" else session.permissions


def resumes_planning(session: Session) -> bool:
    """See `Launch.resumes_planning`."""
    return session.planning != "stopped by the user"


def outside_plan(session: Session) -> Permissions:
    """Returns the mode that holds once there is no plan to wait for."""
    return (session.after_plan or "ask") if session.permissions == "plan" else session.permissions


def choose(writer: Writer, mode: Permissions, after_plan: Permissions | None) -> None:
    """Takes on the user's choice. Grants last through planning, and through no other change."""
    session, before = writer.session, outside_plan(writer.session)
    if mode == "plan":
        session.planning = None
    elif session.permissions == "plan":
        session.planning = "stopped by the user"
    session.permissions, session.after_plan = mode, after_plan
    if outside_plan(session) != before:
        writer.record.grants = []


def go_on_in(writer: Writer, mode: Permissions) -> None:
    """Takes on the mode that an answer names, such as the approval of a plan."""
    session = writer.session
    session.permissions, session.after_plan, session.planning = mode, None, None


def set_own(writer: Writer, mode: Permissions | None) -> None:
    """Shows what the user's settings for the engine make of `ask`."""
    writer.session.own_mode = mode


def is_news(session: Session, is_planning: bool) -> bool:
    """Whether an engine's report changes the mode. Only the user ends a plan mode they chose."""
    if is_planning:
        return session.permissions not in ("plan", "read-only")
    return session.planning == "by the model"


def follow_model(writer: Writer, is_planning: bool) -> None:
    """Shows that the model has begun or ended planning of its own accord."""
    session = writer.session
    if not is_news(session, is_planning):
        return
    if is_planning:
        session.after_plan, session.permissions = session.permissions, "plan"
        session.planning = "by the model"
    else:
        go_on_in(writer, outside_plan(session))
