"""The rows around the input, which are drawn again whenever something changes."""

import time

from omni_client.chat.actions import can_queue
from omni_client.chat.answer_field import AnswerField
from omni_client.chat.menu import Menu
from omni_client.chat.rows import fitted, row, width, wrapped
from omni_client.chat.state import COMMAND_PREFIX, Chat
from omni_client.chat.work import fullest_limit, work_rows
from omni_client.render import words
from omni_client.render.words import width_of
from omni_client.terminal import Style
from omni_protocol.messages import first_line
from omni_protocol.views import NEEDS_YOU, Session, reset_time

_QUEUE_ROWS, _ASIDE_ROWS = 3, 5
_MODE_STYLES: dict[str, Style] = {
    "plan": "cyan",
    "edits": "magenta",
    "auto": "yellow",
    "all": "red",
}
_HELP = "? for help"
_SPINNER = "◐◓◑◒"
_RESTING = {
    "stopped": "Stopped. Send a message, or Ctrl-X R to go on.",
    "failed": "Failed. Send a message, or Ctrl-X R to try again.",
    "paused": "Paused: messages queue. Ctrl-X S unpauses.",
    "archived": "Archived. A message brings it back.",
}
_LENT = "It is open in its engine's own interface, so messages queue."
_NEWS = {"waiting": "needs you", "failed": "failed", "idle": "finished"}


def _tokens(count: int) -> str:
    if count >= 999_500:
        return f"{count / 1e6:.2g}M"
    return f"{count / 1000:.0f}k" if count >= 1000 else str(count)


def _context(session: Session) -> tuple[str, str]:
    """Returns the words for how much context is used, and for the window's size."""
    used, window = session.context_tokens, session.window
    if used and window:
        return f"context {used / window:.0%}", f" of {_tokens(window)}"
    return f"context {_tokens(used)}" if used else "", ""


def _state(chat: Chat) -> list[str]:
    waiting = chat.asking.waiting
    if not chat.link.is_up:
        return [row(("The daemon has stopped. Waiting for it; typing starts it.", "yellow"))]
    if waiting and chat.field is not waiting[0]:
        how = " Tab to answer:" if chat.asking.is_ready and not chat.overlay else ""
        return [row((f"Needs you.{how} ", "yellow"), waiting[0].item.summary)]
    resets_at = chat.session.resets_at
    limit = f"The usage limit resets {reset_time(resets_at)}." if resets_at else ""
    if chat.session.status == "running" and limit:
        return [row((f"Waiting. {limit}", "blue"), ("  Ctrl-X R tries now · Esc stops", "dim"))]
    if chat.session.status == "running":
        seconds = max(0, int(time.time() - chat.turn_started))
        elapsed = f"{seconds // 60}m {seconds % 60}s" if seconds >= 60 else f"{seconds}s"
        doing = first_line(chat.activity, width() - 30) or "Working"
        spinner = _SPINNER[seconds % len(_SPINNER)]
        return [row((f"{spinner} {doing}", "green"), (f"  {elapsed} · Esc interrupts", "dim"))]
    resting = _LENT if chat.session.lent else _RESTING.get(chat.session.status)
    if resting and resets_at and resets_at > time.time():
        return [row((resting, "yellow")), row((limit, "yellow"))]
    return [row((resting, "yellow"))] if resting else []


def above(chat: Chat) -> list[str]:
    rows = [""]
    if chat.aside:
        question, _, answer = chat.aside_text.partition("\n")
        rows.append(row((f"┌ aside: {question}", "magenta"), ("  Esc gives it up", "dim")))
        rows += wrapped(answer[-width() * 10 :] or "…", "dim")[-_ASIDE_ROWS:]
    field = chat.field
    if not isinstance(field, AnswerField):  # A request must stay in sight of its answer.
        rows += _state(chat) + work_rows(chat.work, is_busy=chat.is_busy)
    for queued in chat.queue[:_QUEUE_ROWS]:
        label = "pending (↑ takes it back)" if queued.steer else "queued"
        label = "held (Ctrl-X S sends)" if queued.held else label
        rows.append(row((f"  {label}: ", "dim"), first_line(queued.text, width())))
    if more := len(chat.queue[_QUEUE_ROWS:]):
        rows.append(row((f"  {more} more: :queue", "dim")))
    rows += [row((f"  + {name}", "cyan")) for name in chat.composer.attachments]
    is_permission = isinstance(field, AnswerField) and not field.item.questions
    if field.title and not (
        is_permission and chat.scrollback.ends_with(chat.asking.waiting[0].item)
    ):
        is_question = isinstance(field, AnswerField) and not is_permission
        rows += wrapped(field.title, "bold") if is_question else [row((field.title, "yellow"))]
    return rows


def _status_line(chat: Chat) -> str:
    session = chat.session
    engine, cost = words.engine_and_model(session), words.cost(session.usage.cost)
    own = session.own_mode if session.permissions == "ask" and session.own_mode != "ask" else None
    mode = own or session.permissions
    lead, limit = f"  {mode} mode{' (own)' if own else ''}", fullest_limit(chat.work)
    name, thinking = session.name or session.id, session.thinking and f"thinking {session.thinking}"
    used, window = _context(session)
    jobs = words.counted(session.jobs, "job") if session.jobs else ""
    pieces = (name, engine, thinking, jobs, used + window, cost, limit, _HELP)
    line = "".join(f" · {piece}" for piece in pieces if piece)
    for spare in (window, *(f" · {each}" for each in (_HELP, thinking, name, limit) if each)):
        if width_of(lead + line) > width():
            line = line.replace(spare, "", 1)
    return row((lead, _MODE_STYLES.get(mode, "dim")), (line, "dim"))


def _what_enter_does(chat: Chat) -> list[str]:
    text = chat.composer.buffer.text
    if chat.field is not chat.composer or not text:
        return []
    if chat.composer.is_shell_command:
        return [row(("  Enter runs this in your shell", "magenta"))]
    if can_queue(chat) and not chat.asking.waiting and not text.startswith(("/", COMMAND_PREFIX)):
        return [row(("  Enter steers the turn · Tab queues for after it", "dim"))]
    return []


def _news(chat: Chat) -> list[str]:
    if not (news := chat.others.news(chat.session.id)):
        return []
    first = news[0]
    style: Style = "green" if first.status == "idle" else "yellow"
    more = f" (+{len(news) - 1} more)" if news[1:] else ""
    text = f"  {first.name or first.id} {_NEWS[first.status]}{more}"
    return [row((text, style), (f" · Ctrl-S · {first.title}", "dim"))]


def below(chat: Chat, menu: Menu) -> list[str]:
    rows = chat.field.below() or menu.rows() or _what_enter_does(chat)
    tip = [row((f"  {chat.tip}", "yellow"))] if chat.tip else []
    return [*rows, *tip, _status_line(chat), *_news(chat)]


def window_title(chat: Chat) -> str:
    session = chat.session
    mark = "● " if session.status in NEEDS_YOU else "◐ " if chat.is_busy else ""
    return mark + " · ".join(filter(None, (fitted(session.name or session.title, 40), "omni")))
