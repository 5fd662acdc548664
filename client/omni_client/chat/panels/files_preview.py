"""What going back to a point would do to the files."""

from functools import partial

from msgspec import Struct

from omni_client.chat.panels import patches
from omni_client.chat.panels.drawing import Line, rule, wrap
from omni_client.chat.panels.points import Point
from omni_client.chat.panels.view import View
from omni_client.chat.rows import width
from omni_client.render.words import counted
from omni_protocol.errors import OmniError
from omni_protocol.requests.apply import FileReport
from omni_protocol.requests.rewind import PreviewRewind, RewindPreview
from omni_protocol.views import listed

# A key that is held down passes over a point sooner than this.
_REST_SECONDS = 0.08


class _Preview(Struct):
    report: FileReport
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
    def __init__(self, view: View, session: str) -> None:
        self._view, self._session = view, session
        self._known: dict[str, _Preview | OmniError] = {}

    def ask(self, point: Point) -> None:
        if point.id not in self._known:
            request = PreviewRewind(session=self._session, message=point.id, patch=True)
            load = partial(self._view.load, "files", request, partial(self._take, point.id))
            self._view.later("resting", _REST_SECONDS, load)

    def _take(self, message: str, result: RewindPreview | OmniError) -> None:
        if isinstance(result, OmniError):
            self._known[message] = result
        else:
            files = patches.parse(result.patch)
            self._known[message] = _Preview(
                result.files, patches.counts(files), patches.lines_of(files)
            )

    def changed(self, point: Point) -> int | None:
        """Returns how many files would change, or None if that is not known."""
        known = self._known.get(point.id)
        return len(known.report.changes) if isinstance(known, _Preview) else None

    def is_missing(self, point: Point) -> bool:
        """Whether there is no snapshot of the files at that point."""
        known = self._known.get(point.id)
        return isinstance(known, OmniError) and known.problem.kind == "not_found"

    def heading(self, point: Point) -> Line:
        known = self._known.get(point.id)
        if known is None:
            return rule(("Reading the files…", "dim"))
        if isinstance(known, OmniError):
            return rule((f"The files cannot go back to {point.place}", "dim"))
        if not known.report.changes:
            return rule((f"The files are as they were {point.place}", "dim"))
        size = counted(len(known.report.changes), "file")
        return rule((f"Going back to {point.place} changes {size}", "yellow"), " ", *known.counts)

    def lines(self, point: Point) -> list[Line]:
        known = self._known.get(point.id)
        if known is None:
            return []
        if isinstance(known, OmniError):
            return wrap(known.problem.message, width(), "dim")
        said = cautions(known.report)
        return [*(line for text in said for line in wrap(text, width(), "yellow")), *known.diff]
