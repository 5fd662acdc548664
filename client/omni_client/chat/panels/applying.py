"""Brings a race's attempt into the user's checkout. It asks only if more happens than was shown."""

from collections.abc import Set
from functools import partial

from omni_client.chat.panels.drawing import Line, wrap
from omni_client.chat.panels.files_preview import cautions
from omni_client.chat.panels.scrolling import Pages
from omni_client.chat.panels.view import Keys, View
from omni_client.chat.rows import width
from omni_client.render.words import counted
from omni_protocol.requests.apply import Apply, Merged
from omni_protocol.views import Session


def apply(view: View, session: Session, shown: Set[str]) -> None:
    """`shown` has the files whose diff the user has had before them."""

    def decide(planned: Merged) -> None:
        others = [change.path for change in planned.files.changes if change.path not in shown]
        if others or planned.notices or cautions(planned.files):
            _Confirming(view, planned, others).show()
        else:
            _carry_out(view, session)

    # The attempt takes the place of the turns that it reran, so their changes go.
    view.work("Comparing", Apply(session=session.id, replace=True, dry_run=True), decide)


def _carry_out(view: View, session: Session) -> None:
    chat = view.chat

    def follow(applied: Merged) -> None:
        view.close()
        chat.open(session.id)
        for notice in (*applied.files.notices, *applied.notices):
            chat.scrollback.remark(notice, "yellow")
        if applied.others:
            removal = f"`omni rm --force {' '.join(applied.others)}` removes them."
            chat.scrollback.remark(f"The other attempts are kept. {removal}")
        chat.tip = f"Applied {session.engine}'s {counted(len(applied.files.changes), 'file')}."

    view.work("Applying", Apply(session=session.id, replace=True), follow)


class _Confirming(View):
    is_for_text = False

    def __init__(self, back: View, planned: Merged, others: list[str]) -> None:
        size = counted(len(planned.files.changes), "file")
        super().__init__(back.chat, back, f"  This changes {size} in your checkout. ")
        self._planned, self._others, self._pages = planned, set(others), Pages()

    def keys(self) -> Keys:
        return {
            "enter": partial(_carry_out, self, self._planned.session),
            "pageup": partial(self._pages.turn, -1),
            "pagedown": partial(self._pages.turn, 1),
        }

    def help(self) -> list[tuple[str, str]]:
        return [("Enter", "apply")]

    def heading(self) -> Line:
        return [(f"Apply {self._planned.session.engine}'s attempt", "bold")]

    def body(self, room: int) -> list[Line]:
        said = (*self._planned.notices, *cautions(self._planned.files))
        lines = [line for text in said for line in wrap(text, width(), "yellow", "  ")]
        for change in self._planned.files.changes:
            why = "  not in the diff shown" if change.path in self._others else ""
            lines.append([f"  {change.kind:<8}  {change.path}", (why, "yellow")])
        return self._pages.of(lines, room)
