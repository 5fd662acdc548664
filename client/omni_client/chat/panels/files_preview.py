"""What going back to a point would do to the files."""

from functools import partial

from msgspec import Struct

from omni_client.chat.panels import patches
from omni_client.chat.panels.drawing import Line, rule, wrap
from omni_client.chat.panels.points import Point, state_of
from omni_client.chat.panels.view import View
from omni_client.chat.rows import width
from omni_client.render.words import counted
from omni_client.terminal import Style
from omni_protocol.errors import OmniError
from omni_protocol.requests.apply import FileReport
from omni_protocol.requests.rewind import PreviewRewind, RewindPreview
from omni_protocol.views import listed

_MOST_KNOWN = 20

_Key = tuple[str, object]


class _Preview(Struct):
    report: FileReport
    latest: int
    counts: Line
    diff: list[Line]


def cautions(report: FileReport) -> list[str]:
    said = list(report.notices)
    if report.skipped:
        said.append(f"Ignored or in no snapshot, so not touched: {listed(report.skipped)}")
    if report.spans_commits and report.changes:
        said.append("Commits stay as they are, so these changes will be uncommitted.")
    return said


class FilesPreview:
    """It reads a point's files when it is first asked about them, and again after any turn."""

    def __init__(self, view: View, session: str) -> None:
        self._view, self._session = view, session
        self._known: dict[_Key, _Preview | OmniError] = {}
        self._asked: _Key | None = None

    def _of(self, point: Point) -> _Preview | OmniError | None:
        key = (point.id, state_of(self._view.chat.session))
        if key not in self._known and key != self._asked:
            self._asked = key
            request = PreviewRewind(session=self._session, message=point.id, patch=True)
            self._view.load_at_rest("files", request, partial(self._take, key))
        return self._known.get(key)

    def _take(self, key: _Key, result: RewindPreview | OmniError) -> None:
        if len(self._known) >= _MOST_KNOWN:
            del self._known[next(iter(self._known))]
        if isinstance(result, OmniError):
            self._known[key] = result
        else:
            files = patches.parse(result.patch)
            counts, diff = patches.counts(files), patches.lines_of(files)
            self._known[key] = _Preview(result.files, result.latest, counts, diff)

    def latest(self, point: Point) -> int | None:
        """Returns the session's newest revision when the diff was made."""
        known = self._of(point)
        return known.latest if isinstance(known, _Preview) else None

    def changed(self, point: Point) -> int | None:
        """Returns how many files would change, or None if that is not known."""
        known = self._of(point)
        return len(known.report.changes) if isinstance(known, _Preview) else None

    def is_missing(self, point: Point) -> bool:
        """Whether there is no snapshot of the files at that point."""
        known = self._of(point)
        return isinstance(known, OmniError) and known.problem.kind == "not_found"

    def heading(self, point: Point, cause: str = "") -> Line:
        """`cause` names what would make the changes, if that is not going back."""
        known = self._of(point)
        if known is None:
            return rule(("Reading the files…", "dim"))
        if isinstance(known, OmniError):
            style: Style = "yellow" if known.problem.kind == "conflict" else "dim"
            return rule((f"The files cannot go back to {point.place}", style))
        if not known.report.changes:
            return rule((f"The files are as they were {point.place}", "dim"))
        size = counted(len(known.report.changes), "file")
        cause = cause or f"Going back to {point.place}"
        return rule((f"{cause} changes {size}", "yellow"), " ", *known.counts)

    def lines(self, point: Point) -> list[Line]:
        known = self._of(point)
        if known is None:
            return []
        if isinstance(known, OmniError):
            return wrap(known.problem.message, width(), "dim")
        said = cautions(known.report)
        return [*(line for text in said for line in wrap(text, width(), "yellow")), *known.diff]
