"""The edits of the history that a panel makes with one key. Each is a small plan."""

from functools import partial

from msgspec import Struct

from omni_client.chat.panels.drawing import Line
from omni_client.chat.panels.view import Keys, View
from omni_client.render.size_bars import short
from omni_protocol.errors import OmniError
from omni_protocol.requests.edit_history import (
    ApplyPlan,
    CheckPlan,
    DraftSummary,
    GetPlan,
    Target,
)
from omni_protocol.requests.show import ListTurns, Show


class Part(Struct):
    message: str
    """The id of a message. Indexes may have shifted since the list was read."""
    is_turn: bool
    """The part runs on to the end of the message's turn."""


def _locate(view: View, part: Part) -> tuple[Target, range]:
    call, session = view.chat.link.call, view.chat.session.id
    [message] = call(Show(session=session, message=part.message, brief=True)).messages
    first = last = message.index or 0
    if part.is_turn:
        last = call(ListTurns(session=session, messages=part.message)).turns[0].last
    return Target(session, range=f"{first}-{last}"), range(first, last + 1)


def _apply(view: View, request: ApplyPlan, done: str, otherwise: str = "") -> None:
    applied = view.chat.link.call(request)
    if not applied.changed:
        why = otherwise or " ".join(applied.notices) or "That would change nothing."
        raise OmniError("conflict", why)
    saved = applied.tokens_before - applied.tokens_after
    saving = f", which saves about {short(saved)} tokens" if saved > 0 else ""
    view.chat.tip = f"{done}{saving}. {view.undo_key} reverses it."
    for notice in applied.notices:
        view.chat.scrollback.remark(notice, "yellow")
    view.history_changed()


def drop(view: View, part: Part) -> None:
    target, indexes = _locate(view, part)
    plan = view.chat.link.call(
        GetPlan(target=target, drop=[f"{indexes[0]}-{indexes[-1]}"], in_ranges=True)
    )
    _apply(view, ApplyPlan(target=plan.target, plan=plan.text), "Dropped")


def trim(view: View, part: Part) -> None:
    plan = view.chat.link.call(GetPlan(target=_locate(view, part)[0], trim_over=0, in_ranges=True))
    request = ApplyPlan(target=plan.target, plan=plan.text)
    _apply(view, request, "Trimmed", "No tool output there is long enough to trim.")


def slim(view: View) -> None:
    _apply(view, ApplyPlan(target=Target(view.chat.session.id), plan="slim"), "Slimmed")


def _plan(view: View, part: Part, verb: str) -> tuple[ApplyPlan, range]:
    """The target names this version of the history, so a later change is not overwritten."""
    target, indexes = _locate(view, part)
    pinned = view.chat.link.call(GetPlan(target=target, in_ranges=True)).target
    return ApplyPlan(target=pinned, plan=f"{verb} {target.range}\n"), indexes


def squash(view: View, part: Part) -> None:
    request, indexes = _plan(view, part, "squash")
    # Nobody should pay for a summary that cannot be used.
    view.chat.link.call(CheckPlan(target=request.target, plan=request.plan))

    def review(summary: str) -> None:
        _Wording(view, "This summary takes the turn's place", summary, request, indexes[0]).show()

    draft = DraftSummary(target=request.target, indexes=list(indexes))
    view.work("The engine is drafting a summary", draft, review)


def reword(view: View, part: Part) -> None:
    request, _ = _plan(view, part, "edit")
    [reply] = view.chat.link.call(CheckPlan(target=request.target, plan=request.plan)).edits
    _Wording(view, f"Reword message {reply.index}", reply.text, request, reply.index).show()


class _Wording(View):
    def __init__(self, back: View, title: str, text: str, request: ApplyPlan, index: int) -> None:
        super().__init__(back.chat, back, "❯ ", text)
        self.title, self._request, self._index = title, request, index
        self.undo_key = back.undo_key

    def _save(self, text: str) -> None:
        if not text.strip():
            raise OmniError("usage", "The text is empty.", "Esc goes back, where you can drop it.")
        self._request.texts = {self._index: text}
        _apply(self, self._request, "Replaced")

    def keys(self) -> Keys:
        return {"enter": partial(self._save, self.buffer.text)}

    def help(self) -> list[tuple[str, str]]:
        return [("Enter", "save"), ("Ctrl-J", "new line"), ("Ctrl-G", "editor")]

    def heading(self) -> Line:
        return [(self.title, "bold")]

    def body(self, room: int) -> list[Line]:
        return []
