"""The chat's commands that only report: the files' changes, the settings and the usage."""

from omni_client.chat import external
from omni_client.chat.background import in_background
from omni_client.chat.link import call_apart
from omni_client.chat.rows import wrapped
from omni_client.chat.state import Chat
from omni_client.render import words
from omni_client.render.diff import coloured
from omni_client.render.size_bars import short
from omni_client.terminal import out
from omni_protocol.requests.changes import GetUncommitted
from omni_protocol.views import reset_time

_Facts = dict[str, str | None]


def diff(chat: Chat) -> None:
    async def show() -> None:
        if patch := await call_apart(GetUncommitted(cwd=chat.session.cwd)):
            external.page(chat, "\n" + coloured(out, patch, bold_headers=True))
        else:
            chat.scrollback.remark("No file has changed since the last commit.")

    in_background(chat, show())


def _show(chat: Chat, facts: _Facts) -> None:
    column = max(map(len, facts)) + 2
    known = ((f"  {name:<{column}}", value) for name, value in facts.items() if value)
    chat.scrollback.add([line for name, value in known for line in wrapped(value, mark=name)])


def _spending(chat: Chat) -> _Facts:
    used = chat.session.usage
    facts: _Facts = {
        "Tokens": f"{short(used.input_tokens)} in, {short(used.output_tokens)} out",
        "Cost": f"{words.cost(used.cost)} at API prices" if used.cost else None,
    }
    for limit in chat.work.limits:
        share = "" if limit.used is None else f"{limit.used:.0%} used"
        reset = limit.resets_at and f"resets {reset_time(limit.resets_at)}"
        facts[f"{limit.name.capitalize()} limit"] = ", ".join(filter(None, (share, reset or "")))
    return facts


def status(chat: Chat) -> None:
    session = chat.session
    used, window = session.context_tokens, f" of {short(session.window)}" if session.window else ""
    facts: _Facts = {
        "Session": " · ".join(filter(None, (session.id, session.name, session.title))) or "new",
        "Folder": session.cwd,
        "Engine": words.engine_and_model(session),
        "Account": chat.account,
        "Effort": session.thinking or "default",
        "Mode": session.permissions,
        "Context": f"{short(used)}{window} tokens" if used else None,
        "Jobs": str(session.jobs or ""),
    }
    _show(chat, facts | _spending(chat))


def usage(chat: Chat) -> None:
    limits: _Facts = {} if chat.work.limits else {"Limits": "none reported so far"}
    _show(chat, _spending(chat) | limits | {"All sessions": "`omni usage`"})
